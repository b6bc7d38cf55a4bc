"""3D kNN from Python, build and query together, beside pykdtree, SciPy and Open3D.

The generated clouds are those of workloads.cpp. Scans come from VOXNEAR_TEST_DATA, if it is set.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Case, Entry
from numpy.typing import NDArray

import voxnear

Points = NDArray[np.floating[Any]]
Search = Callable[[Points, Points, int], Any]

MILLION = 1_000_000
CHECKED_QUERIES = 16
# Points, and queries.
SCANS = {
    "lidar pair": ("lidar_target.ply", "lidar_source.ply"),
    "room": ("room_scan1_compressed.pcd",) * 2,
    "office": ("rgbd_office1_compressed.pcd",) * 2,
    "terrain": ("terrain_utm_f32_compressed.pcd",) * 2,
    "autzen": ("autzen_trim.las",) * 2,
}


def uniform(seed: int) -> Points:
    return np.random.default_rng(seed).random((MILLION, 3), dtype=np.float32)


def street(seed: int) -> Points:
    """Rays from a sensor to the ground and the walls of a street."""
    random = np.random.default_rng(seed)
    azimuth = random.uniform(0, 2 * np.pi, MILLION)
    elevation = np.radians(random.uniform(-25, 3, MILLION))
    level = np.cos(elevation)
    x, y, z = level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)
    ranges = 1 / np.max([np.abs(x) / 80, np.abs(y) / 10, -z / 1.8], axis=0)
    ranges += random.uniform(-0.02, 0.02, MILLION)
    return np.stack([ranges * x, ranges * y, ranges * z + 1.8], axis=1).astype(np.float32)


def scan(path: Path) -> Points:
    """Without the rows that are not finite, which the peers cannot take."""
    points = voxnear.read_points(path)
    return np.ascontiguousarray(points[np.isfinite(points).all(axis=1)])


def clouds() -> Iterator[tuple[str, Callable[[], Points], Callable[[], Points]]]:
    yield "uniform 1M", partial(uniform, 1), partial(uniform, 2)
    yield "street 1M", partial(street, 1), partial(street, 2)
    if folder := os.environ.get("VOXNEAR_TEST_DATA"):
        for name, files in SCANS.items():
            points, queries = (partial(scan, Path(folder, "clouds", file)) for file in files)
            yield name, points, queries


def with_voxnear(points: Points, queries: Points, k: int) -> Any:
    return voxnear.NeighborIndex(points).knn(queries, k).indices


def with_pykdtree(points: Points, queries: Points, k: int) -> Any:
    from pykdtree.kdtree import KDTree

    return KDTree(points).query(queries, k)[1]


def with_scipy(points: Points, queries: Points, k: int) -> Any:
    from scipy.spatial import KDTree

    tree = KDTree(points, balanced_tree=False)
    return tree.query(queries, k, workers=voxnear.get_num_threads())[1]


def with_open3d(points: Points, queries: Points, k: int) -> Any:
    """It uses every core that the process may, whatever `--threads` says."""
    from open3d import core

    search = core.nns.NearestNeighborSearch(core.Tensor.from_numpy(points))
    search.knn_index()
    return search.knn_search(core.Tensor.from_numpy(queries), k)[0].numpy()


def check(points: Points, queries: Points, k: int, indices: Any) -> None:
    rows = np.asarray(indices).reshape(len(queries), k)
    for query in np.linspace(0, len(queries) - 1, CHECKED_QUERIES, dtype=int):
        distances = np.linalg.norm(points.astype(np.float64) - queries[query], axis=1)
        expected = np.sort(np.partition(distances, k)[:k])
        np.testing.assert_allclose(distances[rows[query]], expected, rtol=1e-5)


def prepare(
    search: Search, make_points: Callable[[], Points], make_queries: Callable[[], Points], k: int
) -> Case:
    # pykdtree's OpenMP reads this as it loads.
    os.environ["OMP_NUM_THREADS"] = str(voxnear.get_num_threads())
    points, queries = make_points(), make_queries()
    search(points[:k], queries[:1], k)  # raises ImportError for a missing peer
    return Case(partial(search, points, queries, k), partial(check, points, queries, k))


def cases(device: str) -> Iterator[Entry]:
    if device != "cpu":
        return
    searches = {
        "voxnear": with_voxnear,
        "pykdtree": with_pykdtree,
        "scipy": with_scipy,
        "open3d": with_open3d,
    }
    for cloud, points, queries in clouds():
        for k in (1, 16):
            for name, search in searches.items():
                prepared = partial(prepare, search, points, queries, k)
                yield Entry(f"knn {cloud} k={k}, Python", name, prepared)
