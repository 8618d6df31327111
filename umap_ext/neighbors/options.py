"""The options that choose and tune an index. Estimators inherit them as parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from umap_ext.data.constraints import FLAG, instance, number, parameter


@dataclass(kw_only=True, repr=False, eq=False)
class BackendOptions:
    """Those that umap-learn lacks. Its own have fixed places in `UMAP`'s signature."""

    use_pynndescent: bool | None = parameter(None, FLAG)
    faiss_index_factory_str: str | None = parameter(None, instance(str))
    faiss_kwds: dict[str, Any] | None = parameter(None, instance(Mapping))
    target_recall: float | None = parameter(None, number(0, 1, excluding=0))
