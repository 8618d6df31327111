"""Time a fit without the imports and compilation that only a first one pays for."""

import sys
from typing import Any

from numba.core.event import install_timer

from umap_ext.estimators.umap import UMAP
from umap_ext.runtime.arrays import Rows


def fit_warm(X: Rows, parameters: dict[str, Any]) -> UMAP:
    """Fit, and fit again if that imported a module or spent time on compiled code.

    A warm-up on a few rows would not do, since the size of the data decides which code runs.
    """
    modules, compiling = len(sys.modules), list[float]()
    with install_timer("numba:compiler_lock", compiling.append):  # held to load from the cache too
        model = UMAP(**parameters).fit(X)
    if len(sys.modules) == modules and sum(compiling) <= model.times["total"] / 100:
        return model
    return model.fit(X)
