"""What a first use costs: a whole fresh process, with an empty numba cache and then with that cache filled.

    python -m benchmarks.startup data
    python -m benchmarks.startup data digits --peers new

"digits" is a fit of scikit-learn's digits. Any other case fits 20,000 rows of a set and places 10,000 more.
"""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from benchmarks.arguments import default_cases, make_parser, run
from benchmarks.contenders import OURS, title
from benchmarks.datasets import load, split
from benchmarks.tables import SpeedUps, duration, print_header, print_row
from benchmarks.timing import in_fresh_process, timed

FIRST_USE = """
import sys, numpy
from benchmarks.contenders import estimator
rows = numpy.load(sys.argv[2])
model = estimator(sys.argv[1], metric=str(rows["metric"])).fit(rows["fitted"])
if "unseen" in rows:
    model.transform(rows["unseen"])
"""


def _write_rows(folder: Path, name: str, path: Path) -> str:
    """Store a case for the fresh process to read, and describe it."""
    if name == "digits":
        np.savez(path, fitted=load_digits().data, metric="euclidean")
        return "import and fit digits"
    fitted, unseen = split(load(folder, name))
    np.savez(path, fitted=fitted.dense, unseen=unseen.dense, metric=fitted.metric)
    return f"import, fit {len(fitted.dense):,} rows of {Path(name).stem}, transform {len(unseen.dense):,}"


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__)
    parser.add_argument("cases", nargs="*", help='"digits", or the name of a dense set')
    args = parser.parse_args(argv)
    names = args.cases or ["digits", *(case.name for case in default_cases(args.folder, ["mnist"]))]
    print_header("case", "contender", "empty cache", "speed-up", "filled cache", "speed-up")
    for name in names:
        cold: dict[str, float] = {}
        warm: dict[str, float] = {}
        with tempfile.TemporaryDirectory() as scratch:
            rows = Path(scratch, "rows.npz")
            case = _write_rows(args.folder, name, rows)
            for contender in (*args.peers, OURS):
                cache = str(Path(scratch, contender))
                first_use = partial(in_fresh_process, FIRST_USE, contender, rows, NUMBA_CACHE_DIR=cache)
                cold[contender], warm[contender] = timed(first_use)[1], timed(first_use)[1]
                print_row(
                    case,
                    title(contender),
                    duration(cold[contender]),
                    SpeedUps().cell(cold),
                    duration(warm[contender]),
                    SpeedUps().cell(warm),
                )


if __name__ == "__main__":
    run(main)
