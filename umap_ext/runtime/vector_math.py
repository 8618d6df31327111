"""Exponentials and powers of vectors, without a call to the maths library."""

import operator

import numpy as np
from numba.extending import overload

from umap_ext.runtime.jit import OPTIONS, inlined
from umap_ext.runtime.vectors import (
    FLOATS,
    Lanes,
    bits_as_floats,
    float_bits,
    maximum,
    minimum,
    rounded,
    to_floats,
    to_ints,
)

LN2 = float(np.log(2))
ONE_BITS = 1064866805.0  # the bits of 1.0, less a bias that centres the error of `rough_power`


@inlined
def decay(x: Lanes) -> Lanes:
    """Return exp(-x) for x >= 0, to float32 accuracy, and exactly 0 from about 88 on."""
    x = minimum(x, 88.0)
    halvings = rounded(x * (1 / LN2))
    rest = halvings * LN2 - x
    series = 1 + rest * (
        1 + rest * (1 / 2 + rest * (1 / 6 + rest * (1 / 24 + rest * (1 / 120 + rest * (1 / 720)))))
    )
    return series * bits_as_floats((127 - to_ints(halvings)) << 23)


@inlined
def rough_power(x: Lanes, exponent: np.float32) -> Lanes:
    """Return x ** exponent within a few per cent, as a float's bits are nearly its logarithm.

    The result rises with x, and stays between 1e-18 and 1e18.
    """
    bits = to_floats(float_bits(x)) * exponent + np.float32(ONE_BITS * (1 - exponent))
    return bits_as_floats(to_ints(minimum(maximum(bits, 5.7e8), 1.56e9)))


@overload(operator.pow, jit_options={"forceinline": True, **OPTIONS})
def _power(x, exponent):  # type: ignore[no-untyped-def]
    """Make `**` on vectors the rough power. numba needs the two signatures to be equal."""
    return (lambda x, exponent: rough_power(x, np.float32(exponent))) if x == FLOATS else None
