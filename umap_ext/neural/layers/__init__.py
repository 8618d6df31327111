"""Layers that both estimators use."""
