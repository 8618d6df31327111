"""Import optional dependencies."""

import importlib
import sys
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import a module. Otherwise say which extra of this package installs it, or why it is broken."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except Exception as error:  # a build for another numpy, for one, raises ValueError
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == package
        is_blocked = any(sys.modules.get(name, True) is None for name in (package, module))
        if not (is_absent or is_blocked):
            raise ImportError(
                f"{package} is installed, but importing {module} fails: {type(error).__name__}: {error}"
            ) from error
        raise ImportError(
            f"This needs {package}. Run `pip install {package}`, or "
            f'`pip install ".[{extra}]"` in a clone of umap_ext.'
        ) from error
