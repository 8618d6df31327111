"""Choose the columns that the map is made of, and put them side by side."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np

from umap_ext.files.contents import Contents
from umap_ext.files.identifiers import AMBIGUOUS, classify_by_values, named_as_id
from umap_ext.files.levels import classify_levels
from umap_ext.files.names import ColumnNames, normalized
from umap_ext.files.numbers import NumberParser, kind_of
from umap_ext.files.options import ReadOptions, listed
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.threads import for_blocks

TILE = 64  # columns that are turned into rows together


class Features(NamedTuple):
    X: Any
    names: list[str]
    left_out: dict[str, str]  # the reason for each column that was not chosen


def in_threads(function: Any, items: Sequence[Any]) -> list[Any]:
    return for_blocks(lambda start, _: function(items[start]), len(items), 1)


def take_features(
    contents: Contents, names: list[str], options: ReadOptions, allow_missing: bool
) -> Features:
    """Use exactly these columns, in this order."""
    values = _read(contents, names, options, allow_missing)
    return Features(_column_stack(list(values.values())), names, {})


def choose_features(
    contents: Contents, taken: Collection[str], wanted: list[str], options: ReadOptions, allow_missing: bool
) -> Features:
    """Use the columns of numbers that are neither `taken` nor ids: all, or those that `wanted` matches."""
    names, patterns, explicit = ColumnNames(list(contents.columns)), list[str](), list[str]()
    for name in wanted:
        if name not in names and set(name) & set("*?["):
            patterns.append(normalized(name))
        elif (found := names.find(name, "--feature-columns")) in taken:
            raise ValueError(f"Column {found!r} is given both to --feature-columns and to another option")
        else:
            explicit.append(found)
    free = [name for name in contents.columns if name not in taken and name not in explicit]
    if wanted:
        matches = {
            pattern: {name for name in free if fnmatchcase(normalized(name), pattern)} for pattern in patterns
        }
        if unmatched := [pattern for pattern in patterns if not matches[pattern]]:
            raise ValueError(
                f"No column matches --feature-columns {unmatched[0]!r}. They are {listed(free, 20)}"
            )
        free = [name for name in free if any(name in found for found in matches.values())]
    left_out = _not_features(contents, free, bool(wanted))
    chosen = {*explicit, *free} - left_out.keys()
    order = contents.columns if patterns or not wanted else dict.fromkeys(explicit)
    values = _read(contents, [name for name in order if name in chosen], options, allow_missing)
    left_out |= _ids_by_value(contents, values, explicit, bool(wanted))
    values = {name: column for name, column in values.items() if name not in left_out}
    if not values:
        reasons = listed([f"{name} ({reason})" for name, reason in left_out.items()]) or "none is left"
        raise ValueError(
            f"No column holds features: {reasons}. Pass --text-column to map texts, "
            "--feature-columns to name the features, or --delimiter if the cells were split wrongly"
        )
    return Features(_column_stack(list(values.values())), list(values), left_out)


def _ids_by_value(
    contents: Contents, values: dict[str, Array], explicit: list[str], asked_for: bool
) -> dict[str, str]:
    first = next((name for name in contents.columns if name not in contents.index), None)
    candidates = {name: column for name, column in values.items() if name not in explicit}
    reasons = {
        name: reason for name in candidates if (reason := classify_by_values(candidates[name], name == first))
    }
    levels = classify_levels(contents, {name: candidates[name] for name in candidates if name not in reasons})
    reasons |= levels
    if (ambiguous := [name for name in reasons if reasons[name] == AMBIGUOUS]) and not asked_for:
        cause = "holds a different whole number in every row"
        if ambiguous[0] in levels:
            cause = "numbers groups, or the rows within each"
        raise ValueError(
            f"Column {ambiguous[0]!r} {cause}, so it may be an id. Pass "
            f"--id-column {','.join(ambiguous)!r} if it is, or --feature-columns '*' if it is a measure"
        )
    return {name: reason for name, reason in reasons.items() if reason != AMBIGUOUS}


def _not_features(contents: Contents, free: list[str], asked_for: bool) -> dict[str, str]:
    kinds = {name: kind_of(contents.columns[name]) for name in free}
    vectors = [name for name in free if kinds[name] == "vectors"]
    if len(vectors) > 1 and not asked_for:
        raise ValueError(f"Several columns hold vectors: {listed(vectors)}. Choose with --feature-columns")
    reasons: dict[str, str | None] = {}
    for name, kind in kinds.items():
        if name in contents.index:
            reasons[name] = contents.index[name]
        elif kind == "numbers":
            beside = "beside vectors" if vectors and not asked_for else None
            reasons[name] = named_as_id(name, contents.columns[name]) or beside
        elif kind != "vectors":
            reasons[name] = kind
    return {name: reason for name, reason in reasons.items() if reason}


def _read(
    contents: Contents, names: list[str], options: ReadOptions, allow_missing: bool
) -> dict[str, Array]:
    numbers = NumberParser(contents, names, options.decimal, allow_missing)
    return dict(zip(names, in_threads(numbers.read, names), strict=True))


def _column_stack(columns: list[Array]) -> Array:
    if any(column.ndim == 2 for column in columns):
        return columns[0] if len(columns) == 1 else np.column_stack(columns)
    X = np.empty((len(columns[0]), len(columns)), np.result_type(*{column.dtype for column in columns}))

    def fill(start: int) -> None:
        X[:, start : start + TILE] = np.stack(columns[start : start + TILE]).T

    in_threads(fill, range(0, len(columns), TILE))
    return X
