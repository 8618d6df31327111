"""An estimator's parameters as plain values."""

from collections.abc import Collection, Mapping

import numpy as np

from umap_ext.storage.archive import State
from umap_ext.storage.checks import is_plain

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def parameters_state(parameters: State, only_for_fitting: Collection[str]) -> State:
    """Those that are code, or of no use after the fit, are only named."""
    plain: State = {}
    generators, left_out = {}, []
    for name, value in parameters.items():
        if name == "device" and value is not None:
            plain[name] = str(value)
        elif name == "precomputed_knn" and isinstance(value, tuple | list):
            plain[name] = (*value[:2], *[None] * (len(value) - 2))  # its search index is never used
        elif (generator := _generator_state(value)) is not None:
            generators[name] = generator
        elif value is None or (name not in only_for_fitting and is_plain(value)):
            plain[name] = value
        else:
            left_out.append(name)
    return {"parameters": plain, "generators": generators, "left_out": left_out}


def _generator_state(value: object) -> list[object] | None:
    """Return None for all but numpy's generators on its own kinds of bits. Others are code."""
    state: Mapping[str, object]
    if isinstance(value, np.random.Generator):
        kind, state = "Generator", value.bit_generator.state
    elif isinstance(value, np.random.RandomState):
        kind, state = "RandomState", value.get_state(legacy=False)
    else:
        return None
    return [kind, state] if state["bit_generator"] in BIT_GENERATORS else None


def restore_parameters(tree: State) -> State:
    return tree["parameters"] | {name: _generator(*stored) for name, stored in tree["generators"].items()}


def _generator(kind: str, state: State) -> np.random.Generator | np.random.RandomState:
    bits = getattr(np.random, BIT_GENERATORS[BIT_GENERATORS.index(state["bit_generator"])])()
    if kind == "Generator":
        bits.state = state
        return np.random.Generator(bits)
    generator = np.random.RandomState(bits)
    generator.set_state(state)
    return generator
