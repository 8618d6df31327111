"""Replace names in other packages' modules, and import those only when another name is needed."""

import importlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

type Replacements = Mapping[str, Callable[[], Any]]  # each is fetched when it is used

_lock = threading.RLock()
_loading: set[int] = set()  # the thread that is importing an original, which must see only other originals


class Proxy(ModuleType):
    """It stands in `sys.modules` for a module, and passes on every name that it does not replace."""

    __spec__: ModuleSpec

    def __init__(self, name: str, replacements: Replacements) -> None:
        self._replacements, self._original = replacements, sys.modules.get(name)
        vars(self).update(vars(importlib.util.module_from_spec(_find_spec(name))))

    def __getattr__(self, name: str) -> Any:
        redirected = sys.modules.get(self.__name__) is self and threading.get_ident() not in _loading
        if redirected and name in self._replacements:
            return self._replacements[name]()
        if name == "__all__":
            return [name for name in dir(self) if not name.startswith("_")]
        if name.startswith("__") and name != "__version__":  # tools probe every module for such names
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if "__path__" in vars(self) and PathFinder.find_spec(
            inner := f"{self.__name__}.{name}", self.__path__
        ):
            return importlib.import_module(inner)
        return getattr(
            self._load() if self.__name__ in _proxies else importlib.import_module(self.__name__), name
        )

    def __dir__(self) -> list[str]:
        return sorted({*self._replacements, *vars(self._load())})

    def _load(self) -> ModuleType:
        """The original runs under its true name, since numba writes that into its shared cache."""
        with _lock:
            if self._original is None:
                self._original, before = importlib.util.module_from_spec(self.__spec__), set(_loading)
                _loading.add(threading.get_ident())
                try:
                    self.__spec__.loader.exec_module(self._original)  # type: ignore[union-attr]
                except BaseException:
                    self._original = None
                    raise
                finally:
                    _loading.intersection_update(before)
            return self._original


_proxies: dict[str, Proxy] = {}
_rebound: list[
    tuple[dict[str, Any], str, Any, Any]
] = []  # a module's globals, a name, its former value and ours


def original(name: str) -> ModuleType:
    """Import a module as it is, whether or not it is redirected."""
    return _proxies[name]._load() if name in _proxies else importlib.import_module(name)


def redirect(modules: Mapping[str, Replacements]) -> None:
    """Modules that have imported one of the names already get the replacement too."""
    with _lock:
        new = {name: Proxy(name, each) for name, each in modules.items() if name not in _proxies}
        _proxies.update(new)
        sys.modules.update(new)
        replacements: dict[int, Callable[[], Any]] = {}
        for proxy in new.values():
            if proxy._original is not None:
                held = vars(proxy._original)
                replacements[id(proxy._original)] = lambda proxy=proxy: proxy  # type: ignore[misc]
                replacements |= {
                    id(held[name]): get for name, get in proxy._replacements.items() if name in held
                }
        spared = {"umap_ext", *(name.partition(".")[0] for name in modules)}
        for name, module in list(sys.modules.items()):
            # A module of another type may import itself when it is looked at.
            if replacements and type(module) is ModuleType and name.partition(".")[0] not in spared:
                for key, value in list(vars(module).items()):
                    if id(value) in replacements and not isinstance(value, int | str):
                        vars(module)[key] = ours = replacements[id(value)]()
                        _rebound.append((vars(module), key, value, ours))


def restore() -> None:
    """Undo `redirect`. A proxy that some module still holds then passes every name on."""
    with _lock:
        for names, key, former, ours in _rebound:
            if names.get(key) is ours:
                names[key] = former
        _rebound.clear()
        # A package must be there if any of its modules is.
        loaded = [name for name in list(sys.modules) if name not in _proxies or _proxies[name]._original]
        for package in {name.partition(".")[0] for name in loaded} & _proxies.keys():
            _proxies[package]._load()
        for name, proxy in _proxies.items():
            if proxy._original is None:
                del sys.modules[name]
            else:
                sys.modules[name] = proxy._original
        for name, module in list(sys.modules.items()):
            parent, _, child = name.rpartition(".")
            if parent in _proxies or (name in _proxies and parent in sys.modules):
                setattr(sys.modules[parent], child, module)
        _proxies.clear()


def _find_spec(name: str) -> ModuleSpec:
    """Unlike `importlib.util.find_spec`, this does not import the package round a module."""
    parent = name.rpartition(".")[0]
    spec = (
        PathFinder.find_spec(name, _find_spec(parent).submodule_search_locations)
        if parent
        else importlib.util.find_spec(name)
    )
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    return spec
