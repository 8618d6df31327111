"""A fast drop-in for umap-learn, on pluggable neighbour indexes."""

__version__ = "0.1.0"
