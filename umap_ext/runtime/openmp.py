"""Keep GNU OpenMP's threads, which torch and Faiss use on Linux, from spinning on a busy machine.

Spinning is three times as fast as sleeping while each thread has a core. Otherwise a thread spends its
time slice waiting for one that is not running, at every operation. Fewer threads would round differently,
and OMP_WAIT_POLICY is read only when the library loads. So a monitor changes how the same threads wait.
"""

import contextlib
import ctypes
import functools
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController

from umap_ext.runtime.arrays import Array
from umap_ext.runtime.threads import start_daemon

THREADS = Path("/proc/self/task")
MAX_QUEUED = 0.35  # the mean number of threads that wait for a core, above which spinning stops
TWO_CORES = 1.75  # with less processor time than this many cores give, a second core is of no use


class _Monitor:
    def __init__(self) -> None:
        self.callers: list[int] = []  # the threads that are inside `adaptive_waiting`
        self.last_caller, self.called = 0, threading.Event()
        self.runtimes: list[ctypes.CDLL] = []
        self.running = self.queued = 0.0  # mean numbers of threads in the last window
        self.workers: set[int] = set()  # the threads that ran in it, and that Python did not start
        start_daemon(self._watch)

    def _watch(self) -> None:
        windows = 1  # after which spinning is tried again
        while self.called.wait():
            if self._observe() and self.queued > MAX_QUEUED:
                self._stop_spinning(windows)
                windows = min(4 * windows, 32)
            else:
                windows = max(windows // 2, 1)

    def _observe(self) -> bool:
        """Measure the threads for a window of time, and return whether OpenMP was in use."""
        self.called.clear()
        before, started = _thread_times(), time.perf_counter_ns()
        time.sleep(0.04 * (1 + len(before) / 64))  # many threads take long to read
        if self.callers:
            self.called.set()
        if not (before and self.called.is_set()):
            return False
        spent = {thread: times - before.get(thread, 0) for thread, times in _thread_times().items()}
        self.running, self.queued = np.sum(list(spent.values()), axis=0) / (time.perf_counter_ns() - started)
        pythons = {thread.native_id for thread in threading.enumerate()}
        self.workers = {thread for thread, times in spent.items() if times.any() and thread not in pythons}
        return True

    def _stop_spinning(self, windows: int) -> None:
        """libgomp hardly spins with more threads than cores (see GOMP_SPINCOUNT), so add idle ones."""
        one_core, affinities = self.running < TWO_CORES, dict[int, set[int]]()
        for runtime in (runtimes := self.runtimes):
            runtime.GOMP_parallel(runtime.omp_get_thread_num, None, runtime.omp_get_num_procs() + 1, 0)
        for _ in range(windows):
            for worker in self.workers if one_core else ():
                # Pin it to the caller's core. On another, it would queue behind a busy process when woken.
                with contextlib.suppress(OSError):
                    status = (THREADS / str(self.last_caller) / "stat").read_bytes()
                    core = int(status.rpartition(b")")[2].split()[36])
                    if core in affinities.setdefault(worker, os.sched_getaffinity(worker)):
                        os.sched_setaffinity(worker, {core})
            if not self._observe():
                break
        for worker, cores in affinities.items():
            with contextlib.suppress(OSError):
                os.sched_setaffinity(worker, cores)
        for runtime in runtimes:
            runtime.omp_pause_resource_all(1)  # ends the calling thread's team, and no other


_monitor = functools.cache(_Monitor)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_monitor.cache_clear)


@contextlib.contextmanager
def adaptive_waiting(threads: int) -> Iterator[None]:
    """Wrap work that runs on so many OpenMP threads. No result changes."""
    if threads == 1 or sys.platform != "linux":  # the runtimes of other systems yield while they spin
        yield
        return
    monitor, caller = _monitor(), threading.get_native_id()
    monitor.runtimes, monitor.last_caller = _runtimes(len(sys.modules)), caller
    monitor.callers.append(caller)
    monitor.called.set()
    try:
        yield
    finally:
        monitor.callers.remove(caller)


@functools.lru_cache(1)
def _runtimes(modules: int) -> list[ctypes.CDLL]:
    """Each package brings its own copy, so look again after an import."""
    return [found.dynlib for found in ThreadpoolController().select(prefix="libgomp").lib_controllers]


def _thread_times() -> dict[int, Array]:
    """Return the nanoseconds for which each thread of this process has run, and has queued for a core."""
    times = {}
    for folder in THREADS.glob("*"):
        with contextlib.suppress(OSError):  # the thread has ended
            times[int(folder.name)] = np.array((folder / "schedstat").read_text().split()[:2], np.int64)
    return times
