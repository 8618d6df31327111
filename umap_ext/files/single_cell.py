"""Read matrices of cells: AnnData, 10x Genomics, Matrix Market and FCS."""

import io
import shutil
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy import sparse

from umap_ext.files.arrays import from_array
from umap_ext.files.contents import Contents
from umap_ext.files.names import check_unique, repeated
from umap_ext.files.options import ReadOptions, listed
from umap_ext.files.text import read_text
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require

if TYPE_CHECKING:
    from anndata import AnnData


def _if_old(path: Path) -> AnnData | None:
    """A file from before anndata 0.8 can only be read whole."""
    with require("h5py", "cli").File(path, "r") as file:
        if "obs" not in file:
            raise ValueError("It is HDF5, but not AnnData")
        if "encoding-type" in file.attrs:
            return None
    with warnings.catch_warnings(action="ignore"):
        return require("anndata", "cli").read_h5ad(path)


def read_h5ad(path: Path, options: ReadOptions) -> Contents:
    """Read one matrix, the names of its columns and the cells' annotations, and leave the rest on disk."""
    read = require("anndata.io", "cli").read_elem
    with require("h5py", "cli").File(path, "r") as file:
        parts = {name: file[name] for name in ("X", "raw/X", "obs", "var", "raw/var") if name in file}
        groups = {group: file.get(group, {}) for group in ("layers", "obsm")}
        if (old := _if_old(path)) is not None:
            parts, read = {"X": old.X, "obs": old.obs, "var": old.var}, lambda part: part
            parts |= {} if old.raw is None else {"raw/X": old.raw.X, "raw/var": old.raw.var}
            groups = {"layers": old.layers, "obsm": old.obsm}
        parts |= {f"{group}/{key}": part for group in groups for key, part in groups[group].items() if key}
        present = [
            name for name in parts if name not in ("obs", "var", "raw/var") and parts[name] is not None
        ]
        wanted = options.array or "X"
        if not (chosen := next((name for name in present if wanted in (name, name.partition("/")[2])), "")):
            raise ValueError(
                f"It has no matrix {wanted}. Choose with --array from {listed(present, 20) or 'none'}"
            )
        matrix, cells, names = read(parts[chosen]), read(parts["obs"]), None
        if not chosen.startswith("obsm/"):
            names = read(parts["raw/var" if chosen == "raw/X" else "var"]).index.astype(str).tolist()
    columns = {cells.index.name or "obs_names": pa.array(cells.index.astype(str))}
    columns |= {str(name): pa.array(values, from_pandas=True) for name, values in cells.items()}
    contents = from_array(matrix if sparse.issparse(matrix) else np.asarray(matrix), columns)
    notes = [f"Read {chosen}; --array chooses from {listed(present)}"] if len(present) > 1 else []
    return replace(contents, matrix_names=names, named=names is not None, notes=notes)


def copy_h5ad(source: Path, target: Path, positions: Array) -> bool:
    """Write a copy with the positions as obsm["X_umap"], and say whether they replace others there."""
    if (old := _if_old(source)) is None:
        shutil.copyfile(source, target)
    else:
        old.write_h5ad(target)
    write = require("anndata.io", "cli").write_elem
    with require("h5py", "cli").File(target, "r+") as file:
        if "obsm" not in file:
            write(file, "obsm", {})
        replaces = "X_umap" in file["obsm"]
        write(file["obsm"], "X_umap", positions)
    return replaces


def tenx_files(path: Path) -> list[Path] | None:
    """Return the matrix, barcodes and features of a 10x folder, or those that go with a matrix.mtx."""
    matrices = sorted(set(path.glob("*matrix.mtx*")) - set(path.glob(".*"))) if path.is_dir() else [path]
    if len(matrices) > 1:
        raise ValueError(f"It holds several matrices. Name one: {listed([each.name for each in matrices])}")
    if not matrices or "matrix.mtx" not in matrices[0].name:
        return None
    prefix, found = matrices[0].name.partition("matrix.mtx")[0], matrices  # GEO adds the sample's name
    for kinds in (["barcodes"], ["features", "genes"]):
        names = [f"{prefix}{kind}.tsv{ending}" for kind in kinds for ending in ("", ".gz")]
        found += [file for name in names if (file := found[0].with_name(name)).exists()][:1]
    if len(found) == 2 or (len(found) == 1 and path.is_dir()):
        raise ValueError(f"A 10x matrix needs both {prefix}barcodes.tsv and {prefix}features.tsv beside it")
    return found if len(found) == 3 else None


