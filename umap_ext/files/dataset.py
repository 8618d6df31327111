"""From a file and the user's options to features, or texts, and the columns that go with them."""

import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from umap_ext.files.contents import Column, Contents, Features, Matrix, as_text
from umap_ext.files.errors import errors_naming
from umap_ext.files.features import choose_features, take_features
from umap_ext.files.metadata import are_reordered, read_metadata
from umap_ext.files.names import ColumnNames, unnamed
from umap_ext.files.numbers import kind_of
from umap_ext.files.options import ColumnOptions, ReadOptions, listed
from umap_ext.files.reading import read_contents
from umap_ext.files.schema import InputSchema
from umap_ext.files.totals import without_totals
from umap_ext.files.transposing import transposed


@dataclass(frozen=True)
class Dataset:
    X: Matrix  # it has no columns until the texts are embedded
    texts: list[str] | None
    carried: Contents  # the columns that are copied to the output
    roles: dict[str, str]  # from an option such as label_column to its column
    schema: InputSchema
    notes: list[str]

    def __len__(self) -> int:
        return self.X.shape[0]


def read_dataset(
    path: Path,
    reading: ReadOptions,
    columns: ColumnOptions,
    fitted: InputSchema | None = None,
    *,
    allow_missing: bool = False,
    as_dask: bool = False,
) -> Dataset:
    """Read rows to fit or, given the schema of a `fitted` model, rows to place on its map."""
    expected = columns.names() + ((fitted.columns or []) if fitted and fitted.named else [])
    if fitted and path.suffix.lower() == ".h5ad":
        reading = replace(reading, array=reading.array or fitted.array)
    # The names of a transposed file's columns are not those of the table that it gives.
    in_file = columns.names() + ((fitted and fitted.columns) or [])
    in_file = (columns.id_column or []) if reading.transpose else in_file
    contents, extra = read_contents(path, reading, in_file, as_dask, allow_missing), dict[str, Column]()
    if reading.transpose:
        with errors_naming(path):
            contents, columns = (
                transposed(contents, columns, reading.totals),
                replace(columns, id_column=None),
            )
    if columns.metadata is not None:
        extra = read_metadata(
            columns.metadata, reading.encoding, expected, contents.whole_count or len(contents)
        )
    with errors_naming(path):
        if _needs_splitting(contents, columns, extra, fitted):
            split = {unnamed(at): pa.array(values) for at, values in enumerate(np.asarray(contents.matrix).T)}
            contents, extra = replace(contents, columns=split, matrix=None), contents.columns | extra
        names = ColumnNames(list(contents.columns | extra))
        roles = _roles(names, columns, fitted)
        contents = without_totals(contents, reading.totals, roles.get("text_column"))
        ids = names.find_all(columns.id_column, "--id-column")
        if "text_column" in roles:
            contents.require_whole([roles["text_column"]])
            features = Features(np.empty((len(contents), 0)), [], {})
        elif contents.matrix is not None:
            features = _matrix_features(contents.matrix, contents.matrix_names or [], columns, fitted)
        else:
            # A colour may be a feature too, if the user says so.
            wanted = names.split(columns.feature_columns)
            taken = ids + [name for role, name in roles.items() if role != "color_column" or not wanted]
            features = _table_features(contents, taken, wanted, fitted)
        notes, width = list(contents.notes), len(contents.columns)
        schema = InputSchema(
            features.names or None,
            contents.named,
            width,
            reading.array if path.suffix.lower() == ".h5ad" else None,
        )
        used = set(features.names if contents.matrix is None else ()) - set(roles.values())
        if contents.whole is not None:
            contents = contents.whole(features, [name for name in contents.columns if name not in used])
            features = features._replace(
                X=np.empty((len(contents), 0)) if contents.matrix is None else contents.matrix
            )
        carried = replace(contents, columns=_carried(contents, extra, used, columns.metadata))
        texts = _texts(carried.columns[roles["text_column"]], notes) if "text_column" in roles else None
    if fitted and texts is None and not (schema.named and fitted.is_among(features.names)):
        notes.append(
            "The file and the model do not share column names, so features are matched by their order"
        )
    notes += _describe(features, carried.columns, roles)
    schema = replace(schema, unlabelled=columns.unlabelled)
    schema = replace(schema, text_column=roles.get("text_column"), label_column=roles.get("label_column"))
    return Dataset(features.X, texts, carried, roles, schema, notes)


