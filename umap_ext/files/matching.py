"""Take the features from a table or a matrix: those of a fitted model, if there is one."""

from dataclasses import replace

import numpy as np

from umap_ext.files.contents import Column, Contents, Features, Matrix
from umap_ext.files.features import choose_features, take_features
from umap_ext.files.identifiers import FIRST_VALUES, classify_by_values
from umap_ext.files.names import ColumnNames, repeated, unnamed
from umap_ext.files.options import ColumnOptions, listed
from umap_ext.files.schema import InputSchema


def table_features(
    contents: Contents, taken: list[str], wanted: list[str], fitted: InputSchema | None
) -> Features:
    present = list(contents.columns)
    if wanted or not (fitted and _has_columns_of(contents, fitted)):
        features = choose_features(contents, taken, wanted)
        if not (fitted and are_among(fitted, present := features.names)):
            return features
    names = _match(present, fitted.columns or [])
    return Features(take_features(contents, names), names, {})


def matrix_features(
    X: Matrix, names: list[str], columns: ColumnOptions, fitted: InputSchema | None
) -> Features:
    if columns.feature_columns and not names:
        raise ValueError("--feature-columns needs a table or a dense array")
    if columns.feature_columns:
        wanted = ColumnNames(names).find_all(columns.feature_columns, "--feature-columns")
    elif not (names and fitted and fitted.named and fitted.columns) or fitted.columns == names:
        return Features(X, names, {})
    else:
        wanted = names
    if fitted and (are_among(fitted, wanted) or not columns.feature_columns):
        wanted = _match(wanted, fitted.columns or [])
    places = {name: at for at, name in enumerate(names)}
    return Features(X[:, [places[name] for name in wanted]], wanted, {})


def needs_splitting(
    contents: Contents, columns: ColumnOptions, extra: dict[str, Column], fitted: InputSchema | None
) -> bool:
    """A plain array becomes a table if one of its columns is named, or if the first numbers the rows."""
    X = contents.matrix
    if not isinstance(X, np.ndarray) or contents.named or X.shape[1] < 2:
        return False
    own, others = (
        ColumnNames([unnamed(at) for at in range(X.shape[1])]),
        ColumnNames([*contents.columns, *extra]),
    )
    if columns.feature_columns or any(
        name in own and name not in others for name in own.split(columns.names())
    ):
        return True
    if fitted:
        return _has_columns_of(replace(contents, columns=dict.fromkeys(own.names)), fitted)
    return classify_by_values(np.array(X[:FIRST_VALUES, 0]), True) == "row number"


def are_among(fitted: InputSchema, present: list[str]) -> bool:
    return bool(fitted.named and fitted.columns) and all(
        map(ColumnNames(present).__contains__, fitted.columns or ())
    )


def _has_columns_of(contents: Contents, fitted: InputSchema) -> bool:
    """Say whether the names of the fitted features mean the same in this table."""
    if fitted.columns is None or contents.named != fitted.named:
        return False
    return fitted.named or fitted.table_width == len(contents.columns)


def _match(present: list[str], wanted: list[str]) -> list[str]:
    names = ColumnNames(present)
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
