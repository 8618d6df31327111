"""Stop at rows that may hold totals or means, unless the user has said what to do with them."""

import numpy as np
import pyarrow.compute as pc

from umap_ext.files.contents import Contents, as_text, is_numeric
from umap_ext.files.errors import shown
from umap_ext.files.numbers import is_number_like, kind_of
from umap_ext.files.options import listed

_SUM = r"(sub|sous)?[- ]?tota(l|ls|le|les|ux)|sum|\w*(summe|ergebnis)|somme|(ins)?gesamt|итого|[合小总][计計]"
SUMS = rf"^\W*(({_SUM})([ :(].{{0,30}})?|.{{0,30}} ({_SUM}))\W*$"  # "Total", "Total for East", "East total"
MEANS = r"^\W*(mean|average|avg|median|all|mittelwert|durchschnitt|moyenne|promedio|平均)\W*$"


def without_totals(contents: Contents, keep: bool | None, text_column: str | None) -> Contents:
    """Only names count, and no arithmetic. Vectors are never totals, though a word may be "total"."""
    if keep or contents.matrix is not None or contents.whole is not None or len(contents) < 3:
        return contents
    found: dict[int, str] = {}
    for at, (name, column) in enumerate(contents.columns.items()):
        if is_numeric(column.type) or (at and is_number_like(str(column[-1].as_py()))):
            continue
        if kind_of(column) == "vectors":
            return contents
        cells = as_text(column).fill_null("")
        sums, means = (
            np.flatnonzero(pc.match_substring_regex(cells, words, ignore_case=True))
            for words in (SUMS, MEANS)
        )
        # An "average" that recurs is a rating. A total may also be the one last row without a name.
        blank = np.flatnonzero(pc.equal(cells, "")) if at == 0 else means[:0]
        rows = [*sums, *(means if len(means) == 1 else ()), *(blank if [*blank] == [len(cells) - 1] else ())]
        found |= {row: cells[row].as_py() for row in rows if name != text_column or row == len(cells) - 1}
    if not (rows := sorted(found)):
        return contents
    names = listed([shown(found[row]) if found[row] else "one without a name" for row in rows])
    if keep is None:
        raise ValueError(
            f"From {contents.locate(rows[0])}, it has rows that may be totals: {names}. "
            "Pass --no-totals to leave them out, or --totals to map them"
        )
    return contents.without(np.array(rows), f"Left out {len(rows):,} of the rows as totals: {names}")
