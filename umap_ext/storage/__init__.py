"""Trees of plain values, and the files that hold them."""
