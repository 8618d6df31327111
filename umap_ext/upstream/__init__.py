"""The only importer of umap-learn."""
