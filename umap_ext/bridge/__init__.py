"""Our graphs, laid out by umap-learn's optimisers."""
