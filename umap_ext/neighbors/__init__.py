"""Neighbour search: metrics (`spaces`), the indexes that propose candidates (`backends`), and their contract."""
