"""Choose the columns that the map is made of, and put them side by side."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from umap_ext.files.contents import Contents, Features, is_numeric
from umap_ext.files.errors import OptionNeeded
from umap_ext.files.identifiers import AMBIGUOUS, ambiguity_of_typed, classify_by_values, named_as_id
from umap_ext.files.levels import classify_levels
from umap_ext.files.names import ColumnNames, normalized
from umap_ext.files.numbers import NESTED_VECTORS, NumberParser, kind_of
from umap_ext.files.options import listed
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.threads import for_blocks


def in_threads[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return for_blocks(lambda start, _: function(items[start]), len(items), 1)


def take_features(contents: Contents, names: list[str]) -> Array:
    """Use exactly these columns, in this order."""
    return _column_stack(list(_read(contents, names).values()))


def choose_features(contents: Contents, taken: Collection[str], wanted: list[str]) -> Features:
    """Use the columns of numbers that are neither `taken` nor ids: all, or those that `wanted` matches."""
    names, patterns, explicit = ColumnNames(list(contents.columns)), list[str](), list[str]()
    for name in wanted:
        if name not in names and set(name) & set("*?["):
            patterns.append(normalized(name))
        elif (found := names.find(name, "the features")) in taken:
            raise ValueError(f"Column {found!r} is given both to --feature-columns and to another option")
        else:
            explicit.append(found)
    free = [name for name in contents.columns if name not in taken and name not in explicit]
    if wanted:
        matches = [{name for name in free if fnmatchcase(normalized(name), each)} for each in patterns]
        if set() in matches:
            raise ValueError(f"No column matches {patterns[matches.index(set())]!r} among {listed(free, 20)}")
        free = [name for name in free if any(name in found for found in matches)]
    size = contents.sample_size
    sample = replace(contents, columns={name: cells[:size] for name, cells in contents.columns.items()})
    left_out = _not_features(sample, free, bool(wanted))
    chosen = {*explicit, *free} - left_out.keys()
    order = contents.columns if patterns or not wanted else dict.fromkeys(explicit)
    values = _read(contents, [name for name in order if name in chosen])
    unnamed = {name: column[:size] for name, column in values.items() if name not in explicit}
    left_out |= _ids_by_value(sample, unnamed, bool(wanted))
    if not (values := {name: column for name, column in values.items() if name not in left_out}):
        reasons = listed([f"{name} ({reason})" for name, reason in left_out.items()]) or "none is left"
        raise OptionNeeded(
            f"No column holds features: {reasons}",
            "Pass --text-column to map texts, --feature-columns to name the features, "
            "or --delimiter if the cells were split wrongly",
        )
    return Features(_column_stack(list(values.values())), list(values), left_out)


def _ambiguous(names: list[str], cause: str) -> OptionNeeded:
    return OptionNeeded(
        f"Column {names[0]!r} {cause}, so it may or may not be an id",
        f"Pass --id-column {','.join(names)!r} if it is, or --feature-columns '*' if it is a measure",
    )


def _ids_by_value(contents: Contents, values: dict[str, Array], asked_for: bool) -> dict[str, str]:
    first = next((name for name in contents.columns if name not in contents.index), None)
    reasons = {name: found for name in values if (found := classify_by_values(values[name], name == first))}
    levels = classify_levels(contents, {name: values[name] for name in values if name not in reasons})
    reasons |= levels
    if (ambiguous := [name for name in reasons if reasons[name] == AMBIGUOUS]) and not asked_for:
        if ambiguous[0] in levels:
            raise _ambiguous(ambiguous, "numbers groups, or the rows within each")
        raise _ambiguous(ambiguous, "holds a different whole number in every row")
    return {name: reason for name, reason in reasons.items() if reason != AMBIGUOUS}


def _not_features(contents: Contents, free: list[str], asked_for: bool) -> dict[str, str]:
    """Give the reason for each column that its type or its name rules out."""
    reasons = {name: contents.index[name] for name in free if name in contents.index}
    kinds = {name: kind_of(contents.columns[name]) for name in free if name not in reasons}
    vectors, nested = (
        [name for name in kinds if kinds[name] == kind] for kind in ("vectors", NESTED_VECTORS)
    )
    if len(vectors) > 1 and not asked_for:
        raise OptionNeeded(
            f"Several columns hold vectors: {listed(vectors)}", "Choose with --feature-columns"
        )
    if nested and not (vectors or asked_for):
        raise OptionNeeded(
            f"Column {nested[0]!r} has vectors inside records or lists. To map it, save it as one flat list",
            f"To map the other columns, pass --id-column {','.join(nested)!r}",
        )
    ambiguous: dict[str, str] = {}
    for name, kind in kinds.items():
        column = contents.columns[name]
        # Below the sample, an empty column of numbers may be filled.
        if kind == "numbers" or (kind == "empty" and contents.sample_size and is_numeric(column.type)):
            reason = named_as_id(name, column)
            if vectors and not asked_for:
                reasons[name] = reason or "beside vectors"
            elif not contents.delimiter and (cause := ambiguity_of_typed(name, column, reason)):
                ambiguous[name] = cause
            elif reason:
                reasons[name] = reason
        elif kind != "vectors":
            reasons[name] = kind
    if ambiguous and not asked_for:
        raise _ambiguous(list(ambiguous), next(iter(ambiguous.values())))
    return {name: reasons[name] for name in free if name in reasons}


def _read(contents: Contents, names: list[str]) -> dict[str, Array]:
    contents.require_whole(names)
    return dict(zip(names, in_threads(NumberParser(contents, names).read, names), strict=True))


def _column_stack(columns: list[Array]) -> Array:
    if any(column.ndim == 2 for column in columns):
        return columns[0] if len(columns) == 1 else np.column_stack(columns)
    X = np.empty((len(columns[0]), len(columns)), np.result_type(*{column.dtype for column in columns}))

    def fill(start: int, stop: int) -> None:
        X[:, start:stop] = np.stack(columns[start:stop]).T

    for_blocks(fill, len(columns), 64)  # in tiles, as a single column would touch every cache line of X
    return X
