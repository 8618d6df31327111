"""Tell the columns of numbers that name rows from those that measure them."""

import re

import numpy as np

from umap_ext.files.contents import SAVED_INDEX, Column, is_text
from umap_ext.files.names import normalized
from umap_ext.files.numbers import sample
from umap_ext.runtime.arrays import Array

INDEX_NAME = re.compile(r"unnamed: ?0(\.\d+)?|__index_level_\d+__|\.\.\.1")
ID_WORDS = frozenset({"id", "ids", "idx", "uid", "uuid", "guid", "rowid", "pmid", "isbn", "barcode"})
ID_NAME = re.compile(r"(row[ _.]?)?(index|key|no\.?|nr\.?|num|number|#)|row|level_0|zip([ _]?code)?")
LEADING_ZERO = re.compile(r"^ *0\d+ *$", re.MULTILINE)
LABEL_NAMES = frozenset({"label", "labels", "class", "target", "category", "cluster"})
# These are no dates in "sales_to_date" or "steps_per_day".
DATE_NAME = re.compile(r"(.* )?(?<!to )(date|datetime|timestamp|dob|datum|fecha)( of .*| time| utc)?|date .*")
TIME_NAME = re.compile(r"day|week|month|period|when|birthday|(created|updated|modified)( at| on)?")
FIRST_SERIAL, SERIALS = (
    10_000,
    range(25_569, 54_789),
)  # days as spreadsheets count them: 1927, and 1970 to 2049
AMBIGUOUS = "ambiguous"
FEWEST_COUNTING, FEWEST_SORTED, FEWEST_DISTINCT = 3, 8, 20
LONG_NUMBER = 10**6
FIRST_VALUES = 256


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _holds_dates(name: str, column: Column) -> bool:
    """Say whether the name is a date's, and most numbers are days from 1900, 20240131 or Unix times."""
    if not (DATE_NAME.fullmatch(name) or TIME_NAME.fullmatch(name)):
        return False
    wholes = [
        int(whole[0])
        for cell in sample(column).to_pylist()
        if (whole := re.match(r"\d{1,20}", str(cell).strip()))
    ]
    if DATE_NAME.fullmatch(name):
        return 2 * sum(whole >= FIRST_SERIAL for whole in wholes) > len(wholes)
    return bool(wholes) and all(whole in SERIALS or whole >= 10**9 for whole in wholes)


def named_as_id(name: str, column: Column) -> str | None:
    """Return the reason, if the name or the spelling shows that the column is no measure."""
    if INDEX_NAME.fullmatch(normalized(name)):
        return SAVED_INDEX
    if is_text(column.type) and LEADING_ZERO.search("\n".join(sample(column).drop_null().to_pylist())):
        return "leading zeros"
    words = words_of(name) or [""]
    if _holds_dates(" ".join(words), column):
        return "dates"
    if {words[0], words[-1]} & ID_WORDS or ID_NAME.fullmatch(normalized(name)):
        reason = "id"
    elif normalized(name) in LABEL_NAMES:
        reason = "see --label-column"
    else:
        return None
    # An "index" or a "target" with fractions is a measure. A spreadsheet writes a long id as 1.2E+17.
    fractions = any(re.search(r"[.,]\d*[1-9]\d*$", str(cell).strip()) for cell in sample(column).to_pylist())
    return None if fractions else reason


def ambiguity_of_typed(name: str, column: Column, reason: str | None) -> str | None:
    """Say what is unclear about a column of numbers in a file that has types, given `named_as_id`."""
    if reason is None and is_text(column.type):
        return "holds numbers that were saved as text"
    # A patient_id may repeat. ID1, KEY and NO are also genes.
    if reason == "id" and not ID_WORDS & {*words_of(name)[-1:]} and len(column.unique()) < len(column):
        return "is named like a key, but its values repeat"
    return None


def _distinct_and_whole(values: Array) -> bool:
    first = values[:FIRST_VALUES]
    if values.ndim != 1 or len(set(first.tolist())) < len(first) or np.any(first % 1):
        return False
    return not np.any(values % 1) and len(np.unique(values)) == len(values)


def classify_by_values(values: Array, first: bool) -> str | None:
    """Return "row number" or "id" for a column that is surely one, and AMBIGUOUS for one that may be."""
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
        return AMBIGUOUS
    return None
