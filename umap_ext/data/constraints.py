"""Declare a parameter once, as a dataclass field with its default and the values that it allows."""

import dataclasses
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


class Constraint(NamedTuple):
    text: str  # completes "must be ..."
    holds: Callable[[Any], Any]


def whole(least: float = -math.inf, most: float = math.inf) -> Constraint:
    text = "a whole number"
    if least > -math.inf:
        text += f" from {least} " + ("up" if most == math.inf else f"to {most:,}")
    return Constraint(text, lambda value: isinstance(value, Integral) and least <= int(value) <= most)


def number(least: float, most: float = math.inf, excluding: float | None = None) -> Constraint:
    """Allow finite numbers in a range, perhaps `excluding` one of its ends."""
    text = f"a finite number {'above' if excluding == least else 'from'} {least:g}"
    if most < math.inf:
        text += f" {'and below' if excluding == most else 'up to'} {most:,.10g}"

    def holds(value: Any) -> bool:
        is_real: bool = isinstance(value, Real)
        return is_real and least <= value <= most and value < math.inf and value != excluding

    return Constraint(text, holds)


def one_of(*values: str | float) -> Constraint:
    text = ", ".join(map(repr, values))
    return Constraint(text, lambda value: isinstance(value, str | Real) and value in values)


def instance(*kinds: type) -> Constraint:
    return Constraint(
        ", ".join(f"a {kind.__name__}" for kind in kinds), lambda value: isinstance(value, kinds)
    )


NONE = Constraint("None", lambda value: value is None)
FLAG = Constraint("a bool", lambda value: isinstance(value, Integral | np.bool_) and value in (0, 1))
FUNCTION = Constraint("a function", callable)
ARRAY = Constraint(
    "an array",
    lambda value: not np.isscalar(value) and any(hasattr(value, name) for name in ("__len__", "__array__")),
)
SEED = Constraint(
    "a whole number from 0 to 2**32 - 1, a RandomState, a Generator",
    lambda value: (
        whole(0, 2**32 - 1).holds(value) or isinstance(value, np.random.RandomState | np.random.Generator)
    ),
)
POSITIVE, NOT_NEGATIVE, SHARE = number(0, excluding=0), number(0), number(0, 1)


def parameter(default: Any, *allowed: Constraint) -> Any:
    """Return a field that takes what any of `allowed` holds for, and None if that is the default."""
    return dataclasses.field(default=default, metadata={"allowed": (*allowed, *[NONE] * (default is None))})


def check_value(name: str, value: Any, *allowed: Constraint) -> None:
    if not any(constraint.holds(value) for constraint in allowed):
        rest, _, last = ", ".join(each.text for each in allowed).rpartition(", ")
        raise ParameterError(f"{name} must be {f'{rest} or ' if rest else ''}{last}, not {value!r}")


def check_fields(parameters: Any) -> None:
    for field in dataclasses.fields(parameters):
        if "allowed" in field.metadata:
            check_value(field.name, getattr(parameters, field.name), *field.metadata["allowed"])
