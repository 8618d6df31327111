"""Supervised and semi-supervised graphs: predict the missing class labels, and choose neighbours by them."""
