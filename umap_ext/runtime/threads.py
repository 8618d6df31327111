"""Run blocks of work on a shared pool of threads.

Callers cut their work so that the result does not depend on which thread takes which block. The
calling thread works too and blocks are short, so Ctrl-C is seen within one block.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any

import joblib
import numba
from threadpoolctl import OpenBLASController, ThreadpoolController

MAX_THREADS = 256
_count: ContextVar[int | None] = ContextVar("thread_count", default=None)


@functools.cache
def _cores() -> int:
    # joblib sees container quotas; numba's setting is how users, and joblib's workers, cap umap-learn.
    return int(min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS, MAX_THREADS))


def start_daemon(work: Callable[[], None]) -> None:
    """Start a thread that the caller can do without, as it must where Python or the system refuses one."""
    with contextlib.suppress(RuntimeError):
        threading.Thread(target=work, name="umap_ext", daemon=True).start()


class _Pool:
    """`ThreadPoolExecutor` refuses work once the main thread has returned, though others may still fit."""

    def __init__(self) -> None:
        self.jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self.idle, self.room = threading.Semaphore(0), threading.Semaphore(MAX_THREADS)

    def submit[Result](self, work: Callable[[], Result]) -> Future[Result]:
        self.jobs.put((future := Future[Result](), work))
        if not self.idle.acquire(blocking=False) and self.room.acquire(blocking=False):
            start_daemon(self._serve)
        return future

    def _serve(self) -> None:
        while True:
            _fulfil(*self.jobs.get())
            self.idle.release()


def _fulfil[Result](future: Future[Result], work: Callable[[], Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


_pool = functools.cache(_Pool)


def thread_count() -> int:
    return _count.get() or _cores()


@contextlib.contextmanager
def use_threads(n_jobs: int | None) -> Iterator[None]:
    """Set the thread count of the work inside: -1 is every core, -2 all but one, None leaves it."""
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0: use a positive count, or -1 for every core")
    count = thread_count() if n_jobs is None else n_jobs if n_jobs > 0 else _cores() + 1 + n_jobs
    token = _count.set(min(max(count, 1), MAX_THREADS))
    try:
        yield
    finally:
        _count.reset(token)


def run_together(work: Callable[[], None], threads: int) -> None:
    """Call `work` on up to `threads` threads. It must finish the job even if only one call runs."""
    if threads <= 1:
        work()
        return

    blas = serial_blas if serial_blas.former.stack else contextlib.nullcontext()

    def work_alone() -> None:
        with use_threads(1), blas:  # work inside a block stays on its thread
            work()

    helpers = [_pool().submit(work_alone) for _ in range(threads - 1)]
    try:
        work_alone()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


def in_background[Result](work: Callable[[], Result]) -> Callable[[], Result]:
    """Start `work`, and return a function that waits for its result."""
    future = _pool().submit(work)
    return lambda: work() if future.cancel() else future.result()


def for_blocks(work: Callable[[int, int], Any], total: int, block: int) -> list[Any]:
    """Return `work(start, stop)` for consecutive blocks of `range(total)`, computed in parallel."""
    block = max(int(block), 1)
    results: list[Any] = [None] * -(-total // block)
    pending = list(reversed(range(len(results))))

    def drain() -> None:
        try:
            while True:
                try:
                    number = pending.pop()
                except IndexError:
                    return
                results[number] = work(number * block, min((number + 1) * block, total))
        finally:
            pending.clear()  # an error or Ctrl-C in one thread stops them all

    run_together(drain, min(thread_count(), len(results)))
    return results


def run_kernel(kernel: Callable[..., Any], total: int, cost: float, *args: Any) -> list[Any]:
    """Call `kernel(start, stop, *args)` over `range(total)`, where an item takes about `cost` ns."""
    shortest, longest = 1e5 / cost, 5e7 / cost
    block = min(max(total / (8 * thread_count()), shortest), longest)
    return for_blocks(lambda start, stop: kernel(start, stop, *args), total, int(block) + 1)


class _FormerLimits(threading.local):
    """What to restore as the present thread leaves each `serial_blas` that it is in."""

    def __init__(self) -> None:
        self.stack: list[list[int]] = []


class _SerialBlas(contextlib.ContextDecorator):
    """Hold BLAS to one thread while anyone is inside.

    Its own threads would change the last digits with their number, and spin beside ours.
    """

    def __init__(self) -> None:
        self.lock, self.users, self.former = threading.Lock(), 0, _FormerLimits()

    @functools.cached_property
    def libraries(self) -> tuple[list[Any], list[Any]]:
        """Those with one limit for the process, and those with one for each thread."""
        import scipy.linalg  # noqa: F401  (scipy's BLAS must be loaded to be found)

        blas = ThreadpoolController().select(user_api="blas")
        own = blas.select(internal_api="mkl").lib_controllers
        own += blas.select(internal_api="openblas").select(threading_layer="openmp").lib_controllers
        return [library for library in blas.lib_controllers if library not in own], own

    def __enter__(self) -> None:
        with self.lock:
            shared, own = self.libraries
            # threadpoolctl ignores every thread but the one that last took charge of the shared limit.
            OpenBLASController.clear_controlling_thread(force=True)
            former = _set_limits(shared, [1] * len(shared))
            if self.users == 0:
                self.shared_former = former
            self.former.stack.append(_set_limits(own, [1] * len(own)))
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            shared, own = self.libraries
            _set_limits(own, self.former.stack.pop())
            self.users -= 1
            if self.users == 0:
                OpenBLASController.clear_controlling_thread(force=True)
                _set_limits(shared, self.shared_former)
                OpenBLASController.clear_controlling_thread()


def _set_limits(libraries: list[Any], limits: list[int]) -> list[int]:
    """Return the former ones."""
    former = [library.num_threads for library in libraries]
    for library, limit in zip(libraries, limits, strict=True):
        library.set_num_threads(limit)
    return former


serial_blas = _SerialBlas()


def _forget_parent_threads() -> None:
    _pool.cache_clear()
    serial_blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)
