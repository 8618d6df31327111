"""The only importer of umap-learn, which does the rare jobs on our neighbours."""
