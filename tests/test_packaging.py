"""Install the package as a user would, and run it away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[1]
HEAVY = {"umap", "pynndescent", "faiss", "torch", "matplotlib"}
FIT = """
import json, os, sys
import umap_ext
on_import = list(sys.modules)
import numpy as np
from numba.core import event

labels = np.arange(int(sys.argv[1])) % 2
X = np.random.default_rng(0).normal(size=(len(labels), 64)) + 5 * labels[:, None]
with event.install_recorder("numba:compile") as compiles:
    model = umap_ext.UMAP(random_state=0).fit(X)
sides = [model.embedding_[labels == label] for label in (0, 1)]
print(json.dumps({
    "package": umap_ext.__path__[0],
    "writable": [path for path in (umap_ext.__path__[0], os.environ["HOME"]) if os.access(path, os.W_OK)],
    "on_import": on_import,
    "after_fit": list(sys.modules),
    "compiled": len(compiles.buffer),
    "backend": model.index_.backend.name,
    "separation": float(np.linalg.norm(sides[0].mean(0) - sides[1].mean(0)) / sides[0].std(0).max()),
    "corner": model.embedding_[:5].tolist(),
}))
"""
OPTIONAL = (
    "torch",
    "pandas",
    "matplotlib",
    "plotly",
    "pyarrow",
    "zarr",
    "dask",
    "distributed",
    "typer",
    "rich",
)
WITHOUT_EXTRAS = """
import inspect, sys
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in sys.argv[1:] else find(name, *rest)
import umap_ext
from umap_ext import *
assert UMAP is dict(inspect.getmembers(umap_ext))["UMAP"]
for name in ("ParametricUMAP", "NeuralProjection"):
    try:
        getattr(umap_ext, name)
    except ImportError as error:
        print(error)
"""


def run(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, folder):
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", requirement)
    (folder / "home").mkdir()


def environment_in(folder):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
    return inherited | {"PYTHONPATH": str(folder / "site"), "HOME": str(folder / "home")}


def fit_in(folder, rows, prefix=()):
    environment = environment_in(folder)
    result = json.loads(run(*prefix, sys.executable, "-c", FIT, rows, cwd=folder / "home", env=environment))
    assert Path(result["package"]).samefile(folder / "site" / "umap_ext")
    assert result["separation"] > 3
    return result


def files_under(package):
    files = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in files}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree, so that building leaves nothing in the checkout."""
    copy = tmp_path_factory.mktemp("source")
    shutil.copytree(PROJECT / "umap_ext", copy / "umap_ext", ignore=shutil.ignore_patterns("__pycache__"))
    for path in PROJECT.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copy(path, copy)
    return copy


@pytest.fixture(scope="module")
def from_wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, source, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    install(wheel, folder)
    return folder


@pytest.fixture(scope="module")
def two_fits(from_wheel):
    return [fit_in(from_wheel, rows=6000) for _ in range(2)]


def test_the_wheel_holds_the_whole_package_and_nothing_else(source, from_wheel):
    site = from_wheel / "site"
    assert files_under(site / "umap_ext") == files_under(source / "umap_ext")
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} - {"bin"} == {"umap_ext"}


def test_import_and_a_default_dense_fit_load_nothing_heavy(two_fits):
    first = two_fits[0]
    assert first["backend"] == "partition"
    assert not (HEAVY | {"numba", "sklearn"}) & set(first["on_import"])
    assert not HEAVY & set(first["after_fit"])


def test_a_second_process_compiles_nothing(two_fits):
    first, second = two_fits
    assert first["compiled"] > 0
    assert second["compiled"] == 0
    assert second["corner"] == first["corner"]


def test_every_listed_name_imports_without_the_extras(from_wheel):
    environment = environment_in(from_wheel)
    printed = run(sys.executable, "-c", WITHOUT_EXTRAS, *OPTIONAL, cwd=from_wheel / "home", env=environment)
    assert [".[torch]" in line for line in printed.splitlines()] == [True, True]


def test_the_installed_command_maps_a_file_to_a_page(from_wheel, two_fits):
    home = from_wheel / "home"
    (home / "a.csv").write_text("id;x;y\n" + "".join(f"{n:03};{n % 7},5;{n % 11},25\n" for n in range(70)))
    script = from_wheel / "site" / "bin" / "umap-ext"
    run(script, "embed", "a.csv", "-o", "b.csv", "--html", "b.html", cwd=home, env=environment_in(from_wheel))
    assert (home / "b.csv").read_text().splitlines()[8].startswith('"007",')
    assert "<title>a.csv</title>" in (home / "b.html").read_text("utf-8")


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
def test_a_git_url_installs_and_runs_with_nowhere_to_write(source, tmp_path):
    # Permission bits bind root only once it has given up the right to override them.
    prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if prefix and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to make a folder read-only")
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=no")
    plain = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    for command in (["init"], ["add", "."], ["commit", "-m", "Working tree"]):
        run(*git, *command, cwd=source, env=plain)
    install(f"git+{source.as_uri()}", tmp_path)

    run("chmod", "-R", "a-w", tmp_path)
    try:
        result = fit_in(tmp_path, rows=300, prefix=prefix)
    finally:
        run("chmod", "-R", "u+w", tmp_path)
    assert result["writable"] == []
    assert not list(tmp_path.rglob("*.nbi"))
    assert not HEAVY & set(result["after_fit"])
