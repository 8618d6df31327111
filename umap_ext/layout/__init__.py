"""From a fuzzy graph to positions: the start, the forces, the optimiser, and placing new rows."""
