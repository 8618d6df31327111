"""The neighbour search of a Dask array, on the workers that hold it."""
