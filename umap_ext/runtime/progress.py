"""Stage times and progress bars."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Stopwatch:
    """Adds up seconds by stage, and prints each stage as it ends if `verbose`."""

    verbose: bool = False
    seconds: dict[str, float] = field(default_factory=dict)
    started: float = field(default_factory=time.perf_counter)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start
        if self.verbose:
            print(f"{name}: {self.seconds[name]:.2f} s", file=sys.stderr)


@contextlib.contextmanager
def progress_bar(total: int, shown: bool, **options: Any) -> Iterator[Callable[[int], Any]]:
    """Yield a function that advances a tqdm bar, which is neither imported nor drawn unless `shown`."""
    if not shown:
        yield lambda steps: None
        return
    from tqdm.auto import tqdm

    with tqdm(**{**options, "total": total}) as bar:
        yield bar.update
