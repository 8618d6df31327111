"""Leave out the rows of a table that hold totals, subtotals or means."""

import itertools
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from umap_ext.files.cells import shown
from umap_ext.files.contents import Column, Contents, as_text, is_numeric
from umap_ext.files.features import in_threads
from umap_ext.files.identifiers import named_as_id
from umap_ext.files.names import normalized
from umap_ext.files.numbers import NumberParser, kind_of
from umap_ext.files.options import ReadOptions
from umap_ext.files.sums import EXACT, ROUNDED, check_sums, possible_sums
from umap_ext.runtime.arrays import Array

GAP = "[[:punct:] ]"
NAMED = "({0})({1}.{{0,30}})?|.{{0,30}}{1}({0})"  # as in "Total", "Total for East" and "East total"
SUMS = NAMED.format(
    r"(sub|sous)?[- ]?tota(l|ls|le|les|al|ux)|sum|summe|somme|suma|soma|\w*(summe|ergebnis)|(ins)?gesamt"
    "|итого?|всего|[合小总][计計]|汇总|集計|[합소]계",
    GAP,
)
# "All" heads the margins of a pivot table in pandas.
MEANS = NAMED.format("mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|平均", GAP) + "|all"
STATISTICS = r"median|min(imum)?|max(imum)?|count|s\.?d\.?|st(an)?d.{0,16}|var(iance)?"
LAST_WORDS = ("total", "totals", "grand total", "subtotal", "sum", "mean", "average")
MARKED_COLUMNS, CHECKED_COLUMNS = 4, 8
FEWEST_MARKED_ADDENDS, FEWEST_ADDENDS = 3, 4

type Found = tuple[Array, str | None]  # the rows, and why they are suspected if that is not sure


def without_totals(contents: Contents, options: ReadOptions) -> Contents:
    """Drop the rows that both a word and their numbers show to be totals, and stop if only one does."""
    is_table = contents.matrix is None and contents.whole is None
    if options.totals or options.skip_footer == 0 or not is_table or len(contents) < 2:
        return contents
    rows, suspicion = _find(contents, options)
    if not len(rows):
        return contents
    more = f" and {len(rows) - 3:,} more" if len(rows) > 3 else ""
    places = ", ".join(map(contents.locate, rows[:3])) + more
    if suspicion and options.totals is None:
        raise ValueError(
            f"Totals may be among the data: {places}, {suspicion}. "
            "Pass --no-totals to leave out such rows, or --totals to map them"
        )
    return contents.without(rows, f"Left out as totals or means: {places}. --totals maps them")


def _find(contents: Contents, options: ReadOptions) -> Found:
    X, cells = _some_numbers(contents), _marking_cells(contents)
    if X.size and cells and (found := _named_sums(X, cells, contents.locate)):
        return found
    for rows in possible_sums(X) if X.size else ():
        check = check_sums(X, rows, np.zeros(len(rows), bool), EXACT, 1 / 2)
        if check.holds.all() and check.addends >= max(FEWEST_ADDENDS, len(rows)):
            return rows, "with the sums of other rows"
    for column in cells if options.skip_footer is None else ():
        word = normalized(last := column[-1].as_py())
        if word in LAST_WORDS and _marked([column], word).sum() == 1:
            return np.array([len(column) - 1]), f"marked {shown(last)}"
    return np.empty(0, int), None


def _named_sums(X: Array, cells: list[Column], locate: Callable[[int], str]) -> Found | None:
    sums, means = _marked(cells, SUMS), _marked(cells, MEANS)
    for marks in (sums | means, sums):  # "Average" may be a grade in a table that has totals too
        if not 0 < len(rows := np.flatnonzero(marks)) < len(X):
            continue
        beside = _statistics_beside(marks, cells)
        # A pivot table says "Total" whatever it shows.
        may_be_mean = means[rows] | (len(rows) > 2 and X.shape[1] > 1)
        check = check_sums(np.where(beside[:, None], np.nan, X), rows, may_be_mean, ROUNDED, 1 / 3)
        if check.addends < max(FEWEST_MARKED_ADDENDS, len(rows)):
            continue
        found = np.flatnonzero(marks | beside)
        if check.holds.all():
            at_an_end = found[0] == 0 or found[-1] == len(X) - 1
            return found, None if at_an_end else "named like totals, although other rows end the table"
        if check.holds.mean() > 0.5:
            return found, f"named like totals, although {locate(rows[check.holds.argmin()])} does not add up"
    return None


def _marked(cells: list[Column], pattern: str) -> Array:
    marks = [pc.match_substring_regex(column, f"(?i)^{GAP}*({pattern}){GAP}*$") for column in cells]
    return np.any([column.to_numpy(zero_copy_only=False) for column in marks], axis=0)


def _marking_cells(contents: Contents) -> list[Column]:
    """Return those of the first and last columns in which some cell is named like a total."""
    names = list(contents.columns)
    ends = [
        contents.columns[name]
        for name in dict.fromkeys([*names[:MARKED_COLUMNS], names[-1], *contents.index])
    ]
    texts = [
        as_text(column).fill_null("")
        for column in ends
        if not (is_numeric(column.type) or pa.types.is_nested(column.type))
    ]
    return [column for column in texts if _marked([column], f"{SUMS}|{MEANS}").any()]


def _statistics_beside(marks: Array, cells: list[Column]) -> Array:
    """Find rows such as "SD" in one block with a marked row. Elsewhere, Max is a name."""
    either = marks | _marked(cells, STATISTICS)
    blocks = np.cumsum(~either)
    return either & ~marks & np.isin(blocks, blocks[marks])


def _some_numbers(contents: Contents) -> Array:
    """Return a few of the measures, from all across the table, with NaN where a cell is no number."""
    free = [name for name in contents.columns if name not in contents.index]
    step = len(free) // CHECKED_COLUMNS + 1
    measures = (
        name
        for start in range(step)
        for name in free[start::step]
        if kind_of(contents.columns[name]) == "numbers" and not named_as_id(name, contents.columns[name])
    )
    names = list(itertools.islice(measures, CHECKED_COLUMNS))
    read = NumberParser(contents, names).read_leniently
    return np.array(in_threads(read, names), np.float64).T
