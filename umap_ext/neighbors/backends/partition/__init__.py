"""An inverted-file (IVF) index of 8-bit residual codes, searched by matrix products and NN-descent."""
