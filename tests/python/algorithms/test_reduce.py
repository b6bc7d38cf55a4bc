import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voxnear

REDUCTIONS = ["mean", "sum", "min", "max"]


def reduce_slowly(features, rows, count, reduce):
    result = np.zeros((count, *features.shape[1:]))
    for row in np.unique(rows[rows >= 0]):
        result[row] = getattr(np, reduce)(features[rows == row].astype(np.float64), axis=0)
    return result


def skewed_rows(size, count):
    """Segments of no row to a thousand, shuffled, and some rows of none."""
    rows = (np.random.default_rng(0).random(size) ** 6 * count).astype(np.int64)
    rows[::50] = -1
    return rows


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("f2", (3,)), ("f2", (16,)), ("f4", ()), ("f4", (2, 6)), ("f4", (100,)), ("f8", (6,))],
)
def test_rows_are_reduced_as_numpy_does(device, reduce, dtype, shape):
    rows = skewed_rows(4000, 900).astype(np.int32 if shape else np.int64)
    features = np.random.default_rng(1).normal(size=(4000, *shape)).astype(dtype)
    result = voxnear.reduce_rows(features, rows, 1000, reduce, device=device)
    assert result.dtype == dtype
    step = np.finfo(dtype).eps
    slack = 1e-12 if dtype == "f8" else 3e-5
    assert_allclose(result, reduce_slowly(features, rows, 1000, reduce), rtol=step, atol=slack)
    assert result.tobytes() == voxnear.reduce_rows(features, rows, 1000, reduce).tobytes()


def test_a_sum_takes_32_rows_at_a_time_whatever_the_other_segments(device):
    sizes = [1, 31, 32, 33, 0, 1023, 1024, 1025, 5, 33_000, 2]
    features = np.random.default_rng(2).normal(size=sum(sizes)).astype(np.float32)
    sums = voxnear.reduce_rows(features, np.repeat(range(11), sizes), 11, "sum", device=device)
    for values, found in zip(np.split(features, np.cumsum(sizes)[:-1]), sums, strict=True):
        while len(values) > 1:
            values = [np.cumsum(values[i : i + 32])[-1] for i in range(0, len(values), 32)]
        assert found == sum(values)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_nan_reaches_only_its_own_row_and_channel(device, reduce):
    features = np.ones((6, 4), np.float32)
    features[1, 2] = features[5] = np.nan
    result = voxnear.reduce_rows(features, [0, 0, 0, 1, 1, -1], 2, reduce, device=device)
    assert np.argwhere(np.isnan(result)).tolist() == [[0, 2]]


def test_no_rows_no_results_and_no_channels(device):
    empty = voxnear.reduce_rows(np.ones((0, 5)), [], 3, "max", device=device)
    assert_array_equal(empty, np.zeros((3, 5)), strict=True)
    assert voxnear.reduce_rows(np.ones((2, 5)), [-1, -1], 0, device=device).shape == (0, 5)
    assert voxnear.reduce_rows(np.ones((2, 0)), [0, 1], 2, device=device).shape == (2, 0)


def test_rows_out_of_range_are_refused_or_skipped(device):
    arguments = ([1.0, 2.0, 4.0], [0, 1 << 32, -2], 2, "sum")
    with pytest.raises(ValueError, match="below count, 2, but is 4294967296 at position 1"):
        voxnear.reduce_rows(*arguments, device=device)
    assert voxnear.reduce_rows(*arguments, check=False, device=device).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"features": np.ones(2, int)}, TypeError, "features must be float16"),
        ({"rows": np.zeros(2)}, TypeError, "rows must be int32 or int64"),
        ({"rows": [0]}, ValueError, "an entry for each of the 2 rows"),
        ({"count": -1}, ValueError, "count must be from 0"),
        ({"reduce": "mode"}, ValueError, "reduce must be one of"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        voxnear.reduce_rows(**{"features": np.ones(2), "rows": [0, 0], "count": 1} | arguments)
