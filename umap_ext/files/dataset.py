"""From a file and the user's options to features, or texts, and the columns that go with them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from umap_ext.files.contents import Column, Contents, as_text, is_vectors
from umap_ext.files.features import Features, choose_features, take_features
from umap_ext.files.identifiers import GLANCE, judge_values
from umap_ext.files.names import Names, repeated, unnamed
from umap_ext.files.numbers import kind_of
from umap_ext.files.options import Columns, Reading, listed
from umap_ext.files.reading import blaming, read_contents
from umap_ext.files.recipe import Recipe

ROLES = ("label_column", "color_column", "text_column")


@dataclass(frozen=True)
class Dataset:
    X: Any  # None until the texts are embedded
    texts: list[str] | None
    beside: Contents  # the columns that are carried to the output
    roles: dict[str, str]  # from an option in ROLES to its column
    ids: list[str]
    recipe: Recipe
    notes: list[str]

    def __len__(self) -> int:
        return len(self.texts) if self.texts is not None else self.X.shape[0]


def read_dataset(
    path: Path,
    reading: Reading,
    columns: Columns,
    fitted: Recipe | None = None,
    *,
    allow_missing: bool = False,
    as_dask: bool = False,
) -> Dataset:
    """Read rows to fit or, given the recipe of a `fitted` model, rows to place on its map."""
    expected = columns.names() + ((fitted.columns or []) if fitted and fitted.named else [])
    if fitted and path.suffix.lower() == ".h5ad":
        reading = replace(reading, array=reading.array or fitted.array)
    contents = read_contents(path, reading, expected, as_dask)
    extra = {} if columns.metadata is None else _metadata(columns.metadata, reading, expected)
    with blaming(path):
        contents = _as_table_if_needed(contents, columns, extra, fitted)
        names = Names([*contents.columns, *(name for name in extra if name not in contents.columns)])
        roles = {
            role: names.find(wanted, f"--{role.replace('_', '-')}")
            for role in ROLES
            if (wanted := getattr(columns, role)) is not None
        }
        if fitted and fitted.label_column and fitted.named and fitted.label_column in names:
            roles.setdefault("color_column", names.find(fitted.label_column, "the model"))
        ids = [names.find(name, "--id-column") for name in names.split(columns.id_column)]
        notes, width = list(contents.notes), len(contents.columns)
        if "text_column" in roles:
            features = Features(None, [], {})
        elif contents.matrix is not None:
            features = _from_matrix(contents, columns, fitted)
        elif fitted and not columns.feature_columns and _has_columns_of(contents, fitted):
            found = _match(list(contents.columns), fitted.columns or [])
            features = take_features(contents, found, reading, allow_missing)
        else:
            # A colour may be a feature too, if the user says so.
            wanted_names = names.split(columns.feature_columns)
            taken = [name for role, name in roles.items() if role != "color_column" or not wanted_names]
            features = choose_features(contents, [*taken, *ids], wanted_names, reading, allow_missing)
            if fitted and fitted.named and contents.named:
                features = _in_fitted_order(contents, features, fitted, reading, allow_missing)
        named, own = contents.named, set() if contents.matrix is not None else set(features.names)
        shown = {name: contents.columns[name] for name in own & set(roles.values())}
        if contents.whole is not None:
            if shown:
                raise ValueError("In a table that stays on disk, --color-column cannot be a feature too")
            contents = contents.whole(features.names)
            features = features._replace(X=contents.matrix)
        carried = _carried(contents, extra, own - shown.keys(), columns.metadata)
        texts = _texts(carried[roles["text_column"]], notes) if "text_column" in roles else None
    if fitted and texts is None and not (fitted.named and named):
        notes.append("The file or the model has no column names, so features are matched by their order")
    notes += _describe(features, carried, roles)
    recipe = Recipe(
        features.names or None,
        named,
        width,
        reading.array,
        roles.get("text_column"),
        label_column=roles.get("label_column"),
    )
    return Dataset(features.X, texts, replace(contents, columns=carried), roles, ids, recipe, notes)


def _metadata(path: Path, reading: Reading, expected: list[str]) -> dict[str, Column]:
    contents = read_contents(path, Reading(encoding=reading.encoding), expected)
    if contents.matrix is not None or contents.whole is not None:
        raise ValueError(f"--metadata {path} must be a table that fits in memory, such as a CSV file")
    return contents.columns


def _as_table_if_needed(
    contents: Contents, columns: Columns, extra: dict[str, Column], fitted: Recipe | None
) -> Contents:
    """Split a plain array into columns if the user names one of them, or if the first numbers the rows."""
    X = contents.matrix
    if not isinstance(X, np.ndarray) or contents.named or X.shape[1] < 2:
        return contents
    own, others = Names([unnamed(at) for at in range(X.shape[1])]), Names([*contents.columns, *extra])
    if not (
        any(name in own and name not in others for name in own.split(columns.names()))
        or columns.feature_columns
        or (fitted and fitted.columns and not fitted.named and fitted.table_width == X.shape[1])
        or (fitted is None and judge_values(np.array(X[:GLANCE, 0]), True) == "row number")
    ):
        return contents
    extra.update(contents.columns)
    split = {name: pa.array(values) for name, values in zip(own.names, X.T, strict=True)}
    return replace(contents, columns=split, matrix=None)


def _has_columns_of(contents: Contents, fitted: Recipe) -> bool:
    """Say whether the names of the fitted features mean the same in this table."""
    if fitted.columns is None or contents.named != fitted.named:
        return False
    return fitted.named or fitted.table_width == len(contents.columns)


def _match(present: list[str], wanted: list[str]) -> list[str]:
    names = Names(present)
    if absent := [name for name in wanted if name not in names]:
        raise ValueError(
            f"It lacks features that the model was fitted on: {listed(absent)}. It has {listed(present)}"
        )
    found = [names.find(name, "the model") for name in wanted]
    if twice := repeated(found):
        raise ValueError(
            f"The model has more than one feature like {listed(twice)}, so names cannot be matched"
        )
    return found


def _in_fitted_order(
    contents: Contents, features: Features, fitted: Recipe, reading: Reading, allow_missing: bool
) -> Features:
    return take_features(contents, _match(features.names, fitted.columns or []), reading, allow_missing)


def _from_matrix(contents: Contents, columns: Columns, fitted: Recipe | None) -> Features:
    X, names = contents.matrix, contents.matrix_names or []
    if columns.feature_columns and not names:
        raise ValueError("--feature-columns needs a table or a dense array")
    if columns.feature_columns:
        wanted = Names(names).split(columns.feature_columns)
        wanted = [Names(names).find(name, "--feature-columns") for name in wanted]
    elif names and fitted and fitted.named and fitted.columns != names:
        wanted = _match(names, fitted.columns or [])
    else:
        return Features(X, names, {})
    places = {name: at for at, name in enumerate(names)}
    return Features(X[:, [places[name] for name in wanted]], wanted, {})


def _carried(
    contents: Contents, extra: dict[str, Column], features: set[str], source: Path | None
) -> dict[str, Column]:
    carried = {
        name: column
        for name, column in contents.columns.items()
        if name not in features and not is_vectors(column) and kind_of(column) != "vectors"
    }
    for name, column in extra.items():
        if len(column) != len(contents):
            raise ValueError(f"It has {len(contents):,} rows, but --metadata {source} has {len(column):,}")
        if name in carried and as_text(carried[name]).to_pylist() != as_text(column).to_pylist():
            raise ValueError(
                f"Its column {name!r} differs from that of --metadata {source}: are the rows in order?"
            )
        carried[name] = column
    return carried


def _texts(column: Column, notes: list[str]) -> list[str]:
    texts = [text.strip() for text in as_text(column).fill_null("").to_pylist()]
    if (blank := texts.count("")) == len(texts):
        raise ValueError("Every text in --text-column is blank")
    if blank:
        notes.append(f"{blank:,} of the texts are blank, and will share one place on the map")
    return texts


def _describe(features: Features, carried: dict[str, Column], roles: dict[str, str]) -> list[str]:
    if features.X is None:
        lines = [f"Features: the texts in {roles['text_column']}"]
    else:
        kind = " (sparse)" if sparse.issparse(features.X) else ""
        lines = [f"Features: {features.X.shape[1]:,}{kind}, from {listed(features.names, 24) or 'the array'}"]
    reasons = {name: f"{name} ({reason})" for name, reason in features.left_out.items()}
    if others := [*reasons.values(), *(name for name in carried if name not in reasons)]:
        lines.append(f"Other columns: {listed(others, 24)}")
    return lines
