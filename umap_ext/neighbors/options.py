"""The options that choose and tune an index. Estimators inherit them as parameters."""

from dataclasses import dataclass
from typing import Any


@dataclass(kw_only=True, repr=False, eq=False)
class BackendOptions:
    """Those that umap-learn lacks. Its own have fixed places in `UMAP`'s signature."""

    use_pynndescent: bool | None = None
    faiss_index_factory_str: str | None = None
    faiss_kwds: dict[str, Any] | None = None
    target_recall: float | None = None
