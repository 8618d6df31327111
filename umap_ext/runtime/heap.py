"""Give freed memory back between the stages of a large fit."""

import ctypes
import platform


def return_freed_memory() -> None:
    """glibc keeps what batches have freed, yet maps each large array afresh, so the two would add up."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