def _table_features(
    contents: Contents, taken: list[str], wanted: list[str], fitted: InputSchema | None
) -> Features:
    present = list(contents.columns)
    if wanted or not (fitted and fitted.applies(contents.named, len(present))):
        features = choose_features(contents, taken, wanted)
        if not (fitted and fitted.is_among(present := features.names)):
            return features
    return Features(take_features(contents, names := fitted.match(present)), names, {})


def _matrix_features(
    X: Matrix, names: list[str], columns: ColumnOptions, fitted: InputSchema | None
) -> Features:
    if columns.feature_columns and not names:
        raise ValueError("--feature-columns needs a table or a dense array")
    wanted = ColumnNames(names).find_all(columns.feature_columns, "--feature-columns") or names
    if names and fitted and fitted.named and fitted.columns not in (None, wanted):
        wanted = fitted.match(wanted) if wanted is names or fitted.is_among(wanted) else wanted
    places = {name: at for at, name in enumerate(names)}
    return Features(X if wanted is names else X[:, [places[name] for name in wanted]], wanted, {})


def _needs_splitting(
    contents: Contents, columns: ColumnOptions, extra: dict[str, Column], fitted: InputSchema | None
) -> bool:
    """A plain array becomes a table if an option or the model names one of its columns."""
    if not isinstance(X := contents.matrix, np.ndarray) or contents.named:
        return False
    own = ColumnNames([unnamed(at) for at in range(X.shape[1])])
    others = ColumnNames([*contents.columns, *extra])
    mentioned = any(name in own and name not in others for name in own.split(columns.names()))
    return mentioned or bool(columns.feature_columns or (fitted and fitted.applies(False, X.shape[1])))


def _roles(names: ColumnNames, columns: ColumnOptions, fitted: InputSchema | None) -> dict[str, str]:
    roles = "label_column", "color_column", "text_column"
    given = {role: name for role in roles if (name := getattr(columns, role)) is not None}
    if fitted and fitted.named and fitted.label_column in names.names and "label_column" not in given:
        given.setdefault("color_column", fitted.label_column)
    return {role: names.find(name, f"--{role.replace('_', '-')}") for role, name in given.items()}


def _carried(
    contents: Contents, extra: dict[str, Column], features: set[str], source: Path | None
) -> dict[str, Column]:
    carried = {
        name: column
        for name, column in contents.columns.items()
        if name not in features and kind_of(column) != "vectors"
    }
    ids = [column for column in list(carried.values())[:1] if kind_of(column) == "text"]
    if any(are_reordered(own, other) for own in ids for other in extra.values()):
        raise ValueError(f"--metadata {source} names the same rows in another order. Sort it as this file is")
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
    texts = [unicodedata.normalize("NFC", text.strip()) for text in as_text(column).fill_null("").to_pylist()]
    if (blank := texts.count("")) == len(texts):
        raise ValueError("Every text in --text-column is blank")
    if blank:
        notes.append(f"{blank:,} of the texts are blank, and will share one place on the map")
    return texts


def _describe(features: Features, carried: dict[str, Column], roles: dict[str, str]) -> list[str]:
    if "text_column" in roles:
        lines = [f"Features: the texts in {roles['text_column']}"]
    else:
        kind = " (sparse)" if sparse.issparse(features.X) else ""
        lines = [f"Features: {features.X.shape[1]:,}{kind}, from {listed(features.names, 24) or 'the array'}"]
    reasons = {name: f"{name} ({reason})" for name, reason in features.left_out.items()}
    if others := [*reasons.values(), *(name for name in carried if name not in reasons)]:
        lines.append(f"Other columns: {listed(others, 24)}")
    return lines
