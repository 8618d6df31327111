"""A warm fit_transform on a GPU, copies included, beside the same machine's CPU and TorchDR.

python -m benchmarks.gpu data
python -m benchmarks.gpu data mnist 1000000 --peers torchdr --picture maps.png

A case is a data set, or a number of synthetic rows. TorchDR, which must be installed, is compared under
Euclidean distance only.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.arguments import make_parser, run
from benchmarks.contenders import OURS, estimator
from benchmarks.datasets import Dataset, load
from benchmarks.fit import draw_maps
from benchmarks.quality import SCORES, map_scores
from benchmarks.scaling import clustered_rows
from benchmarks.tables import duration, print_header, print_row
from benchmarks.timing import timed
from umap_ext.runtime.arrays import Array

CASES = ("mnist", "1000000", "10000000")
CPU, TORCHDR = "cpu", "torchdr"
PATIENCE = 8.0  # seconds of fitting after which a case is not repeated
SCORED_PAIRS = 2 * 10**9


def build(contender: str, data: Dataset, device: str) -> Any:
    if contender != TORCHDR:
        return estimator(OURS, metric=data.metric, device="cpu" if contender == CPU else device)
    import torchdr

    # Its default search needs the GPU build of Faiss; without that it uses torch's products.
    backend = "faiss" if hasattr(torchdr.utils.faiss, "StandardGpuResources") else None
    return torchdr.UMAP(n_neighbors=15, device=device, backend=backend, random_state=0)


def best_fit(contender: str, data: Dataset, device: str) -> tuple[Any, Array, float]:
    times: list[float] = []
    while len(times) < 5 and sum(times) < PATIENCE:
        model = build(contender, data, device)
        positions, seconds = timed(partial(model.fit_transform, data.X))
        times.append(seconds)
    return model, positions, min(times)


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, (CPU, TORCHDR))
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--picture", type=Path, help="draw the maps into this file")
    args = parser.parse_args(argv)
    maps = []
    print_header("case", "contender", "time", "of ours", "stages, ms", "GPU GB", "recall", *SCORES)
    for case in args.cases:
        data = clustered_rows(int(case)) if case.isdecimal() else load(args.folder, case)
        seconds = {}
        for contender in (OURS, *args.peers):
            if contender == TORCHDR and data.metric != "euclidean":
                continue
            on_gpu = contender != CPU and torch.cuda.is_available()
            if on_gpu:
                torch.cuda.reset_peak_memory_stats()
            try:
                model, positions, seconds[contender] = best_fit(contender, data, args.device)
            except torch.OutOfMemoryError:
                print_row(case, contender, "out of GPU memory")
                continue
            scores = map_scores(data, positions, min(2000, SCORED_PAIRS // len(positions)))
            print_row(
                case,
                contender,
                duration(seconds[contender]),
                f"{seconds[contender] / seconds[OURS]:.1f}x",
                " ".join(f"{1000 * time:.0f}" for time in list(getattr(model, "times", {}).values())[:-1]),
                f"{torch.cuda.max_memory_allocated() / 1e9:.1f}" if on_gpu else "",
                getattr(model, "recall_", ""),
                *(scores.get(name, "") for name in SCORES),
            )
            maps.append((f"{case}: {contender}", positions, data.y))
            del model
    if args.picture:
        draw_maps(maps, 1 + len(args.peers), args.picture)


if __name__ == "__main__":
    run(main)
