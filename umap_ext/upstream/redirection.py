"""Replace names in other packages' modules, and run those modules only when another name is needed.

A module stays one object, and its globals stay its own. Only its class changes, to one that has the
replacements as descriptors. So its code goes on calling its own functions, and numba's cache stays valid.
"""

import copyreg
import functools
import importlib
import pkgutil
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

type Replacements = Mapping[str, Callable[[], Any]]  # each is fetched when it is used

_lock = threading.RLock()
_classes: dict[str, type[ModuleType]] = {}  # of the modules that are redirected now
_waiting: dict[ModuleType, threading.RLock] = {}  # modules whose code has not run to its end
_running: set[ModuleType] = set()
_undo: list[Callable[[], object]] = []


def _run(module: ModuleType) -> dict[str, Any]:
    """Run a module's code unless that was done, and return its globals."""
    if (lock := _waiting.get(module)) is not None:
        with lock:
            if module in _waiting and module not in _running:
                _running.add(module)
                try:
                    vars(module)["__loader__"].exec_module(module)
                    del _waiting[module]
                finally:
                    _running.remove(module)
    return vars(module)


def _package(names: Mapping[str, Any]) -> str | None:
    return getattr(names.get("__spec__"), "parent", None)


def original(module: str, name: str) -> Any:
    """Import a name as its module defines it, whether or not it is replaced."""
    if name not in (defined := _run(importlib.import_module(module))):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return defined[name]


class _Lazy(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [name for name in dir(self) if not name.startswith("_")]
        missing = f"module {self.__name__!r} has no attribute {name!r}"
        if name.startswith("__") and name != "__version__":  # tools probe every module for such names
            raise AttributeError(missing)
        if name in (each.name for each in pkgutil.iter_modules(vars(self).get("__path__", []))):
            return importlib.import_module(f"{self.__name__}.{name}")
        try:
            _run(self)
        except ImportError as error:  # pickle asks every module for a name, and expects no other error
            raise AttributeError(f"{missing}: {error}") from error
        return ModuleType.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Code that ran later would undo the assignment."""
        if not (name.startswith("__") or isinstance(value, ModuleType) or name in vars(type(self))):
            _run(self)
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """cloudpickle, and so joblib, knows modules only of the plain type."""
        return importlib.import_module, (self.__name__,)

    def __dir__(self) -> list[str]:
        hasattr(self, "_")  # this runs the module, if it can run
        replaced = (name for name, value in vars(type(self)).items() if isinstance(value, _Replacement))
        return sorted({*vars(self), *replaced})


class _Replacement:
    """One replaced name. Assigning and deleting it, as `unittest.mock` does, leave the original alone."""

    def __init__(self, name: str, fetch: Callable[[], Any]) -> None:
        self.name, self.default, self.fetch = name, fetch, fetch

    def __get__(self, module: ModuleType | None, owner: type) -> Any:
        if module is None:
            return self
        if _package(sys._getframe(1).f_globals) == _package(vars(module)):  # a module beside it asks
            return original(module.__name__, self.name)
        return self.fetch()

    def __set__(self, module: ModuleType, value: Any) -> None:
        is_original = self.name in vars(module) and vars(module)[self.name] is value
        self.fetch = self.default if is_original else lambda: value

    def __delete__(self, module: ModuleType) -> None:
        self.fetch = self.default


class _Importer(Loader):
    """It lets the other finders find a redirected module, and puts off running it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _classes or target is not None:  # a reload runs at once
            return None
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path)) is not None:
                spec.loader, spec.loader_state = self, spec.loader
                return spec
        return None

    def exec_module(self, module: ModuleType) -> None:
        spec = vars(module)["__spec__"]
        module.__loader__ = spec.loader = spec.loader_state
        _waiting[module] = threading.RLock()
        module.__class__ = _classes.get(spec.name, _Lazy)


class _ByName(functools.partial[Any]):
    """A class, for pickle, which refuses one whose name leads to another object."""

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"{self.func.__module__}:{self.func.__name__}",)


def redirect(modules: Mapping[str, Replacements]) -> None:
    """Modules that have imported one of the names already get the replacement too."""
    with _lock:
        if _classes:
            return
        replaced: dict[int, Callable[[], Any]] = {}
        for name, replacements in modules.items():
            descriptors = {key: _Replacement(key, fetch) for key, fetch in replacements.items()}
            _classes[name] = type("module", (_Lazy,), descriptors)
            if (module := sys.modules.get(name)) is None:
                continue
            module.__class__ = _classes[name]
            for key, fetch in replacements.items():
                if callable(value := vars(module).get(key)):
                    replaced[id(value)] = fetch
                if isinstance(value, type):  # so that its instances can still be saved
                    copyreg.pickle(value, lambda model: (_ByName(type(model)), (), model.__getstate__()))
                    _undo.append(functools.partial(copyreg.dispatch_table.pop, value, None))
        sys.meta_path.insert(0, importer := _Importer())
        _undo.append(functools.partial(sys.meta_path.remove, importer))
        if replaced:
            _rebind(replaced, spared={name.partition(".")[0] for name in modules})


def _rebind(replaced: Mapping[int, Callable[[], Any]], spared: set[str]) -> None:
    def undo(names: dict[str, Any], key: str, former: Any, ours: Any) -> None:
        if names.get(key) is ours:
            names[key] = former

    for name, module in list(sys.modules.items()):
        # A module of another type may import itself when it is looked at.
        if type(module) is not ModuleType or name.startswith("umap_ext."):
            continue
        if _package(names := vars(module)) not in spared:
            for key, value in list(names.items()):
                if id(value) in replaced:
                    names[key] = replaced[id(value)]()
                    _undo.append(functools.partial(undo, names, key, value, names[key]))


def restore() -> None:
    """Undo `redirect`. A module that has not run yet does so when one of its names is used."""
    with _lock:
        while _undo:
            _undo.pop()()
        for name, kind in _classes.items():
            if isinstance(module := sys.modules.get(name), kind):
                module.__class__ = _Lazy if module in _waiting else ModuleType
        _classes.clear()
