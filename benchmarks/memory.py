"""The peak memory of a call."""

import ctypes
import gc
import math
import os
import platform
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROCESS = Path("/proc/self")
RESET_PEAK = "5"
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
WARM_MMAP_THRESHOLD = 2**25  # where glibc's own adjustment ends up once large arrays have been freed
ARENAS_PER_CORE = 8


def peak_memory[Result](call: Callable[[], Result]) -> tuple[Result, float]:
    """Return the call's result, and the most megabytes that it added to what the process held before.

    The figure is Linux's high-water mark of resident pages, so it sees every allocator and misses
    no brief peak. Without Linux and glibc it is NaN. The call starts on cold pages, which slows it a little.
    """
    if platform.libc_ver()[0] != "glibc" or not os.access(PROCESS / "clear_refs", os.W_OK):
        return call(), math.nan
    gc.collect()
    _return_freed_heap()
    (PROCESS / "clear_refs").write_text(RESET_PEAK)
    before = _megabytes("VmRSS")
    result = call()
    return result, max(_megabytes("VmHWM") - before, 0.0)


def peak_private_memory[Result](call: Callable[[], Result]) -> tuple[Result, float]:
    """Return the call's result, and the most private megabytes that the whole process held meanwhile.

    Pages of mapped files do not count, as Linux can drop them. It keeps no high-water mark of the
    others, so they are read every 5 ms. Without Linux the figure is NaN.
    """
    if not (PROCESS / "status").exists():
        return call(), math.nan
    done = threading.Event()

    def watch() -> float:
        most = _megabytes("RssAnon")
        while not done.wait(0.005):
            most = max(most, _megabytes("RssAnon"))
        return most

    with ThreadPoolExecutor(1) as pool:
        peak = pool.submit(watch)
        try:
            result = call()
        finally:
            done.set()
    return result, peak.result()


def _return_freed_heap() -> None:
    """glibc keeps freed pages resident, and a call that reused them would seem to need nothing."""
    libc, count = ctypes.CDLL(None), 2 * ARENAS_PER_CORE * (os.cpu_count() or 1)
    together = threading.Barrier(count)

    def free_a_block(_: int) -> None:
        bytearray(100_000)
        together.wait()

    # malloc_trim spares the top of other threads' arenas. Only a large free inside an arena
    # returns that, and with more live threads than arenas each arena gets one.
    libc.mallopt(M_TRIM_THRESHOLD, 0)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(free_a_block, range(count)))
    libc.malloc_trim(0)
    libc.mallopt(M_MMAP_THRESHOLD, WARM_MMAP_THRESHOLD)
    libc.mallopt(M_TRIM_THRESHOLD, 2 * WARM_MMAP_THRESHOLD)


def _megabytes(field: str) -> float:
    status = dict(line.split(":", 1) for line in (PROCESS / "status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024 / 1e6
