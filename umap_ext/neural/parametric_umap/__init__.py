"""`ParametricUMAP`: its network, its losses and its training."""
