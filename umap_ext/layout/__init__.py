"""From a weighted graph to positions: initialisation, forces, the optimiser, and placing new rows."""
