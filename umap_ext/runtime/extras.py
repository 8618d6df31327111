"""Import optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import a module, or say which extra of this package installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs {package}. Run `pip install {package}`, or "
            f'`pip install ".[{extra}]"` in a clone of umap_ext.'
        ) from error
