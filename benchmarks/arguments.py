"""The command line that the benchmarks share."""

import argparse
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.contenders import PEERS
from benchmarks.datasets import MissingDatasetError, available


class Case(NamedTuple):
    """A data set and the sizes to run it at, written NAME[:N_NEIGHBORS[:N_COMPONENTS]]."""

    name: str
    n_neighbors: int = 15
    n_components: int = 2

    @classmethod
    def parse(cls, text: str) -> Case:
        name, *sizes = text.split(":")
        return cls(name, *map(int, sizes))

    def __str__(self) -> str:
        dims = "" if self.n_components == 2 else f", {self.n_components}-d"
        return f"{Path(self.name).stem}, k={self.n_neighbors}{dims}"


def make_parser(
    description: str | None, peers: Sequence[str] = PEERS, reads_data: bool = True
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    if reads_data:
        parser.add_argument("folder", type=Path, help="holds NAME.npz; public sets are downloaded into it")
    parser.add_argument(
        "--peers", nargs="*", choices=peers, default=peers, help="with none, umap_ext runs alone"
    )
    return parser


def default_cases(folder: Path, texts: Sequence[str]) -> list[Case]:
    """Parse cases, leaving out those whose data cannot be had."""
    cases = [Case.parse(text) for text in texts]
    present = {name: available(folder, name) for name in dict.fromkeys(case.name for case in cases)}
    return [case for case in cases if present[case.name]]


def run(main: Callable[[], None]) -> None:
    """Run a benchmark with neither warnings among its tables nor a traceback for missing data."""
    warnings.simplefilter("ignore")
    try:
        main()
    except MissingDatasetError as error:
        raise SystemExit(str(error)) from error
