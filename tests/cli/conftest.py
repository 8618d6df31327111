from typing import NamedTuple

import pandas as pd
import pytest

from umap_ext.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, and by default require that it succeeds."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, check=True):
        outcome = Outcome(main([*line.split(), *more]), *capsys.readouterr())
        assert not check or outcome.status == 0, outcome.err
        return outcome

    return run


@pytest.fixture
def table(digits, tmp_path):
    """300 digits in a.csv, with ids, and a label on every other row."""
    X, y = (part[:300] for part in digits)
    table = pd.DataFrame(X).add_prefix("p")
    table.insert(0, "id", [f"{n:04}" for n in range(300)])
    table["digit"] = [str(label) if n % 2 else "" for n, label in enumerate(y)]
    table.to_csv(tmp_path / "a.csv", index=False)
    return table
