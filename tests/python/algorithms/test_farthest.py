"""The Python side of farthest points. tests/algorithms/farthest compares with the definition."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voxnear

LINE = np.array([0, 1, 5, np.nan, 2, 3, 9, 4])[:, None]


@pytest.mark.parametrize(
    ("arguments", "indices", "splits"),
    [
        ({"count": 3}, [0, 6, 2], [0, 3]),
        ({"count": 99, "row_splits": [0, 4, 4, 8]}, [0, 2, 1, 4, 6, 7, 5], [0, 3, 3, 7]),
        ({"count": np.array([1, 2]), "batch": [0] * 4 + [1] * 4}, [0, 4, 6], [0, 1, 3]),
        ({"ratio": 0.3, "row_splits": [0, 4, 8], "start": [2, 1]}, [2, 5, 6], [0, 1, 3]),
        ({"count": 0}, [], [0, 0]),
    ],
)
def test_counts_ratios_and_starts(device, arguments, indices, splits):
    found = voxnear.farthest_points(LINE, device=device, **arguments)
    assert (found.indices.tolist(), found.row_splits.tolist()) == (indices, splits)
    assert found.indices.dtype == np.int32


@pytest.mark.parametrize("as_index", [False, True])
def test_a_batch_of_equal_members_keeps_its_shape(device, as_index):
    points, given = LINE.reshape(2, 4, 1), {"lengths": [4, 2], "device": device}
    if as_index:
        points, given = voxnear.NeighborIndex(points, **given), {}
    found = voxnear.farthest_points(points, 4, index_dtype=np.int64, **given)
    assert_array_equal(found.indices, np.array([[0, 2, 1, -1], [0, 1, -1, -1]]), strict=True)
    assert found.row_splits.tolist() == [0, 3, 5]
    assert voxnear.farthest_points(points, ratio=0.5, **given).indices.tolist() == [[0, 2], [0, -1]]


@pytest.mark.parametrize("name", ["lidar_source.ply", "rgbd_office1_compressed.pcd"])
def test_real_scans_follow_the_definition(data, device, name):
    # On a lattice of 2^-7, every distance is exact in float64, and many tie.
    points = np.round(voxnear.read_points(data / "clouds" / name).astype(np.float64) * 128)
    axes = np.nan_to_num(points.T.copy())
    least = np.where(np.isfinite(points).all(1), np.inf, -1)
    for row in voxnear.farthest_points(points, 200, device=device).indices:
        assert row == least.argmax()
        np.minimum(least, sum((axis - axis[row]) ** 2 for axis in axes), out=least)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({}, TypeError, "give count or ratio"),
        ({"count": 2, "ratio": 0.5}, TypeError, "but not both"),
        ({"count": 0.5}, TypeError, "count must be an integer"),
        ({"count": [1, 2]}, ValueError, "one for each of the 1 members"),
        ({"ratio": 2}, ValueError, "ratio must be from 0 to 1"),
        ({"count": 2, "start": -1}, ValueError, "start must be 0 or more"),
        ({"count": 2, "start": 8}, ValueError, "which has 8 rows"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        voxnear.farthest_points(LINE, **arguments)
