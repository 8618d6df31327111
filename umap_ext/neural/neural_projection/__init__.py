"""`NeuralProjection`: its targets and its architectures."""
