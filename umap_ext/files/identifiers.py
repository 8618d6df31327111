"""Tell the columns of numbers that name rows from those that measure them."""

import re

import numpy as np

from umap_ext.files.contents import SAVED_INDEX, Column, is_text
from umap_ext.files.names import key
from umap_ext.files.numbers import sample
from umap_ext.runtime.arrays import Array

INDEX_NAME = re.compile(r"unnamed: ?0(\.\d+)?|__index_level_\d+__|\.\.\.1")
ID_WORDS = frozenset({"id", "ids", "idx", "uid", "uuid", "guid", "rowid", "pmid", "isbn", "barcode"})
ID_NAME = re.compile(r"(row[ _.]?)?(index|key|no\.?|nr\.?|num|number|#)|row|level_0|zip([ _]?code)?")
LEADING_ZERO = re.compile(r"^ *0\d+ *$", re.MULTILINE)
LABEL_NAMES = frozenset({"label", "labels", "class", "target", "category", "cluster"})
FEWEST_COUNTING, FEWEST_SORTED, FEWEST_DISTINCT = 3, 8, 20
LONG_NUMBER = 10**6
GLANCE = 256


def named_as_id(name: str, column: Column) -> str | None:
    """Return the reason, if the name or the spelling shows that the column is no measure."""
    if INDEX_NAME.fullmatch(key(name)):
        return SAVED_INDEX
    if is_text(column) and LEADING_ZERO.search("\n".join(sample(column).drop_null().to_pylist())):
        return "leading zeros"
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name) or [""]
    if {words[0].lower(), words[-1].lower()} & ID_WORDS or ID_NAME.fullmatch(key(name)):
        reason = "id"
    elif key(name) in LABEL_NAMES:
        reason = "see --label-column"
    else:
        return None
    # An "index" or a "target" with fractions is a measure. A spreadsheet writes a long id as 1.2E+17.
    fractions = any(re.search(r"[.,]\d*[1-9]\d*$", str(cell).strip()) for cell in sample(column).to_pylist())
    return None if fractions else reason


def _distinct_and_whole(values: Array) -> bool:
    glance = values[:GLANCE]
    if values.ndim != 1 or len(set(glance.tolist())) < len(glance) or np.any(glance % 1):
        return False
    return not np.any(values % 1) and len(np.unique(values)) == len(values)


def judge_values(values: Array, first: bool) -> str | None:
    """Return "row number" or "id" for a column that is surely one, and "doubtful" for one that may be."""
    count = len(values)
    if count < FEWEST_COUNTING or not _distinct_and_whole(values):
        return None
    values = values.astype(np.float64)
    steps, span = np.diff(values), np.ptp(values) + 1
    if np.all(steps == 1) and (first or count >= FEWEST_SORTED or values[0] in (0, 1)):
        return "row number"
    if count * count / (2 * span) >= 10:  # the ties that a measure with this range would have
        return "id"
    in_order = np.all(steps > 0) or np.all(steps < 0)
    usual = np.median(np.abs(values))
    long = count >= FEWEST_SORTED and usual >= LONG_NUMBER and np.abs(values).max() < 10 * usual
    shuffled = span == count and (first or count >= FEWEST_SORTED)
    if (in_order and count >= FEWEST_SORTED) or long or shuffled or (first and count >= FEWEST_DISTINCT):
        return "doubtful"
    return None
