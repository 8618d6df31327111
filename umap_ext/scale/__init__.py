"""Rows beyond memory, and beyond one machine."""

from umap_ext.data.remote import SourceChangedError
from umap_ext.scale.memory import memory_needed, require_memory
from umap_ext.scale.sources import open_rows

__all__ = ["SourceChangedError", "memory_needed", "open_rows", "require_memory"]
