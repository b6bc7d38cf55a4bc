import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

import voxnear
from voxnear._algorithms.normals import normals_of_lists


def hills(rows, dtype=np.float64, seed=0):
    random = np.random.default_rng(seed)
    x, y = random.uniform(-3, 3, (2, rows))
    return np.c_[x, y, np.sin(x) * np.cos(2 * y) + random.normal(0, 0.01, rows)].astype(dtype)


def covariances(points, k, radius=np.inf):
    points = points.astype(np.float64)
    distances, rows = KDTree(points).query(points, k, distance_upper_bound=radius)
    patches = [points[own[np.isfinite(far)]] for own, far in zip(rows, distances, strict=True)]
    return np.array(
        [np.cov(p.T, bias=True) if len(p) >= 3 else np.full((3, 3), np.nan) for p in patches]
    )


def assert_fits(result, covariance, tolerance):
    """An eigenvector is judged by its residual, which means something where eigenvalues meet."""
    known = ~np.isnan(covariance[:, 0, 0])
    assert np.isnan(result.normals[~known]).all()
    assert np.isnan(result.eigenvalues[~known]).all()
    normals, values, covariance = (
        result.normals[known],
        result.eigenvalues[known],
        covariance[known],
    )
    expected = np.linalg.eigvalsh(covariance)
    scale = np.maximum(expected[:, 2:], 1e-300)
    assert_allclose(values / scale, expected / scale, rtol=0, atol=tolerance)
    residual = np.einsum("nij,nj->ni", covariance, normals) - expected[:, :1] * normals
    assert np.abs(residual / scale).max() < tolerance
    assert_allclose(np.linalg.norm(normals, axis=1), 1, rtol=tolerance)
    assert (np.diff(values) >= 0).all()
    assert (values >= 0).all()


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-7), (np.float64, 1e-13)])
@pytest.mark.parametrize(("k", "radius"), [(16, None), (3, None), (11, 0.12)])
def test_normals_are_the_least_axes_of_the_covariance(device, dtype, tolerance, k, radius):
    points = hills(2000, dtype)
    result = voxnear.normals(points, k, radius=radius, device=device)
    assert result.normals.dtype == result.eigenvalues.dtype == dtype
    assert_fits(result, covariances(points, k, radius or np.inf), tolerance)
    assert not (result.normals[:, 2] < 0).any()
    on_cpu = voxnear.normals(points, k, radius=radius)
    assert [a.tobytes() for a in result] == [a.tobytes() for a in on_cpu]


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_every_shape_of_covariance_is_solved(device, scale):
    random = np.random.default_rng(1)
    count = 3000
    lengths = random.choice([0, 1e-9, 1e-4, 0.5, 1 - 1e-12, 1 - 1e-6, 1, 1], (count, 3, 1))
    axes = np.linalg.qr(random.normal(size=(count, 3, 3))).Q
    axes[::5] = np.eye(3)
    members = scale * np.concatenate([lengths * axes, -lengths * axes], axis=1)
    result = voxnear.normals(members.reshape(-1, 3), 6, np.arange(count + 1) * 6, device=device)
    covariance = np.einsum("bni,bnj->bij", members, members) / 6
    assert_fits(result, np.repeat(covariance, 6, axis=0), 1e-13)


def test_a_line_a_repeated_point_and_a_far_plane(device):
    along = np.array([1.0, 2, -2]) / 3
    line = voxnear.normals(np.arange(20.0)[:, None] * along, device=device).normals
    assert_allclose(np.linalg.norm(line, axis=1), 1)
    assert np.abs(line @ along).max() < 1e-12

    repeated = voxnear.normals(np.full((20, 3), 7.1), device=device)
    assert_array_equal(repeated.normals, [[0, 0, 1]] * 20)
    assert not repeated.eigenvalues.any()

    plane = hills(500) * [1, 1, 0] + [5e5, 5e6, 300]
    flat = voxnear.normals(plane, device=device)
    assert_array_equal(flat.normals, [[0, 0, 1]] * 500)
    assert not flat.eigenvalues[:, 0].any()


def test_moving_a_cloud_to_utm_changes_nothing():
    points = np.round(hills(1000) * 1024) / 1024
    near, far = voxnear.normals(points), voxnear.normals(points + np.array([5e5, 5e6, 300]))
    assert [a.tobytes() for a in near] == [a.tobytes() for a in far]


def test_members_are_apart_and_bad_points_are_nan(device):
    points = hills(300)
    points[[5, 200]] = [[np.nan, 0, 0], [0, np.inf, 0]]
    result = voxnear.normals(points, 8, [0, 0, 100, 102, 300], device=device)
    assert np.isnan(result.normals).all(1).nonzero()[0].tolist() == [5, 100, 101, 200]
    assert_array_equal(result.normals[102:], voxnear.normals(points[102:], 8).normals)
    assert voxnear.normals(points[:0], device=device).normals.shape == (0, 3)


@pytest.mark.parametrize("rows", [None, 2, 400])
def test_normals_face_a_place_of_the_batch_the_member_or_the_point(device, rows):
    points = hills(400, np.float32)
    toward = np.random.default_rng(2).normal(size=3 if rows is None else (rows, 3))
    facing = voxnear.normals(points, 8, [0, 200, 400], toward=toward, device=device).normals
    each = np.repeat(toward, 200, axis=0) if rows == 2 else toward
    assert (((each - points) * facing).sum(1) > 0).all()
    assert_array_equal(np.abs(facing), np.abs(voxnear.normals(points, 8, [0, 200, 400]).normals))


def test_an_index_and_given_lists_give_the_same_bytes(device):
    points = hills(1000, np.float32)
    points[3] = np.nan
    index = voxnear.NeighborIndex(points, device=device)
    whole = voxnear.normals(index, radius=0.3, toward=(0, 0, -9))
    lists = index.hybrid(None, 0.3, 16).indices
    piece = normals_of_lists(points, lists[:700], (0, 0, -9))
    assert [a[:700].tobytes() for a in whole] == [a.tobytes() for a in piece]


def test_open3d_agrees_on_a_real_scan(data):
    open3d = pytest.importorskip("open3d")
    points = voxnear.read_points(data / "clouds/lidar_source.ply").astype(np.float64)
    points = np.unique(points, axis=0)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(16), fast_normal_computation=False)
    normals, values = voxnear.normals(points)
    clear = values[:, 1] - values[:, 0] > 1e-3 * values[:, 2]
    agreement = np.abs((normals * np.asarray(cloud.normals)).sum(1))
    assert clear.mean() > 0.5
    assert (agreement[clear] > 1 - 1e-6).mean() > 0.999  # it breaks ties in distance otherwise


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"k": 2}, ValueError, "k must be at least 3"),
        ({"k": 4.0}, TypeError, "k must be an integer"),
        ({"radius": -1}, ValueError, "radius must be 0 or more"),
        ({"toward": [0, 1]}, ValueError, "toward must have shape"),
        ({"toward": [0, np.nan, 1]}, ValueError, "toward must be finite"),
        ({"points": np.zeros((9, 2))}, ValueError, r"points must have shape \[N, 3\]"),
        (
            {"points": voxnear.NeighborIndex(np.zeros((9, 3))), "row_splits": [0, 9]},
            ValueError,
            "row_splits cannot be given with an index",
        ),
    ],
)
def test_bad_arguments_are_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        voxnear.normals(**{"points": np.zeros((9, 3))} | arguments)
