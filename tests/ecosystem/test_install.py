import copy
import importlib
import os
import pickle
import subprocess
import sys
import textwrap
import types
from unittest import mock

import cloudpickle
import numpy as np
import pytest

import umap_ext
from tests.samples import blobs

X = blobs(200)[0]


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def test_umap_learn_is_imported_only_for_what_we_lack():
    script = """
        import concurrent.futures, pickle, sys, inspect, importlib.metadata, numpy as np, umap_ext
        import scipy.special
        assert "umap" not in sys.modules
        umap_ext.install(); umap_ext.uninstall()
        assert not [name for name in sys.modules if name.partition(".")[0] == "umap"]
        umap_ext.install(); umap_ext.install()
        import umap, umap.plot, umap.umap_ as functions
        from umap import UMAP, __version__, aligned_umap
        from umap.umap_ import INT32_MAX, fuzzy_simplicial_set
        assert UMAP is functions.UMAP is umap.umap_.UMAP is umap_ext.UMAP
        assert aligned_umap.AlignedUMAP is umap_ext.AlignedUMAP
        assert __version__ == importlib.metadata.version("umap-learn")
        model = UMAP().fit(np.random.default_rng(0).random((50, 3)))
        inspect.stack()
        assert not {"pynndescent", "umap.layouts", "umap.distances"} & set(sys.modules)
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(getattr, [functions, aligned_umap] * 2, ["init_update", "expand_relations"] * 2))
        pickle.dumps(scipy.special.erf)  # it looks in every module, and umap.plot may lack a dependency
        assert not umap.utils.disconnected_vertices(model).any()
        assert functions.init_transform.__module__ == "umap.umap_"
        umap_ext.uninstall()
        import umap as afterwards
        assert afterwards.UMAP.__module__ == "umap.umap_"
        assert umap.UMAP is afterwards.UMAP is afterwards.umap_.UMAP
        assert afterwards.utils is sys.modules["umap.utils"]
        assert afterwards.aligned_umap.UMAP is afterwards.UMAP
        assert afterwards.AlignedUMAP.__module__ == "umap.aligned_umap"
    """
    result = python("-c", textwrap.dedent(script))
    assert result.returncode == 0, result.stderr


def test_a_library_that_imported_umap_first_gets_ours_and_then_its_own_again(monkeypatch):
    import umap

    library = types.ModuleType("library")
    exec("import umap\nfrom umap import UMAP as Reducer\nfrom umap.umap_ import *", vars(library))
    monkeypatch.setitem(sys.modules, "library", library)
    before = dict(vars(library))
    umap_ext.install()
    try:
        assert library.Reducer is library.umap.UMAP is umap_ext.UMAP
        assert library.nearest_neighbors is umap_ext.umap_.nearest_neighbors
        assert library.init_transform is before["init_transform"] is library.umap.umap_.init_transform
    finally:
        umap_ext.uninstall()
    assert all(vars(library)[name] is value for name, value in before.items())
    assert sys.modules["umap"] is umap and umap.UMAP is not umap_ext.UMAP


@pytest.mark.parametrize("name", ["find_ab_params", "init_update"])
def test_patches_take_effect_and_leave_no_trace(name):
    from umap import umap_ as functions

    own = getattr(functions, name)
    umap_ext.install()
    try:
        before = getattr(functions, name)
        with mock.patch(f"umap.umap_.{name}", len):
            assert getattr(functions, name) is len
        assert getattr(functions, name) is before
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(functions, name, len)
            assert getattr(functions, name) is len
            assert (vars(functions)[name] is len) == (before is own)  # umap-learn's code sees its own names
        assert getattr(functions, name) is before
    finally:
        umap_ext.uninstall()
    assert getattr(functions, name) is own


def test_a_reload_keeps_ours(installed):
    import umap

    assert importlib.reload(umap).UMAP is umap_ext.UMAP
    umap_ext.uninstall()
    assert umap.UMAP.__module__ == "umap.umap_"


def test_a_function_that_names_the_module_can_go_to_a_worker(installed):
    import umap

    assert pickle.loads(cloudpickle.dumps(lambda: umap.UMAP))() is umap_ext.UMAP


def test_a_model_from_before_can_be_copied_and_pickled(request):
    import umap

    model = umap.UMAP(min_dist=0.3)
    model.note = "mine"
    request.getfixturevalue("installed")
    pickled = pickle.dumps(model)
    for each in (copy.copy(model), copy.deepcopy(model)):
        assert (type(each), each.min_dist) == (type(model), 0.3)
    ours = pickle.loads(pickled)
    assert (type(ours), ours.min_dist, ours.note) == (umap_ext.UMAP, 0.3, "mine")
    umap_ext.uninstall()
    assert type(pickle.loads(pickled)) is type(model)


def test_layouts_that_run_through_umap_learn_are_the_same(request):
    def fitted():
        return umap_ext.UMAP(compatibility_layout=True, n_epochs=20, random_state=0).fit_transform(X)

    expected = fitted()
    request.getfixturevalue("installed")
    np.testing.assert_array_equal(fitted(), expected)


def test_a_pickle_from_umap_learn_opens_as_ours(request):
    import umap

    theirs = umap.UMAP(10, min_dist=0.3, n_epochs=20, compatibility_layout=True, random_state=0).fit(X[:150])
    pickled, placed = pickle.dumps(theirs), theirs.transform(X[150:])
    request.getfixturevalue("installed")
    model = pickle.loads(pickled)
    assert (type(model), model.n_neighbors, model._a) == (umap_ext.UMAP, 10, theirs._a)
    np.testing.assert_array_equal(model.embedding_, theirs.embedding_)
    assert np.median(np.linalg.norm(model.transform(X[150:]) - placed, axis=1)) < 0.1 * np.ptp(placed)


@pytest.mark.parametrize(
    ("ending", "status", "shown"), [("", 0, ""), ("sys.exit(3)", 3, ""), ("1 / 0", 1, "line 5")]
)
def test_the_command_runs_a_script_as_python_does(tmp_path, ending, status, shown):
    (tmp_path / "beside.py").write_text("from umap import UMAP")
    (script := tmp_path / "script.py").write_text(
        f"import sys\nimport beside\nif __name__ == '__main__':\n"
        f" print(beside.UMAP.__module__[:8], sys.argv[1:])\n{ending}"
    )
    result = python("-m", "umap_ext", "run", script, "--help", "-n", "3")
    assert (result.stdout, result.returncode) == ("umap_ext ['--help', '-n', '3']\n", status)
    assert shown in result.stderr


def test_the_command_runs_a_module_with_its_workers_and_the_users_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("mark = 'kept'")
    program = """
        import multiprocessing, sitecustomize
        from umap import UMAP
        def home():
            return UMAP.__module__[:8]
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(home), sitecustomize.mark)
    """
    (tmp_path / "program.py").write_text(textwrap.dedent(program))
    folders = os.pathsep.join([str(tmp_path), os.path.dirname(umap_ext.__path__[0])])
    result = python("-m", "umap_ext", "run", "-m", "program", env=os.environ | {"PYTHONPATH": folders})
    assert result.stdout == "umap_ext kept\n", result.stderr
