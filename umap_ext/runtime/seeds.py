"""Turn any `random_state` into one integer, from which every stage draws."""

from numbers import Integral
from typing import Any

import numpy as np

SEEDS = 2**31 - 1


def draw_seed(random_state: Any) -> int:
    """An integer is its own seed; a generator, or numpy's global one for None, is advanced once."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(SEEDS))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(SEEDS))
    if random_state is None or random_state is np.random:
        return int(np.random.randint(SEEDS))  # noqa: NPY002  (`np.random.seed` must fix the map)
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        return int(random_state)
    raise ValueError(
        "random_state must be None, an integer from 0 to 2**32 - 1, a RandomState or a Generator, "
        f"not {random_state!r}"
    )
