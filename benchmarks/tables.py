"""Markdown tables, printed row by row."""

from collections.abc import Mapping
from statistics import geometric_mean

from benchmarks.contenders import OURS


def print_header(*columns: str) -> None:
    print()
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    texts = [f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


class SpeedUps:
    """Collects the ratio of the fastest peer's time to ours, case by case."""

    def __init__(self) -> None:
        self.ratios: list[float] = []

    def cell(self, seconds: Mapping[str, float]) -> str:
        """The ratio as text, or nothing until both our time and a peer's are known."""
        peers = [time for contender, time in seconds.items() if contender != OURS]
        if OURS not in seconds or not peers:
            return ""
        self.ratios.append(min(peers) / seconds[OURS])
        return f"**{self.ratios[-1]:.1f}x**"

    def print_summary(self) -> None:
        if self.ratios:
            mean, worst = geometric_mean(self.ratios), min(self.ratios)
            print(f"\nGeometric mean: {mean:.1f}x the fastest peer; worst {worst:.1f}x.", flush=True)
