"""From a column to the labels, or the quantities, of its rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from umap_ext.files.contents import Contents, as_text
from umap_ext.files.names import normalized
from umap_ext.files.numbers import NumberParser, is_missing, kind_of
from umap_ext.files.options import listed
from umap_ext.runtime.arrays import Array

WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})(\.0*|,00?)?")
SCIENTIFIC = re.compile(r"-?\d(\.\d+)?e\+0\d", re.IGNORECASE)
NO_NUMBER = frozenset({"na", "nan", "null", "<na>", "#n/a", "\\n"})  # as R, numpy and databases write a gap
MINUS_ONE = "\u22121"  # as a class: the library takes "-1" for unlabelled


class Labels(NamedTuple):
    values: Array  # objects, with None where a row has no label
    summary: str


def _plain(text: str) -> str:
    """Spell a whole number in one way. pandas writes 3.0 once one is missing, and numpy 3.000000e+00."""
    match = WHOLE.fullmatch(str(float(text)) if SCIENTIFIC.fullmatch(text) else text)
    return match[1] if match else text


def _similar(counts: Counter[str]) -> dict[str, str]:
    """Map "Cat" and "cat." to the commonest such spelling. The signs of CD4+ and CD4- are no punctuation."""
    usual: dict[str, str] = {}
    found = {}
    for text, _ in counts.most_common():
        bare = re.sub(r"""[\s_.,;:!?'"()/\u2019]|(?<=\w)-(?=\w)""", "", normalized(text))
        if bare and not bare.lstrip("+-").isdecimal() and (first := usual.setdefault(bare, text)) != text:
            found[text] = first
    return found


def holds_quantities(contents: Contents, name: str) -> bool:
    """Say whether a column has too many different numbers, with fractions, for them to be classes."""
    column = contents.columns[name]
    if kind_of(column) != "numbers":
        return False
    cells = [_plain(cell.strip()) for cell in pc.unique(as_text(column)).to_pylist() if not is_missing(cell)]
    fractions = any(re.search(r"[.,]\d*[1-9]", cell) for cell in cells)
    return fractions and len(cells) > min(50, len(column) // 2)


def read_quantities(contents: Contents, name: str) -> Array:
    return NumberParser(replace(contents, allow_missing=True), [name]).read(name).astype(np.float64)


def read_labels(
    contents: Contents,
    name: str,
    unlabelled: str | None,
    similar: str | None = None,
    fitted: Sequence[object] = (),
) -> Labels:
    """`fitted` are the classes of a model that these rows will join."""
    earlier = {_plain(str(label)).replace(MINUS_ONE, "-1"): label for label in fitted}
    column = contents.columns[name]
    cells = pc.utf8_trim_whitespace(as_text(column).fill_null(""))
    distinct = pc.unique(cells)
    typed, codes = distinct.to_pylist(), pc.index_in(cells, distinct).to_numpy()
    typed, sizes = [unicodedata.normalize("NFC", text) for text in typed], np.bincount(codes).tolist()
    counts = Counter(dict(zip(typed, sizes, strict=True)) | dict.fromkeys(earlier, len(column) + 1))
    merged = {
        rare: usual for rare, usual in _similar(counts).items() if rare not in earlier and similar != "keep"
    }
    pairs = listed([f"{rare!r} and {usual!r}" for rare, usual in merged.items()], 5)
    if merged and similar is None:
        raise ValueError(
            f"Column {name!r} has labels that differ only in case or punctuation: {pairs}. Pass "
            "--similar-labels keep if they are different classes, or --similar-labels merge if they are one"
        )
    typed = [merged.get(text, text) for text in typed]
    unknown = {"", "nan"} if column.type in ("float", "double") else {""}
    plain = list(map(_plain, typed))
    gaps = {text for text in plain if text.lower() in NO_NUMBER}
    if unlabelled is None and all(map(WHOLE.fullmatch, {*plain, *earlier} - gaps - unknown)):
        unknown |= gaps  # among words, NA could be Namibia
    if unlabelled is not None:
        unknown.add(unlabelled.strip())
    elif "-1" not in earlier and {*plain, *earlier} - unknown != {"-1", "1"}:
        unknown.add("-1")
    names = [None if {text, bare} & unknown else bare for text, bare in zip(typed, plain, strict=True)]
    classes = {name for name in names if name is not None}
    numbered = all(map(WHOLE.fullmatch, classes)) and "-1" not in classes
    meanings: dict[str | None, object] = {text: int(text) if numbered else text for text in classes}
    meanings |= {None: None, "-1": MINUS_ONE} | earlier
    values = np.array([meanings[name] for name in names], object)[codes]
    known = sum(value is not None for value in values)
    summary = f"{name}, with {len(classes):,} classes on {known:,} of {len(values):,} rows"
    summary += f". Merged {pairs}" if merged else ""
    if unlabelled is None and "-1" in plain and "-1" not in classes:
        summary += ". -1 means unlabelled; pass --unlabelled '' if it is a class"
    elif markers := sorted(filter(is_missing, classes)):
        summary += f". {markers[0]!r} is a class; pass --unlabelled {markers[0]!r} if it means unlabelled"
    return Labels(values, summary)
