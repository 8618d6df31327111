"""What the networks of `NeuralProjection` have in common, and the form of their attention weights."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

import umap_ext
from umap_ext.neural.row_network import RowNetwork
from umap_ext.runtime.arrays import Array, Csr, Rows

MAX_WEIGHTS_RETURNED = 2**27


class Attention(NamedTuple):
    """The attention of some rows in one layer. Each head's weights for a row add up to 1."""

    layer: int
    rows: Array  # (rows,), their numbers in X
    attended: Array  # (rows, keys), the numbers of the rows that they attend to
    weights: Array  # (heads, rows, keys)

    def __reduce__(self) -> tuple[object, ...]:
        return umap_ext._new, ("Attention", *self)


class Projector(RowNetwork):
    kind: ClassVar[str]  # its name in a model file
    config: dict[str, Any]  # its constructor's arguments, whose names are keys in that file
    heads: tuple[int, ...] = ()  # of each attention layer

    def blank(self) -> Projector:
        build: Callable[..., Projector] = type(self)
        return build(**self.config)

    def attention(self, rows: Rows, group: Array, asked: Array) -> Iterator[Attention]:
        """Yield, in blocks of bounded size, the weights of the rows at the indices `asked` of a group."""
        raise NotImplementedError


def check_number(name: str, number: Any, count: int) -> int:
    if isinstance(number, bool) or not isinstance(number, Integral) or not -count <= int(number) < count:
        raise ValueError(f"{name} must be a whole number from {-count} to {count - 1}, not {number!r}")
    return int(number) % count


def check_row_numbers(rows: Any, count: int) -> Array:
    numbers = np.arange(count) if rows is None else np.atleast_1d(rows)
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu" or not len(numbers):
        raise ValueError("rows must be the number of a row, or a list of at least one such number")
    for end in numbers.min(), numbers.max():
        check_number("The number of a row", int(end), count)
    return numbers.astype(np.intp) % count


def attention_matrix(blocks: Iterable[Attention], numbers: Array, head: int | None, columns: int) -> Csr:
    """Gather one layer's blocks, with a line for each of `numbers`."""
    parts, seen = [], []
    for _, rows, attended, weights in blocks:
        if (size := len(numbers) * attended.shape[1]) > MAX_WEIGHTS_RETURNED:
            raise ValueError(
                f"That is {size:,} weights; the limit is {MAX_WEIGHTS_RETURNED:,}. Ask for fewer rows, "
                "or read them a block at a time with iter_attention."
            )
        values = weights.mean(0) if head is None else weights[head].copy()
        starts = np.arange(len(rows) + 1) * attended.shape[1]
        parts.append(sparse.csr_matrix((values.ravel(), attended.flatten(), starts), (len(rows), columns)))
        seen.append(rows)
    reported = np.concatenate(seen)
    order = np.argsort(reported)
    matrix = sparse.vstack(parts, format="csr")[order[np.searchsorted(reported, numbers, sorter=order)]]
    matrix.sort_indices()
    return matrix