def read_matrix_market(path: Path, options: ReadOptions) -> Contents:
    from scipy.io import mmread

    if (files := tenx_files(path)) and options.transpose and not path.is_dir():
        raise ValueError("A 10x matrix is read with its cells in rows, so it needs no --transpose")
    # scipy crashes on some lines that hold a null byte or have no end. `read_text` ends the last one.
    if b"\0" in (text := read_text(files[0] if files else path, None)):
        raise ValueError("It is damaged: it holds a null byte")
    matrix = mmread(io.BytesIO(text), spmatrix=True)
    del text
    if files is None:
        if options.array is not None:
            raise ValueError("--array needs the features.tsv of a 10x matrix")
        return from_array(matrix, {})
    barcodes, features = (
        [line.split("\t") for line in read_text(file, None).decode().splitlines()] for file in files[1:]
    )
    # A feature's line has its id, its name and its type, or only the first one or two of those.
    names, types = [cells[:2][-1] for cells in features], [[*cells, "", ""][2] for cells in features]
    return _from_tenx(matrix.T, [cells[0] for cells in barcodes], names, types, options.array)


def read_tenx_h5(path: Path, options: ReadOptions) -> Contents:
    with require("h5py", "cli").File(path, "r") as file:
        genomes = [name for name in file if f"{name}/barcodes" in file and f"{name}/indptr" in file]
        if not genomes:
            raise ValueError(
                "It is HDF5, but no feature-barcode matrix of 10x Genomics. AnnData must end in .h5ad"
            )
        if len(genomes) > 1 and options.array not in genomes:
            raise ValueError(f"It holds several genomes. Choose with --array from {listed(genomes)}")
        group = file[options.array if options.array in genomes else genomes[0]]
        parts = tuple(group[name][:] for name in ("data", "indices", "indptr"))
        matrix = sparse.csr_matrix(parts, tuple(group["shape"][:][::-1]))
        is_old = "features" not in group  # Cell Ranger 2
        barcodes, names = (
            group[name].asstr("utf-8")[:].tolist()
            for name in ("barcodes", "gene_names" if is_old else "features/name")
        )
        types = [""] * len(names) if is_old else group["features/feature_type"].asstr("utf-8")[:].tolist()
    return _from_tenx(matrix, barcodes, names, types, None if options.array in genomes else options.array)


def _from_tenx(
    matrix: sparse.spmatrix | Array,
    barcodes: list[str],
    names: list[str],
    types: list[str],
    wanted: str | None,
) -> Contents:
    if matrix.shape != (len(barcodes), len(names)):
        raise ValueError(
            f"Its {len(barcodes):,} barcodes and {len(names):,} features do not fit the shape {matrix.shape}"
        )
    kinds = [*filter(None, dict.fromkeys(types)), "all"]
    if wanted not in kinds and (wanted is not None or len(kinds) > 2):
        raise ValueError(f"Choose the type of features with --array, from {listed([*map(repr, kinds)])}")
    if repeated(names):  # numbered as scanpy does, so that the names match those of an .h5ad
        index = require("pandas", "cli").Index(names)
        names = require("anndata.utils", "cli").make_index_unique(index).tolist()
    contents = from_array(matrix, {"barcode": pa.array(barcodes)})
    if len(kinds) > 2 and wanted != "all" and contents.matrix is not None:
        kept = [at for at, kind in enumerate(types) if kind == wanted]
        contents, names = replace(contents, matrix=contents.matrix[:, kept]), [names[at] for at in kept]
    return replace(contents, matrix_names=names, named=True)


def read_fcs(path: Path, options: ReadOptions) -> Contents:
    """A channel goes by the name of its marker, if it has one of its own."""
    with path.open("rb") as file:
        if file.read(3) != b"FCS":
            raise ValueError("It does not start as an FCS file does")
    data = require("flowio", "cli").FlowData(str(path))
    markers = [marker.strip() for marker in data.pns_labels]
    shared = ["", *repeated(markers)]
    names = [
        channel if marker in shared else marker
        for channel, marker in zip(data.pnn_labels, markers, strict=True)
    ]
    check_unique(names)
    if len(events := data.as_array()) != data.event_count:
        raise ValueError(f"It announces {data.event_count:,} events, but has {len(events):,}")
    index = {} if data.time_index is None else {names[data.time_index]: "time of the event"}
    has_spillover = data.text.keys() & {"spill", "spillover"}
    notes = (
        ["The file's spillover matrix is not applied, so the values are uncompensated"]
        if has_spillover
        else []
    )
    return Contents(dict(zip(names, map(pa.array, events.T), strict=True)), index=index, notes=notes)
