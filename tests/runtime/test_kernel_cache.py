import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import umap_ext.runtime

FILES = {
    "__init__.py": "",
    "constant.py": "STEP = 1\n",
    "other.py": "SHIFT = 0\n",
    "inner.py": """
from umap_ext.constant import STEP
from umap_ext.runtime.jit import inlined

@inlined
def step(x):
    return x + STEP
""",
    "outer.py": """
from umap_ext import other
from umap_ext.inner import step
from umap_ext.runtime.jit import kernel

@kernel
def run(x):
    return step(x) + other.SHIFT
""",
}
PROGRAM = "from umap_ext.outer import run; print(run(10), len(run.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    package, runtime = tmp_path / "umap_ext", Path(umap_ext.runtime.__file__).parent
    shutil.copytree(runtime, package / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    for name, source in FILES.items():
        (package / name).write_text(source)
    return package


def result_and_hits(package):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", PROGRAM]
    printed = subprocess.check_output(command, cwd=package.parent, env=environment, text=True)
    return tuple(map(int, printed.split()))


def test_a_change_to_any_source_of_a_kernel_compiles_it_again(package):
    assert result_and_hits(package) == (11, 0)
    assert result_and_hits(package) == (11, 1)
    (package / "constant.py").write_text("STEP = 2\n")
    assert result_and_hits(package) == (12, 0)
    (package / "other.py").write_text("SHIFT = 5\n")
    assert result_and_hits(package) == (17, 0)
    assert len(list(package.glob("__pycache__/*.nb[ic]"))) == 2


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_file_costs_one_compilation(package, suffix):
    result_and_hits(package)
    (path,) = package.glob(f"__pycache__/*.{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert result_and_hits(package) == (11, 0)
    assert result_and_hits(package) == (11, 1)
