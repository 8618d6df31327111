"""Choose the columns that the map is made of, and put them side by side."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np

from umap_ext.files.contents import Contents
from umap_ext.files.identifiers import DOUBTFUL, judge_values, named_as_id
from umap_ext.files.levels import judge_levels
from umap_ext.files.names import Names, key
from umap_ext.files.numbers import Numbers, kind_of
from umap_ext.files.options import Reading, listed
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.threads import for_blocks

TILE = 64  # columns that are turned into rows together


class Features(NamedTuple):
    X: Any
    names: list[str]
    left_out: dict[str, str]  # the reason for each column that was not chosen


def in_threads(function: Any, items: Sequence[Any]) -> list[Any]:
    return for_blocks(lambda start, _: function(items[start]), len(items), 1)


def take_features(contents: Contents, names: list[str], options: Reading, allow_missing: bool) -> Features:
    """Use exactly these columns, in this order."""
    values = _read(contents, names, options, allow_missing)
    return Features(_side_by_side(list(values.values())), names, {})


def choose_features(
    contents: Contents, taken: Collection[str], wanted: list[str], options: Reading, allow_missing: bool
) -> Features:
    """Use the columns of numbers that are neither `taken` nor ids: all, or those that `wanted` matches."""
    names, patterns, insisted = Names(list(contents.columns)), list[str](), list[str]()
    for name in wanted:
        if name not in names and set(name) & set("*?["):
            patterns.append(key(name))
        elif (found := names.find(name, "--feature-columns")) in taken:
            raise ValueError(f"Column {found!r} is given both to --feature-columns and to another option")
        else:
            insisted.append(found)
    free = [name for name in contents.columns if name not in taken and name not in insisted]
    if wanted:
        matches = {
            pattern: {name for name in free if fnmatchcase(key(name), pattern)} for pattern in patterns
        }
        if unmatched := [pattern for pattern in patterns if not matches[pattern]]:
            raise ValueError(
                f"No column matches --feature-columns {unmatched[0]!r}. They are {listed(free, 20)}"
            )
        free = [name for name in free if any(name in found for found in matches.values())]
    left_out = _not_measures(contents, free, bool(wanted))
    chosen = {*insisted, *free} - left_out.keys()
    order = contents.columns if patterns or not wanted else dict.fromkeys(insisted)
    values = _read(contents, [name for name in order if name in chosen], options, allow_missing)
    left_out |= _ids_by_value(contents, values, insisted, bool(wanted))
    values = {name: column for name, column in values.items() if name not in left_out}
    if not values:
        reasons = listed([f"{name} ({reason})" for name, reason in left_out.items()]) or "none is left"
        raise ValueError(
            f"No column holds features: {reasons}. Pass --text-column to map texts, "
            "--feature-columns to insist, or --delimiter if the cells were split wrongly"
        )
    return Features(_side_by_side(list(values.values())), list(values), left_out)


def _ids_by_value(
    contents: Contents, values: dict[str, Array], insisted: list[str], asked_for: bool
) -> dict[str, str]:
    first = next((name for name in contents.columns if name not in contents.index), None)
    judged = {name: column for name, column in values.items() if name not in insisted}
    verdicts = {name: verdict for name in judged if (verdict := judge_values(judged[name], name == first))}
    levels = judge_levels(contents, {name: judged[name] for name in judged if name not in verdicts})
    verdicts |= levels
    if (doubtful := [name for name in verdicts if verdicts[name] == DOUBTFUL]) and not asked_for:
        cause = "holds a different whole number in every row"
        if doubtful[0] in levels:
            cause = "numbers groups, or the rows within each"
        raise ValueError(
            f"Column {doubtful[0]!r} {cause}, so it may be an id. Pass "
            f"--id-column {','.join(doubtful)!r} if it is, or --feature-columns '*' if it is a measure"
        )
    return {name: verdict for name, verdict in verdicts.items() if verdict != DOUBTFUL}


def _not_measures(contents: Contents, free: list[str], asked_for: bool) -> dict[str, str]:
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


def _read(contents: Contents, names: list[str], options: Reading, allow_missing: bool) -> dict[str, Array]:
    numbers = Numbers(contents, names, options.decimal, allow_missing)
    return dict(zip(names, in_threads(numbers.read, names), strict=True))


def _side_by_side(columns: list[Array]) -> Array:
    if any(column.ndim == 2 for column in columns):
        return columns[0] if len(columns) == 1 else np.column_stack(columns)
    X = np.empty((len(columns[0]), len(columns)), np.result_type(*{column.dtype for column in columns}))

    def fill(start: int) -> None:
        X[:, start : start + TILE] = np.stack(columns[start : start + TILE]).T

    in_threads(fill, range(0, len(columns), TILE))
    return X
