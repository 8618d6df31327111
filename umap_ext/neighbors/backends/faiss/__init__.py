"""Faiss, with any index-factory string. Nothing here imports it until an index is built or loaded."""
