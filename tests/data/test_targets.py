import numpy as np
import pandas as pd
import polars as pl
import pytest

from umap_ext.data.targets import check_targets, merge_copies

SPELLINGS = [
    [3, 5, -1, 3],
    [3.0, 5.0, np.nan, 3.0],
    ["a", "b", None, "a"],
    ["a", "b", np.nan, "a"],
    ["a", "b", -1, "a"],
    np.array(["a", "b", -1, "a"]),
    np.array([3, 5, -1, 3]).astype(np.uint8),
    np.array([3, 5, -1, 3]).astype(np.uint64),
    np.array([[3], [5], [-1], [3]]),
    np.ma.masked_equal([3, 5, 9, 3], 9),
    pd.Series(["a", "b", pd.NA, "a"], dtype="string"),
    pd.Series([3, 5, pd.NA, 3], dtype="Int64"),
    pd.Categorical(["a", "b", None, "a"]),
    pd.cut([1, 9, np.nan, 2], [0, 5, 10]),
    pd.to_datetime(["2020-01-01", "2021-01-01", None, "2020-01-01"]),
    pl.Series(["a", "b", None, "a"]),
]


@pytest.mark.parametrize("y", SPELLINGS)
def test_labels_however_they_are_spelled(y):
    assert check_targets(y, 4, "categorical").codes.tolist() == [0, 1, -1, 0]


def test_later_labels_keep_the_earlier_codes():
    earlier = check_targets(["b", "a"], 2, "categorical")
    assert check_targets(["a", "c"], 2, "categorical", earlier).codes.tolist() == [0, 1, 1, 2]
    assert check_targets(None, 1, "categorical", earlier).codes.tolist() == [0, 1, -1]


def test_copies_take_their_commonest_label_or_mean_value():
    vertex_of = np.array([0, 0, 0, 1, 1, 2, 2, 3])
    labels = check_targets([0, 1, 1, 0, 1, -1, 0, -1], 8, "categorical")
    assert merge_copies(labels, vertex_of, 4).codes.tolist() == [1, -1, 0, -1]
    values = check_targets([0, 1, 2, 4, 6, np.nan, 7, np.nan], 8, "l2")
    np.testing.assert_array_equal(merge_copies(values, vertex_of, 4)[:, 0], [1, 5, 7, np.nan])


@pytest.mark.parametrize(
    ("y", "metric", "cause"),
    [
        ([1, 2], "categorical", "3 rows but y has 2"),
        (np.eye(3), "categorical", "one label"),
        ([1, 2, np.inf], "l2", "inf"),
    ],
)
def test_bad_targets_name_the_cause(y, metric, cause):
    with pytest.raises(ValueError, match=cause):
        check_targets(y, 3, metric)


def test_the_largest_unsigned_value_is_a_label_if_the_numbering_reaches_it():
    assert check_targets(np.arange(256, dtype=np.uint8), 256, "categorical").classes == list(range(256))


@pytest.mark.parametrize(
    "y",
    [
        [-1, 1, -1],
        [-1.0, 1.0, -1.0],
        ["-1", "1", "-1"],
        np.array(["-1", "+1", "-1"]),
        np.array([-1, 1, -1], np.int8),
        np.array([-1, 1, -1]).astype(np.uint8),
        np.array([0, 255, 0], np.uint8),
        np.array([0, 65535, 0], np.uint16),
        pd.Series([0, 255, 0], dtype="uint8"),
        pd.Series([-1, 1, -1], dtype="Int64"),
        pd.Categorical([-1, 1, -1]),
        pl.Series([-1, 1, -1]),
    ],
)
def test_signs_and_masks_are_two_classes(y):
    assert check_targets(y, 3, "categorical").codes.tolist() in ([0, 1, 0], [1, 0, 1])


@pytest.mark.parametrize(
    "y",
    [
        [-1, 1, None],
        [-1, 1, np.nan],
        pd.Series([-1, 1, pd.NA], dtype="Int8"),
        np.ma.masked_equal([-1, 1, 9], 9),
    ],
)
def test_signs_may_have_gaps(y):
    assert check_targets(y, 3, "categorical").codes.tolist() == [0, 1, -1]


@pytest.mark.parametrize(
    ("earlier", "later", "dtype", "expected"),
    [
        ([-1, 1], [-1, -1], int, [-1, 1, -1, -1]),
        ([1, 1], [-1, -1], int, [1, 1, -1, -1]),
        ([0, 1], [-1, 1], int, [0, 1, None, 1]),
        ([-1, 1], [0, -1], int, [None, 1, 0, None]),
        ([-1, 1], None, int, [-1, 1, None, None]),
        ([0, 255], [255, 255], np.uint8, [0, 255, 255, 255]),
        ([0, 1], [0, 255], np.uint8, [0, 1, 0, None]),
    ],
)
def test_minus_one_is_read_with_the_earlier_labels(earlier, later, dtype, expected):
    labels = check_targets(np.array(earlier, dtype), 2, "categorical")
    labels = check_targets(later and np.array(later, dtype), 2, "categorical", labels)
    assert [[*labels.classes, None][code] for code in labels.codes] == expected


@pytest.mark.parametrize("seed", range(5))
def test_merged_labels_are_the_modes_that_pandas_finds(seed):
    rng = np.random.default_rng(seed)
    vertex_of, y = rng.integers(60, size=150), rng.integers(-1, 4, size=150) if seed else np.full(150, -1)
    modes = (pd.Series(y[(vertex_of == vertex) & (y >= 0)]).mode() for vertex in range(60))
    merged = merge_copies(check_targets(y, 150, "categorical"), vertex_of, 60)
    assert merged.codes.tolist() == [mode[0] if len(mode) == 1 else -1 for mode in modes]


def test_distances_between_targets_are_merged_by_row_and_by_column():
    distances = np.abs(np.subtract.outer(*[np.array([0.0, 2, 5, 9])] * 2))
    merged = merge_copies(distances, np.array([0, 0, 1, 2]), 3, pairwise=True)
    np.testing.assert_array_equal(merged, [[0, 4, 8], [4, 0, 4], [8, 4, 0]])
    updated = merge_copies(np.vstack([distances, np.full(4, np.nan)]), np.array([0, 0, 1, 2, 3]), 4, True)
    np.testing.assert_array_equal(updated, [*merged, [np.nan] * 3])
