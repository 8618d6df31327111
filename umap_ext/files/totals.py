"""Leave out the rows of a table that hold totals, subtotals or means."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from umap_ext.files.cells import shown
from umap_ext.files.contents import Column, Contents, as_text, is_numeric
from umap_ext.files.identifiers import named_as_id
from umap_ext.files.names import key
from umap_ext.files.numbers import Numbers, kind_of
from umap_ext.files.options import Reading, listed
from umap_ext.files.sums import EXACT, ROUNDED, check_sums, possible_sums
from umap_ext.runtime.arrays import Array

SUMS = (
    r"(sub|sous)?[- ]?tota(l|ls|le|les|al|ux)|sum|summe|somme|suma|soma|\w*(summe|ergebnis)|(ins)?gesamt"
    "|итого?|всего|[合小总][计計]|汇总|集計|[합소]계"
)
MEANS = "mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|平均"
STATISTICS = r"median|min(imum)?|max(imum)?|count|s\.?d\.?|st(an)?d.{0,16}|var(iance)?"
GAP = "[[:punct:] ]"
LAST_WORDS = ("total", "totals", "grand total", "subtotal", "sum", "mean", "average")
MARKED_COLUMNS, CHECKED_COLUMNS = 4, 8
FEWEST_MARKED_ADDENDS, FEWEST_ADDENDS = 3, 4


def without_totals(contents: Contents, options: Reading) -> Contents:
    """Drop the rows that both a word and their numbers show to be totals, and stop if only one does."""
    if (
        options.totals
        or options.skip_footer == 0
        or contents.matrix is not None
        or contents.whole is not None
    ):
        return contents
    rows, doubt = _find(contents, options) if len(contents) > 1 else ([], None)
    if not len(rows):
        return contents
    places = listed([contents.locate(row) for row in rows[:3]]) + f" and {len(rows) - 3:,} more" * (
        len(rows) > 3
    )
    if doubt and options.totals is None:
        raise ValueError(
            f"Totals may be among the data: {places}, {doubt}. "
            "Pass --no-totals to leave out such rows, or --totals to map them"
        )
    return contents.without(rows, f"Left out as totals or means: {places}. --totals maps them")


def _find(contents: Contents, options: Reading) -> tuple[Array, str | None]:
    """Return the rows, and why they are suspected if that is not sure."""
    X, cells = _some_numbers(contents, options), _marking_cells(contents)
    sums, means = (_marked(cells, _with_a_name(words), len(contents)) for words in (SUMS, MEANS))
    means |= _marked(cells, "all", len(contents))  # the margins of a pivot table in pandas
    # "Average" may be a grade in a table that has totals too.
    for marks in [sums | means, sums][: 1 + bool(means.any())] if X.size else ():
        if not 0 < len(rows := np.flatnonzero(marks)) < len(contents):
            continue
        beside = _statistics_beside(marks, cells)
        may_be_mean = means[rows] | (
            len(rows) > 2 and X.shape[1] > 1
        )  # a pivot table says "Total" whatever it shows
        check = check_sums(np.where(beside[:, None], np.nan, X), rows, may_be_mean, ROUNDED, 1 / 3)
        if check.addends < max(FEWEST_MARKED_ADDENDS, len(rows)):
            continue
        found = np.flatnonzero(marks | beside)
        if check.holds.all():
            at_an_end = found[0] == 0 or found[-1] == len(contents) - 1
            return found, None if at_an_end else "named like totals, although other rows end the table"
        if check.holds.mean() > 0.5:
            odd = contents.locate(rows[check.holds.argmin()])
            return found, f"named like totals, although {odd} does not add up"
    for rows in possible_sums(X) if X.size else ():
        check = check_sums(X, rows, np.zeros(len(rows), bool), EXACT, 1 / 2)
        if check.holds.all() and check.addends >= max(FEWEST_ADDENDS, len(rows)):
            return rows, "with the sums of other rows"
    for column in cells if options.skip_footer is None else ():
        if (word := key(column[-1].as_py() or "")) in LAST_WORDS and _marked(
            [column], word, len(column)
        ).sum() == 1:
            return np.array([len(column) - 1]), f"marked {shown(column[-1].as_py())}"
    return np.empty(0, int), None


def _with_a_name(words: str) -> str:
    """Match "Total", "East total" and "Total for East"."""
    return rf"({words})({GAP}.{{0,30}})?|.{{0,30}}{GAP}({words})"


def _marked(cells: list[Column], pattern: str, count: int) -> Array:
    marks = np.zeros(count, bool)
    for column in cells:
        marks |= pc.match_substring_regex(column, rf"(?i)^{GAP}*({pattern}){GAP}*$").to_numpy(
            zero_copy_only=False
        )
    return marks


def _marking_cells(contents: Contents) -> list[Column]:
    names = list(contents.columns)
    ends = map(
        contents.columns.__getitem__, dict.fromkeys([*names[:MARKED_COLUMNS], names[-1], *contents.index])
    )
    return [
        as_text(column).fill_null("")
        for column in ends
        if not (is_numeric(column.type) or pa.types.is_nested(column.type))
    ]


def _statistics_beside(marks: Array, cells: list[Column]) -> Array:
    """Find rows such as "SD" in one block with a marked row. Elsewhere, Max is a name."""
    either = marks | _marked(cells, STATISTICS, len(marks))
    blocks = np.cumsum(~either)
    return either & ~marks & np.isin(blocks, blocks[marks])


def _some_numbers(contents: Contents, options: Reading) -> Array:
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
    return np.array(list(map(Numbers(contents, names, options.decimal).read_leniently, names)), np.float64).T
