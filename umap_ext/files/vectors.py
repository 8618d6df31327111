"""Columns that hold a vector in each row: Arrow's lists, list views and tensors, and Spark's vectors."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from umap_ext.files.contents import Column, is_numeric
from umap_ext.files.on_disk import MAX_VALUES
from umap_ext.runtime.arrays import Array

# What Python prints round numbers, as in [np.float32(0.5), np.float32(1.0)] or tensor([[0.5, 1.0]]).
PRINTED_SYNTAX = r"np\.\w+\(|^(?:array|tensor)\(|,\s*(?:dtype|device|grad_fn)=[^\]]*$|[\[\](){}]"
_LIST = re.compile(r"\[\s*[-+]?[\d.]+(?:e[-+]?\d+)?[,\s]\s*[-+]?[\d.].*\]", re.I | re.S)
# Other forms need three fractions, since "(40.7, -73.9)" and "1,2,3" are seldom vectors.
_FRACTION = r"[-+]?\d+(?:\.\d*(?:e[-+]?\d+)?|e-\d+)"
_FRACTIONS = re.compile(rf"(?:{_FRACTION}[,\s]+){{2}}{_FRACTION}(?:[,\s][-+\d.,e\s]*)?", re.I)


def is_printed_vector(cell: str) -> bool:
    cell = cell.strip()
    return bool(_LIST.fullmatch(cell) or _FRACTIONS.fullmatch(re.sub(PRINTED_SYNTAX, "", cell).strip()))


def _is_spark_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and kind.names == ["type", "size", "indices", "values"]


def list_element(kind: pa.DataType) -> pa.DataType | None:
    """Return the type of the numbers in any kind of list of them, or else None. A tensor is a flat list."""
    kind = getattr(kind, "storage_type", kind)
    lists = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType
    return kind.value_type if isinstance(kind, lists) and is_numeric(kind.value_type) else None


def is_vector(kind: pa.DataType) -> bool:
    return list_element(kind) is not None or _is_spark_vector(kind)


def contains_vectors(kind: pa.DataType) -> bool:
    """Also look inside records and lists of lists."""
    kind = getattr(kind, "storage_type", kind)
    return is_vector(kind) or any(contains_vectors(kind.field(at).type) for at in range(kind.num_fields))


def flatten(column: Column) -> tuple[Column, Array]:
    """Return all the values of a column of vectors, and how many belong to each row."""
    if _is_spark_vector(column.type):
        return _flatten_spark(column)
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    return pc.list_flatten(column), pc.list_value_length(column).fill_null(0).to_numpy()


def as_lists(values: Column, lengths: Array) -> Column:
    """Undo `flatten`."""
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return pa.LargeListArray.from_arrays(np.r_[0, np.cumsum(lengths, dtype=np.int64)], values)


def _flatten_spark(column: Column) -> tuple[Column, Array]:
    """A row of type 1 is dense. One of type 0 has its `size`, and the `indices` of its values."""
    values, counts = flatten(pc.struct_field(column, "values"))
    is_sparse = pc.equal(pc.struct_field(column, "type"), 0).fill_null(False).to_numpy(zero_copy_only=False)
    if not is_sparse.any():
        return values, counts
    lengths = np.where(is_sparse, pc.struct_field(column, "size").fill_null(0).to_numpy(), counts)
    if lengths.sum() > MAX_VALUES:
        raise ValueError(
            f"Spark's sparse vectors are read as dense rows, and those of {lengths.max():,} values are too "
            "long for that. Save them with scipy.sparse.save_npz"
        )
    starts = np.r_[0, np.cumsum(counts)]
    indices = np.arange(len(values)) - np.repeat(starts[:-1], counts)
    indices[np.repeat(is_sparse, counts)] = flatten(pc.struct_field(column, "indices").filter(is_sparse))[0]
    rows = sparse.csr_array((np.asarray(values), indices, starts), shape=(len(counts), lengths.max()))
    rows.check_format()
    return pa.array(rows.toarray()[np.arange(lengths.max()) < lengths[:, None]]), lengths
