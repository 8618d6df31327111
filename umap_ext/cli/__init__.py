"""The `umap-ext` command."""
