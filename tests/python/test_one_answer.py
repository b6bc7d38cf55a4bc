"""The same bytes on every device, with any number of threads, and in any floating-point mode."""

import numpy as np
import pytest

import voxnear
from voxnear import GridBatch, HashSet, NeighborIndex

ROWS = 40_000  # enough for threads, ordered queries and packets


def searches(points, splits, device):
    index = NeighborIndex(points, splits, device=device)
    wide = NeighborIndex(points.reshape(-1, 24), device=device)
    return [
        *index.knn(points + 0.01, 7, splits),
        *index.radius(None, 0.05, exclude_self=True),
        *index.hybrid(None, 0.05, 5),
        *wide.knn(points.reshape(-1, 24)[:100], 3),
    ]


def grids(points, splits, device):
    grid = GridBatch.from_points(points, splits, 0.02, device=device)
    coarse = grid.conv_grid(3, 2)
    faces = np.arange(90).reshape(-1, 3)
    band, distances = GridBatch.from_mesh(
        points[:90], faces, 0.05, 1.5, device=device, return_distance=True
    )
    return [grid.dilate().to_nanovdb(), grid.kernel_map(coarse, 3, 2), band.coords(), distances]


def tables(points, splits, device):
    keys = (points * 20).astype(np.int32)
    table = HashSet(device=device)
    return [
        *table.insert(keys),
        table.erase(keys[::3]),
        *table.insert(keys + 1),
        *voxnear.voxel_downsample(points, 0.2, splits, points**2, device=device),
    ]


def operators(points, splits, device):
    index = NeighborIndex(points, splits, device=device)
    return [
        *voxnear.normals(index),
        voxnear.outliers(index),
        *voxnear.farthest_points(index, 200),
        voxnear.dbscan(index, 0.03, 4),
        *voxnear.periodic_pairs(points[:5000], 0.06, [1, 1.5, 2], [0, 100, 5000], device=device),
    ]


@pytest.mark.parametrize("work", [searches, grids, tables, operators])
def test_every_device_gives_the_bytes_of_one_cpu_thread(device, work):
    points = np.random.default_rng(0).normal(0, 0.4, (ROWS, 3)).astype(np.float32)
    splits = [0, 100, 100, 25_000, ROWS]
    voxnear.set_num_threads(1)
    try:
        expected = work(points, splits, "cpu")
    finally:
        voxnear.set_num_threads(0)
    for found, wanted in zip(work(points, splits, device), expected, strict=True):
        assert found.tobytes() == wanted.tobytes()


def test_a_caller_that_flushes_subnormal_numbers_gets_the_same_bytes(torch):
    points = np.random.default_rng(0).random((5000, 3), np.float32) * np.float32(1e-20)

    def search():
        index = NeighborIndex(points)
        return [array.tobytes() for array in (*index.knn(None, 4), *index.radius(None, 1e-21))]

    expected = search()
    assert torch.set_flush_denormal(True)
    try:
        assert search() == expected
        assert np.float32(1e-30) * np.float32(1e-10) == 0, "the caller's mode was not restored"
    finally:
        torch.set_flush_denormal(False)


def test_threads_that_share_leaves_lose_no_voxel():
    # Each voxel comes once, in random order, so nothing makes up for a lost update.
    side = 128
    ijk = np.indices((side,) * 3, dtype=np.int32).reshape(3, -1).T
    ijk = ijk[np.random.default_rng(0).permutation(len(ijk))]
    for _ in range(5):
        assert voxnear.GridBatch.from_coords(ijk).num_voxels == side**3
