"""Fit, transform and update, as functions over `FittedMap`."""
