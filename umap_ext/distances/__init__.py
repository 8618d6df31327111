"""Metrics: one table of what is known of each, the encodings of rows, and the distance kernels."""
