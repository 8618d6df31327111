"""Repeat a run of small kernels as a CUDA graph, since launching them takes longer than running them."""

import threading
from collections.abc import Callable

import torch

_capturing = threading.Lock()
# The last graph keeps its pool of memory alive, which spares the next one allocating. Graphs may share a
# pool only if they never run at once, so each stream on which they are replayed has its own.
_latest: dict[torch.cuda.Stream, tuple[torch.cuda.Stream, torch.cuda.CUDAGraph]] = {}


def capture_graph(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Return a function that does `work`, which must write its results into tensors that exist already."""
    with _capturing:
        replayed_on = torch.cuda.current_stream(device)
        stream, earlier = _latest.get(replayed_on) or (torch.cuda.Stream(device), None)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):
            graph.capture_begin(earlier.pool() if earlier else None, capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()
        _latest[replayed_on] = stream, graph
    return graph.replay
