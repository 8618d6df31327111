"""Objects that hold a table but are no array, known by their attributes so that nothing is imported."""

from collections.abc import Mapping
from typing import Any

from scipy import sparse


def is_annotated(X: Any) -> bool:
    """Say whether `X` is an AnnData or its `raw`."""
    return hasattr(type(X), "var_names") and hasattr(type(X), "X")


def table_in(X: Any) -> Any:
    """Return the matrix of an AnnData, read it if it is sparse and on disk, and leave all else as it is."""
    if is_annotated(X) and (X := X.X) is None:
        raise ValueError("This AnnData has no X: pass one of its matrices, such as adata.obsm['X_pca']")
    return X.to_memory() if hasattr(type(X), "to_memory") and hasattr(type(X), "format") else X


def reject_nested(X: Any, name: str) -> None:
    """Refuse a sequence whose items are never numbers, which numpy would walk almost without end."""
    if sparse.issparse(item := X):
        return
    for _ in range(2):
        if not _is_walked(item):
            return
        try:
            item = item[0]
        except LookupError, TypeError:  # it is empty or no sequence, which numpy finds at once
            return
    if _is_walked(item) and not isinstance(item, list | tuple):
        raise ValueError(
            f"{name} must be an array, but indexing this {type(X).__name__} gives {type(item).__name__} "
            "objects, not numbers. Pass the one array that is meant, or stack the parts into one."
        )


def _is_walked(item: Any) -> bool:
    kind = type(item)
    is_array = hasattr(kind, "__array__") or hasattr(item, "__array_interface__")
    return hasattr(kind, "__getitem__") and not (
        is_array or isinstance(item, str | bytes | memoryview | Mapping)
    )
