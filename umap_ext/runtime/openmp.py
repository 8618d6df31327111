"""Keep GNU OpenMP's threads, which torch and Faiss use on Linux, from spinning on a busy machine.

Spinning is three times as fast as sleeping while each thread has a core. Otherwise a thread spends its
time slice waiting for one that is not running, at every operation. Fewer threads would round differently,
and OMP_WAIT_POLICY is read only when the library loads. So a watcher changes how the same threads wait.
"""

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from umap_ext.runtime.arrays import Array
from umap_ext.runtime.threads import start_daemon

THREADS = Path("/proc/self/task")
WINDOW = 0.04  # seconds for which the threads are watched
CROWDED = 0.35  # the mean number of threads that wait for a core
ONE_CORE = 1.75  # with less processor time than this many cores give, a second core is of no use
LONGEST_PAUSE = 32  # windows, after which spinning is tried again


class _Usage(NamedTuple):
    """What the threads did during a window."""

    running: float  # their mean number
    queued: float
    workers: set[int]  # those that ran, and that Python did not start


class _Watcher:
    def __init__(self) -> None:
        self.callers: list[int] = []  # the threads that are inside `adaptive_waiting`
        self.last_caller = 0
        self.runtimes: list[Any] = []
        self.called = threading.Event()
        start_daemon(self._watch)

    def _watch(self) -> None:
        windows = 1
        while self.called.wait():
            if (usage := self._observe()) and usage.queued > CROWDED:
                self._stop_spinning(usage, windows)
                windows = min(4 * windows, LONGEST_PAUSE)
            else:
                windows = max(windows // 2, 1)

    def _stop_spinning(self, usage: _Usage, windows: int) -> None:
        one_core = usage.running < ONE_CORE
        with _sleeping(self.runtimes), _moving() as move:
            for _ in range(windows):
                for worker in usage.workers if one_core else ():
                    # On another core, it would queue behind a busy process each time that it is woken.
                    move(worker, self.last_caller)
                if not (latest := self._observe()):
                    break
                usage = latest

    def _observe(self) -> _Usage | None:
        """Wait for a window. Return None if OpenMP was not in use."""
        self.called.clear()
        before, started = _thread_times(), time.perf_counter_ns()
        time.sleep(WINDOW * (1 + len(before) / 64))  # many threads take long to read
        if self.callers:
            self.called.set()
        if not (before and self.called.is_set()):
            return None
        spent = {thread: times - before.get(thread, 0) for thread, times in _thread_times().items()}
        running, queued = np.sum(list(spent.values()), axis=0) / (time.perf_counter_ns() - started)
        workers = {thread for thread, times in spent.items() if times.any()}
        return _Usage(running, queued, workers - {thread.native_id for thread in threading.enumerate()})


_watcher = functools.cache(_Watcher)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watcher.cache_clear)


@contextlib.contextmanager
def adaptive_waiting(threads: int) -> Iterator[None]:
    """Wrap work that runs on so many OpenMP threads. No result changes."""
    if threads == 1 or sys.platform != "linux":  # the runtimes of other systems yield while they spin
        yield
        return
    watcher, caller = _watcher(), threading.get_native_id()
    watcher.runtimes, watcher.last_caller = _runtimes(len(sys.modules)), caller
    watcher.callers.append(caller)
    watcher.called.set()
    try:
        yield
    finally:
        watcher.callers.remove(caller)


@functools.lru_cache(1)
def _runtimes(modules: int) -> list[Any]:
    """Each package brings its own copy, so look again after an import."""
    return [found.dynlib for found in ThreadpoolController().select(prefix="libgomp").lib_controllers]


def _thread_times() -> dict[int, Array]:
    """Return the nanoseconds for which each thread of this process has run, and has queued for a core."""
    times = {}
    for folder in THREADS.glob("*"):
        with contextlib.suppress(OSError):  # the thread has ended
            times[int(folder.name)] = np.array((folder / "schedstat").read_text().split()[:2], np.int64)
    return times


@contextlib.contextmanager
def _sleeping(runtimes: list[Any]) -> Iterator[None]:
    """libgomp all but stops spinning while it has more threads than cores, so give it some idle ones.

    See GOMP_SPINCOUNT in its manual.
    """
    for runtime in runtimes:
        runtime.GOMP_parallel(runtime.omp_get_thread_num, None, runtime.omp_get_num_procs() + 1, 0)
    try:
        yield
    finally:
        for runtime in runtimes:
            runtime.omp_pause_resource_all(1)  # ends the calling thread's team, and no other


@contextlib.contextmanager
def _moving() -> Iterator[Callable[[int, int], None]]:
    """Yield a function that holds a thread to the present core of another, until the block ends."""
    former: dict[int, set[int]] = {}

    def move(thread: int, other: int) -> None:
        with contextlib.suppress(OSError):
            core = int((THREADS / str(other) / "stat").read_bytes().rpartition(b")")[2].split()[36])
            if core in former.setdefault(thread, os.sched_getaffinity(thread)):
                os.sched_setaffinity(thread, {core})

    try:
        yield move
    finally:
        for thread, cores in former.items():
            with contextlib.suppress(OSError):
                os.sched_setaffinity(thread, cores)
