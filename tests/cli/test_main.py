import os
import subprocess
import sys

import pytest

import umap_ext
from umap_ext.cli import loading

MISTAKES = {
    "embed": "Missing argument",
    "embde a.csv": "No such command",
    "embed a.csv": "Name something to write",
    "embed b.csv -o c.csv": "b.csv cannot be read: No such file",
    "embed a.csv -o a.csv": "overwrite the input",
    "embed a.csv --save-model ./a.csv": "overwrite the input",
    "embed a.csv -o b.xlsx": "must end in .npy or .csv",
    "embed a.csv -o b.csv --plot b.txt": "must end in .png",
    "embed a.csv -o b.csv --html absent/b.html": "no folder absent",
    "embed a.csv -o b.csv --n-neighbours 5": "--n-neighbors",
    "embed a.csv -o b.csv --n-neighbors many": "Invalid value for",
    "embed a.csv -o b.csv --n-neighbors 1": "n_neighbors",
    "embed a.csv -o b.csv --min-dist 2": "more than spread",
    "embed a.csv -o b.csv --index fast": "nearest_neighbor_backend",
    "embed a.csv -o b.csv --index exact --faiss-index-factory-str HNSW8": "contradict",
    "embed a.csv -o b.csv --encoder cnn": "encoder",
    "embed a.csv -o b.csv --param densmpa=true": "Did you mean densmap",
    "embed a.csv -o b.csv --param densmap": "NAME=VALUE",
    "embed a.csv -o b.csv --device cuda:99": "absent",
    "embed a.csv -o b.csv --label-column kind": "no column 'kind'",
    "embed a.csv -o b.csv": "'digit', row 1 (line 2), is empty",
    "embed a.csv -o b.csv --text-model words": "needs --text-column",
    "embed a.csv -o b.csv --text-column id --metric precomputed": "--metric",
    "embed a.csv --plot b.png --id-column digit --n-components 1": "two dimensions",
    "embed a.csv -o b.h5ad": "needs an .h5ad input",
    "embed a.csv -o b.csv --scale minmax": "Invalid value for",
    "embed a.csv -o b.csv --cofactor 5": "goes with --scale arcsinh",
    "embed a.csv -o b.csv --pca 5 --metric nan_euclidean": "no missing values",
    "embed a.csv -o b.csv --sheet one": "workbook only",
    "update m.umap a.csv": "Name something to write",
    "update m.umap a.csv --save-model a.csv": "overwrite the input",
    "transform a.csv a.csv -o b.csv": "not a umap_ext model file",
    "study a.csv --grid long": "--grid is short, published",
    "demo --plot absent/demo.png": "no folder",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_one_line_before_any_long_work(command, table, monkeypatch, line):
    monkeypatch.setattr(loading.InputFile, "features", None)  # every fit comes after it
    outcome = command(line, check=False)
    assert outcome.status in (1, 2)
    (message,) = outcome.err.splitlines()
    assert message.startswith("umap-ext: error: ")
    assert MISTAKES[line] in message
    assert os.listdir() == ["a.csv"]


@pytest.mark.parametrize(
    ("line", "absent", "extra"),
    [
        ("demo", ["typer"], "[cli]"),
        ("demo", ["matplotlib"], "[plot]"),
        ("embed a.csv -o b.csv --encoder mlp", ["torch"], "[torch]"),
        ("embed a.csv -o b.csv --text-column id", ["torch", "sentence_transformers"], "[text]"),
        ("embed a.csv -o b.csv --scheduler inproc://absent", ["distributed"], "[dask]"),
    ],
)
def test_says_what_to_install(command, table, monkeypatch, line, absent, extra):
    for name in [name for name in sys.modules if name.startswith("umap_ext.neural")]:
        monkeypatch.delitem(sys.modules, name)
    for name in absent:
        monkeypatch.setitem(sys.modules, name, None)
    outcome = command(line, check=False)
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert extra in outcome.err


@pytest.mark.parametrize("body", ["import absent_dependency", "raise ValueError('numpy.dtype size changed')"])
def test_a_broken_library_shows_its_own_cause(command, tmp_path, monkeypatch, body):
    (tmp_path / "flowio.py").write_text(body)
    (tmp_path / "a.fcs").write_text("FCS3.1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "flowio", raising=False)
    (message,) = command("embed a.fcs -o b.csv", check=False).err.splitlines()
    assert "flowio is installed" in message and "pip" not in message
    assert "absent_dependency" in message or "size changed" in message


def test_help_and_version_import_nothing_heavy():
    program = (
        "import sys; from umap_ext.cli.main import main\n"
        "assert [main(line) for line in (['--version'], [], ['embed', '--help'])] == [0, 0, 0]\n"
        "assert not {'numpy', 'pyarrow'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.startswith(f"umap-ext {umap_ext.__version__}\n")
    assert "transform" in printed


def test_progress_shows_on_a_terminal_and_a_file_cannot_control_it(command, table, monkeypatch):
    table.rename(columns={"id": "id\x1b]0;title\x07"}).to_csv("a.csv", index=False)
    assert not command("embed a.csv --label-column digit -o b.npy").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    outcome = command("embed a.csv --label-column digit -o b.npy")
    assert "Fitting" in outcome.err
    assert "neighbors: " in outcome.err
    assert r"id\x1b]0;title\x07" in outcome.out


def test_ctrl_c_leaves_nothing(command, table, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(umap_ext.UMAP, "fit", interrupt)
    assert command("embed a.csv --label-column digit -o b.npy", check=False).status == 130
    assert os.listdir() == ["a.csv"]


def test_the_files_beside_a_10x_matrix_are_inputs_too(command, tmp_path):
    (tmp_path / "matrix.mtx").write_text("%%MatrixMarket matrix array real general\n2 2\n1\n2\n3\n4\n")
    for name in ("barcodes.tsv", "features.tsv"):
        (tmp_path / name).write_text("a\nb\n")
    assert "would overwrite the input" in command("embed matrix.mtx -o barcodes.tsv", check=False).err
