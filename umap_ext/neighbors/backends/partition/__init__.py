"""Neighbour search by 8-bit matrix products inside small cells."""
