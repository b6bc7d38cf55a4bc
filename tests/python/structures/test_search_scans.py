"""Searches in real scans, against counts that SciPy and Open3D gave."""

import numpy as np
import pytest

from voxnear import NeighborIndex, read_points


def scan(data, name):
    return read_points(data / "clouds" / name).astype(np.float64)


@pytest.mark.parametrize("method", ["auto", "tree", "grid"])
@pytest.mark.parametrize(
    ("name", "radius", "pairs", "at_radius"),
    [
        ("autzen_trim.las", 5.0, 2_110_878, None),
        ("terrain_utm_f32_compressed.pcd", 2.0, 434_968, 128),
    ],
)
def test_pairs_within_a_radius(data, device, method, name, radius, pairs, at_radius):
    if device.startswith("sycl") and method == "auto":
        pytest.skip("it is one of the other two, and SYCL's CPU device is slow")
    index = NeighborIndex(scan(data, name), method=method, radius=radius, device=device)
    found = index.radius(None, radius)
    assert len(found.indices) == pairs
    np.testing.assert_array_equal(index.count(None, radius), np.diff(found.row_splits))
    if at_radius is not None:
        assert (found.distances == radius).sum() == at_radius


def test_the_room_scan_is_walked_in_chunks(data, device):
    if device.startswith("sycl"):
        pytest.skip("too slow on SYCL's CPU device")
    most = 20_000_000
    index = NeighborIndex(scan(data, "room_scan1_compressed.pcd"), device=device)
    pairs = longest = 0
    for chunk in index.radius_chunks(None, 0.05, most, sort=False, return_distances=False):
        assert len(chunk.indices) <= most
        pairs += len(chunk.indices)
        longest = max(longest, np.diff(chunk.row_splits).max())
    assert (pairs, longest) == (191_286_484, 14_012)


def test_a_depth_frame_is_searched_as_if_its_nan_rows_were_absent(data, device):
    frame = read_points(data / "clouds/rgbd_office1_compressed.pcd")
    kept = np.flatnonzero(np.isfinite(frame).all(axis=1))
    assert len(frame) - len(kept) == 52_744
    queries = frame[::150]
    found = NeighborIndex(frame, device=device).knn(queries, 8)
    expected = NeighborIndex(frame[kept], method="brute").knn(queries, 8)
    np.testing.assert_array_equal(
        found.indices, np.where(expected.indices < 0, -1, kept[expected.indices])
    )
    np.testing.assert_array_equal(found.distances, expected.distances)
    np.testing.assert_array_equal(found.indices[:, 0] < 0, np.isnan(queries).any(axis=1))


def test_a_sweep_with_thousands_of_points_at_the_origin_gives_the_lowest(data, device):
    sweep = read_points(data / "clouds/lidar_source.ply")
    at_origin = np.flatnonzero(~sweep.any(axis=1))
    assert len(at_origin) == 5107
    found = NeighborIndex(sweep, device=device).knn(sweep[at_origin], 8)
    assert (found.indices == at_origin[:8]).all()
