"""DBSCAN against scikit-learn. tests/algorithms/cluster has the plain loops and the hard cases."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voxnear


def scikit_learn(points, radius, min_points, metric="euclidean"):
    cluster = pytest.importorskip("sklearn.cluster")
    return cluster.DBSCAN(radius, min_samples=min_points, metric=metric).fit_predict(points)


def blobs(rows, axes, seed=0):
    random = np.random.default_rng(seed)
    centers, widths = random.random((9, axes)), random.uniform(0.01, 0.1, (9, 1))
    which = random.integers(9, size=rows)
    return centers[which] + widths[which] * random.normal(size=(rows, axes))


@pytest.mark.parametrize(("axes", "radius"), [(2, 0.012), (3, 0.03), (6, 0.09), (20, 0.25)])
def test_labels_are_scikit_learns(device, axes, radius):
    points = blobs(2500, axes)
    labels = voxnear.dbscan(points, radius, 6, device=device)
    assert labels.dtype == np.int32
    assert labels.min() == -1
    assert labels.max() > 2
    assert_array_equal(labels, scikit_learn(points, radius, 6))


@pytest.mark.parametrize(("ours", "theirs"), [("l1", "manhattan"), ("linf", "chebyshev")])
def test_an_index_brings_its_metric(device, ours, theirs):
    points = blobs(1000, 3)
    index = voxnear.NeighborIndex(points, metric=ours, device=device)
    assert_array_equal(voxnear.dbscan(index, 0.04, 4), scikit_learn(points, 0.04, 4, theirs))


def test_clusters_are_numbered_through_the_whole_batch(device):
    points = blobs(600, 3)
    first = scikit_learn(points, 0.05, 4)
    second = np.where(first < 0, -1, first + first.max() + 1)
    labels = voxnear.dbscan(np.stack([points, points]), 0.05, 4, device=device)
    assert_array_equal(labels, [first, second])


def test_tensors_give_tensors(torch, torch_device):
    points = torch.tensor([[0.0], [9.0], [0.5]], device=torch_device, requires_grad=True)
    labels = voxnear.dbscan(points, 1, 2)
    assert labels.device == points.device
    assert labels.tolist() == [0, -1, 0]


@pytest.mark.parametrize(
    ("radius", "min_points", "error", "words"),
    [
        (-1, 2, ValueError, "radius must be 0 or more"),
        ("1", 2, TypeError, "radius must be a number"),
        (1, 0, ValueError, "min_points must be at least 1"),
        (5, 0.1, TypeError, "min_points must be an integer"),
    ],
)
def test_a_bad_argument_is_named(radius, min_points, error, words):
    with pytest.raises(error, match=words):
        voxnear.dbscan(blobs(5, 3), radius, min_points)


@pytest.mark.parametrize(
    ("name", "radius"), [("lidar_source.ply", 0.1), ("terrain_utm_f32_compressed.pcd", 2.0)]
)
def test_labels_of_real_scans_are_scikit_learns(device, data, name, radius):
    points = voxnear.read_points(data / "clouds" / name).astype(np.float64)
    # The sweep has thousands of points at the origin, whose pairs scikit-learn would have to hold.
    points = points[points.any(axis=1)][:20_000]
    expected = scikit_learn(points, radius, 8)
    assert expected.max() > 5
    assert_array_equal(voxnear.dbscan(points, radius, 8, device=device), expected)


def test_the_room_scan_of_191_million_pairs_is_clustered_by_the_definition(device, data):
    if device.startswith("sycl"):
        pytest.skip("too slow on SYCL's CPU device")
    points = voxnear.read_points(data / "clouds/room_scan1_compressed.pcd").astype(np.float64)
    labels = voxnear.dbscan(points, 0.05, 10, device=device)
    core = voxnear.NeighborIndex(points).count(None, 0.05) >= 10
    assert labels[core].min() == 0
    # Each cluster's cores are connected, and no core is within the radius of another cluster's.
    sparse = pytest.importorskip("scipy.sparse")
    sites, site_of = np.unique(points[core], axis=0, return_inverse=True)
    parts = np.arange(len(sites))
    for chunk in voxnear.NeighborIndex(sites).radius_chunks(
        None, 0.05, max_pairs=4_000_000, sort=False, return_distances=False
    ):
        ends = np.repeat(parts[chunk.begin : chunk.end], np.diff(chunk.row_splits))
        others = parts[chunk.indices]
        links = ends[ends != others], others[ends != others]
        graph = sparse.coo_array((np.ones(len(links[0]), bool), links), shape=(len(sites),) * 2)
        parts = sparse.csgraph.connected_components(graph, directed=False)[1][parts]
    matches = np.unique(np.stack([parts[site_of.ravel()], labels[core]]), axis=1)
    assert matches.shape[1] == len(np.unique(parts)) == labels.max() + 1
