"""Wall times, in this process and in a fresh one."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]


def timed[Result](call: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def best_of_two[Result](call: Callable[[], Result], patience: float = math.inf) -> tuple[Result, float]:
    """Time a call twice, so that the first may compile, unless it took more than `patience` seconds."""
    result, seconds = timed(call)
    return result, seconds if seconds > patience else min(seconds, timed(call)[1])


def in_fresh_process(program: str, *arguments: object, **environment: str) -> str:
    """Run Python source in a new interpreter, and return what it printed."""
    command = [sys.executable, "-W", "ignore", "-c", program, *map(str, arguments)]
    return subprocess.check_output(command, cwd=PROJECT, env=os.environ | environment, text=True)
