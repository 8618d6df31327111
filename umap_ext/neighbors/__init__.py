"""Neighbour search: metrics (`spaces`), indexes (`backends`), and the contract that their results meet."""
