"""Find the first columns that only together name a row, as the levels of a pandas MultiIndex do."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from umap_ext.files.contents import Column, Contents, as_text
from umap_ext.files.identifiers import AMBIGUOUS, words_of
from umap_ext.runtime.arrays import Array

MOST_LEVELS, FEWEST_NAMED, FEWEST_COUNTED = 4, 4, 9
LEVEL_NAME = re.compile(
    "(subject|subj|participant|patient|person|user|customer|animal|mouse|sample|item|group|batch|block|plate"
    "|site|store|experiment|session|visit|trial|run|rep|repeat|replicate|repetition|seed|fold|round|wave"
    r"|epoch|step|iteration|frame|timepoint|year|quarter|month|week|day|hour|level \d)( (no|nr|num|number))?"
)
AXES = ("x", "y", "z")  # a grid of these is measured
SEPARATOR = pa.scalar("\x1f", pa.large_string())


def classify_levels(contents: Contents, values: Mapping[str, Array]) -> dict[str, str]:
    """Give the reason for each column of `values` that is, or may be, such a level."""
    names = list(contents.columns)[:MOST_LEVELS]
    for depth, inner in enumerate(names, 1):
        if inner in values and (values[inner].ndim > 1 or np.any(values[inner] % 1)):
            break
        levels = {name: " ".join(words_of(name)) for name in names[:depth] if name in values}
        if depth == 1 or not 0 < len(levels) < len(values):
            continue
        columns = [contents.columns[name] for name in names[:depth]]
        if all(map(LEVEL_NAME.fullmatch, levels.values())) and _are_a_key(columns):
            return dict.fromkeys(levels, "names the row with other columns")
        if inner in levels and levels[inner] not in AXES and _counts_within(values[inner], columns[:-1]):
            return dict.fromkeys(levels, AMBIGUOUS)
    return {}


def _codes(columns: list[Column]) -> Array:
    """Number the different rows of these columns."""
    joined = pc.binary_join_element_wise(*(as_text(column).fill_null("") for column in columns), SEPARATOR)
    return pc.index_in(joined, pc.unique(joined)).to_numpy()


def _are_a_key(columns: list[Column]) -> bool:
    """Say whether the last column tells apart the rows of groups. A year that parts two films does not."""
    count = len(columns[0])
    return count >= FEWEST_NAMED and _codes(columns).max() + 1 == count >= 2 * (
        _codes(columns[:-1]).max() + 1
    )


def _counts_within(inner: Array, outer: list[Column]) -> bool:
    """Say whether a column numbers the rows of each group afresh."""
    follows = np.diff(inner.astype(np.float64)) == 1
    if len(inner) < FEWEST_COUNTED or inner[0] not in (0, 1) or not 0.5 <= follows.mean() < 1:
        return False
    return bool(np.all(np.where(np.diff(_codes(outer)) == 0, follows, inner[1:] == inner[0])))
