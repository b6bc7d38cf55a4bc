import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voxnear


def test_merges_within_each_member(device):
    points = np.array([[0.1, 0, 0], [5, 0, 0], [0.3, 0, 0], [np.nan, 0, 0], [0.1, 0, 0]])
    result = voxnear.voxel_downsample(
        points, 1, [0, 4, 4, 5], [1, 2, 3, 4, 5], "sum", device=device
    )
    assert_allclose(result.points[:, 0], [0.2, 5, 0.1])
    assert result.features.tolist() == [4, 2, 5]
    assert result.row_splits.tolist() == [0, 2, 2, 3]
    assert result.inverse.tolist() == [0, 1, 0, -1, 2]


def test_size_and_origin_may_differ_by_axis(device):
    points = np.random.default_rng(0).uniform(-3, 3, (2000, 3)).astype(np.float32)
    size, origin = np.array([0.5, 1, 2]), (0.25, 0, -7)
    labels = np.arange(2000) % 3 == 0
    result = voxnear.voxel_downsample(
        points, size, features=labels, reduce="first", origin=origin, device=device
    )
    voxels = np.floor((points.astype(np.float64) - origin) / size + 0.5)
    first = np.sort(np.unique(voxels, axis=0, return_index=True)[1])
    assert_array_equal(result.points, points[first], strict=True)
    assert_array_equal(result.features, labels[first], strict=True)
    assert_array_equal(voxels[first][result.inverse], voxels)


def crowded(rows=1500):
    """Voxels of size 1 with one point to hundreds, and ties in z."""
    random = np.random.default_rng(1)
    points = np.round(random.normal(size=(rows, 3)) ** 3, 1)
    points[::97] = np.nan
    return points


