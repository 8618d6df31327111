"""Choose the columns that the map is made of, and put them side by side."""

import re
from collections.abc import Collection

import numpy as np

from umap_ext.files.contents import SAVED_INDEX, Column, Contents, Features, is_numeric, is_text
from umap_ext.files.errors import OptionNeeded
from umap_ext.files.names import ColumnNames, normalized
from umap_ext.files.numbers import NumberParser, kind_of, sample
from umap_ext.files.options import listed
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.threads import for_blocks

INDEX_NAME = re.compile(r"unnamed: ?0(\.\d+)?|__index_level_\d+__|\.\.\.1")  # as pandas and R name one
# These match a name's words, so PassengerId is "passenger id", and the gene ID1 is "id 1".
ID_OR_LABEL = re.compile(r"(.* )?id|labels?|class|target")
CODE_NAME = re.compile(r"id \D.*|index|level 0|cluster|category|batch|subject|patient|zip( ?code)?")
DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp)|date .*|(created|updated) at")
FEWEST_DISTINCT = 20  # fewer measurements are often all different
ALL_DIFFERENT = "holds a different integer in every row"
MOST_IDS = 8  # more such columns are large counts, as of genes in a few dozen samples


def take_features(contents: Contents, names: list[str]) -> Array:
    """Use exactly these columns, in this order."""
    return _column_stack(list(_read(contents, names).values()))


def choose_features(contents: Contents, taken: Collection[str], wanted: list[str]) -> Features:
    """Use the vectors or else the numbers that are not `taken`: all, or those that `wanted` matches."""
    names, size = ColumnNames(list(contents.columns)), contents.sample_size
    patterns = list(filter(names.is_pattern, wanted))
    named = dict.fromkeys(names.find(name, "the features") for name in wanted if name not in patterns)
    if both := [name for name in taken if name in named]:
        raise ValueError(f"Column {both[0]!r} is given both to --feature-columns and to another option")
    others = [name for name in contents.columns if name not in taken and name not in named]
    matched = (
        {name for each in patterns for name in ColumnNames(others).matching(each)} if wanted else {*others}
    )
    free = {name: contents.columns[name][:size] for name in others if name in matched}
    kinds = {name: contents.index.get(name) or _kind(name, cells, bool(size)) for name, cells in free.items()}
    if not wanted and _has_vectors(kinds):
        kinds = {name: "beside vectors" if kind == "numbers" else kind for name, kind in kinds.items()}
    left_out = {name: kind for name, kind in kinds.items() if kind not in ("numbers", "vectors")}
    chosen = (named.keys() | free.keys()) - left_out.keys()
    order = contents.columns if patterns or not wanted else named
    values = _read(contents, [name for name in order if name in chosen])
    first = next((name for name in contents.columns if kinds.get(name) != SAVED_INDEX), "")
    if first in free and first in values and len(values) > 1 and _numbers_rows(values[first][:size]):
        left_out[first] = "row number"
        del values[first]
    if not values:
        reasons = listed([f"{name} ({reason})" for name, reason in left_out.items()]) or "none is left"
        raise OptionNeeded(
            f"No column holds features: {reasons}",
            "Pass --text-column to map texts, --feature-columns to name the features, "
            "or --delimiter if the cells were split wrongly",
        )
    if not wanted:
        typed = not contents.delimiter
        _stop_at({name: _doubt(name, free[name], values[name][:size], typed) for name in values}, first)
    return Features(_column_stack(list(values.values())), list(values), left_out)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name)).lower()


def _kind(name: str, column: Column, is_sample: bool) -> str:
    if INDEX_NAME.fullmatch(normalized(name)):
        return SAVED_INDEX
    # Below the sample, an empty column of numbers may be filled.
    kind = "numbers" if is_sample and is_numeric(column.type) else kind_of(column)
    if kind != "numbers" or not ID_OR_LABEL.fullmatch(_words(name)):
        return kind
    if any(re.search(r"[.,]\d*[1-9]\d*$", str(cell).strip()) for cell in sample(column).to_pylist()):
        return kind
    return "id" if _words(name).endswith("id") else "see --label-column"


def _has_vectors(kinds: dict[str, str]) -> bool:
    if len(vectors := [name for name in kinds if kinds[name] == "vectors"]) > 1:
        raise OptionNeeded(
            f"Several columns hold vectors: {listed(vectors)}", "Choose with --feature-columns"
        )
    if not vectors and (nested := [name for name in kinds if kinds[name] == "nested vectors"]):
        raise OptionNeeded(
            f"Column {nested[0]!r} has vectors inside records or lists. To map it, save it as one flat list",
            f"To map the other columns, pass --id-column {','.join(nested)!r}",
        )
    return bool(vectors)


def _numbers_rows(values: Array) -> bool:
    starts = values.ndim == 1 and len(values) > 3 and values[0] in (0, 1)
    return starts and np.array_equal(values, np.arange(len(values)) + values[0])


def _doubt(name: str, cells: Column, values: Array, typed: bool) -> str | None:
    """Say why a column of numbers may be no measurement."""
    if values.ndim > 1:
        return None
    if typed and is_text(cells.type):
        return "holds numbers that were saved as text"
    if DATE_NAME.fullmatch(words := _words(name)):
        return "is named like a date"
    first = values[:256].astype(np.float64)
    if values.dtype.kind == "f" and np.any(first % 1 > 0):
        return None
    if CODE_NAME.fullmatch(words) or ID_OR_LABEL.fullmatch(words):
        return "holds integers, and is named like a code"
    if is_text(cells.type) and re.search(r"\n *0\d", "\n".join(["", *cells[:32].to_pylist()])):
        return "has leading zeros"
    if len(first) > 5 and np.count_nonzero(first[1:] == first[:-1] + 1) > 0.6 * (len(first) - 1):
        return "counts up by one"
    if len(set(first.tolist())) == len(first) >= FEWEST_DISTINCT and len(np.unique(values)) == len(values):
        return ALL_DIFFERENT
    return None


def _stop_at(doubts: dict[str, str | None], first: str) -> None:
    if list(doubts.values()).count(ALL_DIFFERENT) > MOST_IDS:
        doubts = {name: doubt for name, doubt in doubts.items() if doubt != ALL_DIFFERENT or name == first}
    if names := [name for name in doubts if doubts[name]]:
        also = f". So may {listed(names[1:])}" if names[1:] else ""
        raise OptionNeeded(
            f"Column {names[0]!r} {doubts[names[0]]}, so it may be no measurement{also}",
            f"Pass --id-column {','.join(names[:8])!r} to keep it out of the map, "
            "or --feature-columns '*' to map it",
        )


def _read(contents: Contents, names: list[str]) -> dict[str, Array]:
    contents.require_whole(names)
    read = NumberParser(contents, names).read
    return dict(zip(names, for_blocks(lambda at, _: read(names[at]), len(names), 1), strict=True))


def _column_stack(columns: list[Array]) -> Array:
    if any(column.ndim == 2 for column in columns):
        return columns[0] if len(columns) == 1 else np.column_stack(columns)
    X = np.empty((len(columns[0]), len(columns)), np.result_type(*{column.dtype for column in columns}))

    def fill(start: int, stop: int) -> None:
        for rows in (slice(at, at + 8192) for at in range(0, len(X), 8192)):
            X[rows, start:stop] = np.array([column[rows] for column in columns[start:stop]]).T

    for_blocks(fill, len(columns), 64)  # in tiles, as a single column would touch every cache line of X
    return X
