"""Swap rows and columns, for tables with a gene in each row and a cell or a sample in each column."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from umap_ext.files.contents import Contents, Matrix, as_text
from umap_ext.files.features import choose_features
from umap_ext.files.names import ColumnNames, normalized
from umap_ext.files.options import ColumnOptions, listed
from umap_ext.files.totals import without_totals


def transposed(contents: Contents, options: ColumnOptions, totals: bool | None) -> Contents:
    """The first column that holds no measurements names the features. Its other such columns are left out."""
    if contents.whole or not (
        contents.matrix is None or isinstance(contents.matrix, np.ndarray | sparse.csr_matrix)
    ):
        raise ValueError("--transpose needs rows that are read into memory")
    X: Matrix
    samples, others = contents.matrix_names, list(contents.columns)
    if contents.matrix is not None:
        X = contents.matrix
    else:
        contents = without_totals(contents, totals, None)
        ids = ColumnNames(others).find_all(options.id_column, "--id-column")
        if loci := [
            name for name in others if normalized(name) in ("start", "end", "length") and name not in ids
        ]:
            raise ValueError(
                f"{listed(loci)} may describe the genes. Leave out such columns with --id-column"
            )
        X, samples, _ = choose_features(contents, ids, ["*"] if options.feature_columns else [])
        others = sorted(set(others) - set(samples), key=others.index)
        if len(samples) != X.shape[1]:
            raise ValueError("--transpose needs columns of numbers, not one of vectors")
        margins = Contents({"name": pa.array(samples)}, locate=lambda at: f"column {at + 1:,} of the numbers")
        if (kept := without_totals(margins, totals, None)) is not margins:
            X = np.asarray(X)[:, np.isin(samples, names := kept.columns["name"].to_pylist())]
            samples, contents = names, replace(contents, notes=contents.notes + kept.notes)
    genes = as_text(contents.columns[others[0]]).fill_null("").to_pylist() if others else None
    note = "Transposed" + (f", with the features named by {others[0]}" if others else "")
    note += f", and without {listed(others[1:])}" if others[1:] else ""
    rows = (
        sparse.csr_matrix(X.T) if isinstance(X, sparse.csr_matrix) else np.ascontiguousarray(np.asarray(X).T)
    )
    columns = {"name": pa.array(samples)} if samples else {}
    return Contents(columns, rows, genes, named=bool(genes), notes=[*contents.notes, note])