def mode(values):
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()]


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4"])
def test_every_type_has_every_reduction(device, dtype):
    points, dtype = crowded(), np.dtype(dtype)
    limits = np.finfo(np.float16) if dtype.kind == "f" else np.iinfo(dtype)
    choices = np.array([limits.min, limits.max, 0, 1, limits.max // 2], dtype)
    values = np.random.default_rng(2).choice(choices, (len(points), 2))
    summed = values >> 12 if dtype.itemsize == 8 else values
    features = dict.fromkeys(["mean", "min", "max", "mode", "first", "lowest"], values)
    features["sum"] = summed
    reduce = {name: name for name in features}
    merged, found, _, inverse = voxnear.voxel_downsample(
        points, 1, None, features, reduce, device=device
    )
    voxels = [np.flatnonzero(inverse == voxel) for voxel in range(len(merged))]
    sum_type = {"f": "f4", "i": "i8", "u": "u8" if dtype.itemsize == 8 else "i8"}[dtype.kind]
    slowly = {
        "min": lambda rows: values[rows].min(0),
        "max": lambda rows: values[rows].max(0),
        "mode": lambda rows: [mode(channel) for channel in values[rows].T],
        "first": lambda rows: values[rows[0]],
        "lowest": lambda rows: values[rows[points[rows, 2].argmin()]],
        "sum": lambda rows: summed[rows].astype(object).sum(0).astype(sum_type),
    }
    for name, of_voxel in slowly.items():
        assert_array_equal(found[name], np.array([*map(of_voxel, voxels)]), name, strict=True)
    assert found["mean"].dtype == (dtype if dtype.kind == "f" else np.float64)
    means = [values[rows].astype(np.float64).mean(0) for rows in voxels]
    assert_allclose(found["mean"], means, rtol=1e-3, atol=1e-12 * float(limits.max))


def test_bools_and_odd_floats_have_a_mode(device):
    features = {
        "flag": np.array([1, 0, 1, 1, 0], bool),
        "zeros": np.array([0.0, -0.0, -1, 3, 4]),
        "nans": np.array([np.nan, -np.nan, 1, 2, 3]),
    }
    found = voxnear.voxel_downsample(np.zeros((5, 3)), 1, None, features, "mode", device=device)
    assert_array_equal([*found.features.values()], [[1], [0], [np.nan]])


@pytest.mark.parametrize("arguments", [{"reduce": "lowest"}, {"keep": "lowest"}])
def test_the_lowest_point_can_stand_for_its_voxel(device, arguments):
    points = crowded()
    merged, _, _, inverse = voxnear.voxel_downsample(points, 1, device=device, **arguments)
    voxels = [points[inverse == voxel] for voxel in range(len(merged))]
    assert_array_equal(merged, [own[own[:, 2].argmin()] for own in voxels])


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_sum_that_does_not_fit_is_refused(device, dtype):
    points = np.array([[9.0, 0, 0], [0, 0, 0], [0, 0, 0], [0, 0, 0]])
    most = np.iinfo(dtype).max
    fits = np.array([most, most, 1, -1] if dtype is np.int64 else [most, most - 1, 1, 0], dtype)
    result = voxnear.voxel_downsample(points, 1, None, fits, "sum", device=device)
    assert result.features.tolist() == [most, most]
    features = {"fits": fits, "time": np.array([0, most, 1, 0], dtype)}
    with pytest.raises(ValueError, match=rf"\['time'\] does not fit in {fits.dtype}.* of row 1"):
        voxnear.voxel_downsample(points, 1, None, features, "sum", device=device)


def test_utm_points_at_a_millimetre(device):
    points = np.random.default_rng(3).random((3000, 3)) * 0.01 + [5e5, 5e6, 300]
    points[1] = points[0] + [0, 2**32 * 0.001, 0]
    result = voxnear.voxel_downsample(points, 0.001, [0, 2000, 3000], reduce="first", device=device)
    voxels = np.c_[np.floor(points / 0.001 + 0.5), np.arange(3000) >= 2000]
    first = np.sort(np.unique(voxels, axis=0, return_index=True)[1])
    assert_array_equal(result.points, points[first])
    assert_array_equal(voxels[first][result.inverse], voxels)


@pytest.mark.parametrize("reduce", ["mean", "first", "lowest"])
def test_the_grids_order_is_the_grids(device, reduce):
    points, splits = crowded(), [0, 700, 700, 1500]
    arguments = (points, 0.5, splits, np.arange(1500), reduce)
    plain = voxnear.voxel_downsample(*arguments, origin=0.1)
    ordered = voxnear.voxel_downsample(*arguments, origin=0.1, order="grid", device=device)
    grid = voxnear.GridBatch.from_points(points, splits, voxel_size=0.5, origin=0.1)
    assert_array_equal(np.floor((ordered.points - 0.1) / 0.5 + 0.5), grid.coords())
    assert_array_equal(ordered.row_splits, plain.row_splits)
    finite = plain.inverse >= 0
    assert (ordered.inverse[~finite] == -1).all()
    for ours, theirs in zip(ordered[:2], plain[:2], strict=True):
        assert_array_equal(ours[ordered.inverse[finite]], theirs[plain.inverse[finite]])


def test_open3d_has_the_same_voxels_from_the_least_corner():
    open3d = pytest.importorskip("open3d")
    points = np.random.default_rng(4).normal(size=(2000, 3))
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    ours = voxnear.voxel_downsample(points, 0.5, origin=points.min(0)).points
    assert_allclose(np.sort(ours, 0), np.sort(cloud.voxel_down_sample(0.5).points, 0))


@pytest.mark.parametrize(
    ("name", "size", "voxels"),
    [("lidar_source.ply", 0.1, 15960), ("rgbd_office1_compressed.pcd", 0.04, 23806)],
)
def test_real_scans_give_the_same_bytes_everywhere(device, data, name, size, voxels):
    points = voxnear.read_points(data / "clouds" / name)
    result = voxnear.voxel_downsample(points, size, device=device)
    assert (len(result.points), result.features) == (voxels, None)
    assert result.points.tobytes() == voxnear.voxel_downsample(points, size).points.tobytes()


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"voxel_size": "1"}, TypeError, "voxel_size must be a number"),
        ({"voxel_size": (1, 2)}, ValueError, "one number or three"),
        ({"reduce": "median"}, ValueError, "reduce must be one of"),
        ({"features": np.zeros(2, bool)}, TypeError, "features must be float32"),
        ({"reduce": {"a": "sum"}}, TypeError, "only when features is one"),
        ({"features": {"a": [1, 2]}, "reduce": {"b": "sum"}}, ValueError, "the keys of features"),
        ({"features": {"a": [1, 2]}, "reduce": {"a": "all"}}, ValueError, r"reduce\['a'\] must"),
        ({"features": {"a": [1]}}, ValueError, r"features\['a'\] must have a row for each"),
        ({"keep": "max"}, ValueError, "keep must be one of"),
        ({"order": "sorted"}, ValueError, "order must be one of"),
        ({"row_splits": [0, 1]}, ValueError, "row_splits must end at"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        voxnear.voxel_downsample(np.zeros((2, 3)), **{"voxel_size": 1} | arguments)
