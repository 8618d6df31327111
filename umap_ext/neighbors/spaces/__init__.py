"""Rows together with a metric: how they are stored, compared and searched exactly."""
