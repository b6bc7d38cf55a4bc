import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial import KDTree

import voxnear
from voxnear._algorithms.outliers import mark, scores, tally


def mark_slowly(points, k, sigma):
    finite = np.isfinite(points).all(1)
    marks = ~finite
    if finite.sum() > 1:
        means = KDTree(points[finite]).query(points[finite], min(k, finite.sum()))[0].mean(1)
        marks[finite] = means > means.mean() + sigma * means.std(ddof=1)
    return marks


def blob(rows, dimension=3, dtype=np.float64):
    points = np.random.default_rng(0).standard_t(5, (rows, dimension)).astype(dtype)
    points[7::501, 0] = np.nan
    return points


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("dimension", "k", "sigma"), [(3, 16, 2), (2, 2, 0), (5, 7, 0.5)])
def test_each_member_has_its_own_threshold(device, dtype, dimension, k, sigma):
    points = blob(5000, dimension, dtype)
    points[3000:] *= 100
    splits = [0, 0, 1, 6, 7, 8, 3000, 5000, 5000]
    marks = voxnear.outliers(points, k, splits, sigma, device=device)
    expected = [mark_slowly(member, k, sigma) for member in np.split(points, splits[1:-1])]
    assert_array_equal(marks, np.concatenate(expected), strict=True)
    assert 20 < marks.sum() < 2500


def test_equal_distances_make_no_outlier(device):
    pairs = np.c_[np.repeat(np.arange(1500.0), 2), np.tile([0, 0.1], 1500)]
    assert not voxnear.outliers(pairs, 2, sigma=0, device=device).any()
    assert not voxnear.outliers(np.ones((50, 3)), device=device).any()
    assert voxnear.outliers(np.ones((0, 3)), device=device).shape == (0,)


def test_a_point_whose_distances_overflow_is_an_outlier(device):
    points = blob(1000, dtype=np.float32)
    points[0] = 1e30
    marks = voxnear.outliers(points, device=device)
    assert marks[0]
    assert_array_equal(marks[1:], mark_slowly(points[1:], 16, 2))


def test_pieces_in_any_order_give_the_whole_answer():
    points = blob(4000, dtype=np.float32)
    index = voxnear.NeighborIndex(points)
    each = scores(*index.knn(None, 16))
    low, high = each.min(), each[np.isfinite(each)].max()
    pieces = np.split(np.random.default_rng(1).permutation(each), [1, 700, 700, 2500])
    total = sum(tally(piece, low, high) for piece in pieces)
    assert_array_equal(total, tally(each, low, high))
    assert_array_equal(mark(each, low, high, total, 1.5), voxnear.outliers(index, sigma=1.5))


def test_open3d_keeps_the_same_points_of_a_real_scan(data, device):
    open3d = pytest.importorskip("open3d")
    points = voxnear.read_points(data / "clouds/autzen_trim.las")
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    _, kept = cloud.remove_statistical_outlier(16, 2.0)
    assert_array_equal((~voxnear.outliers(points, device=device)).nonzero()[0], kept)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"k": 1}, ValueError, "k must be at least 2"),
        ({"sigma": -1}, ValueError, "sigma must be finite and 0 or more"),
        ({"sigma": np.nan}, ValueError, "sigma must be finite"),
        ({"sigma": "2"}, TypeError, "sigma must be a number"),
        ({"row_splits": [0, 3]}, ValueError, "row_splits must end at"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        voxnear.outliers(np.zeros((9, 3)), **arguments)
