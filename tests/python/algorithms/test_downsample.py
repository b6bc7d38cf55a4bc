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
        ({"row_splits": [0, 1]}, ValueError, "row_splits must end at"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        voxnear.voxel_downsample(np.zeros((2, 3)), **{"voxel_size": 1} | arguments)
