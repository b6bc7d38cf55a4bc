"""DBSCAN, index included, beside Open3D and scikit-learn."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from algorithms.street import on, on_host, takes_tensors
from harness import Case, Entry
from search.kd_trees import MILLION, Points, scan, street

import voxnear

MIN_POINTS = 10
CHECKED = 300

Cloud = Callable[[], Points]


def rays(count: int) -> Points:
    return np.vstack([street(seed) for seed in range(1, 2 + (count - 1) // MILLION)])[:count]


def check(points: Points, radius: float, labels: Any) -> None:
    """On a sample: cores that are neighbours share a cluster, and only noise has no core near."""
    index = voxnear.NeighborIndex(points)
    for row in range(0, len(points), len(points) // CHECKED):
        found = index.hybrid(points[row], radius, 4 * MIN_POINTS)
        near = found.indices[: found.counts]
        cores = near[index.count(points[near], radius) >= MIN_POINTS]
        if len(near) >= MIN_POINTS:
            assert labels[row] >= 0
            assert (labels[cores] == labels[row]).all()
        else:
            assert labels[row] in (labels[cores] if len(cores) > 0 else [-1])


def with_voxnear(cloud: Cloud, radius: float, device: str) -> Case:
    points = cloud()
    run = partial(voxnear.dbscan, on(device, points), radius, MIN_POINTS)
    return Case(run, lambda labels: check(points, radius, on_host(labels)))


def with_open3d(cloud: Cloud, radius: float) -> Case:
    import open3d

    points = cloud().astype(np.float64)
    own = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    run = partial(own.cluster_dbscan, radius, MIN_POINTS)
    return Case(run, lambda labels: check(points, radius, np.asarray(labels)))


def with_scikit_learn(cloud: Cloud, radius: float) -> Case:
    from sklearn.cluster import DBSCAN

    points = cloud().astype(np.float64)
    model = DBSCAN(radius, min_samples=MIN_POINTS, n_jobs=voxnear.get_num_threads())
    return Case(partial(model.fit_predict, points), partial(check, points, radius))


def cases(device: str) -> Iterator[Entry]:
    if not takes_tensors(device):
        return
    size, radius = (500_000, 0.09) if device == "cpu" else (10 * MILLION, 0.02)
    workload, cloud = f"dbscan, street {size:,}, radius {radius}", partial(rays, size)
    yield Entry(workload, "voxnear", partial(with_voxnear, cloud, radius, device))
    if device == "cpu":
        yield Entry(workload, "Open3D", partial(with_open3d, cloud, radius))
        yield Entry(workload, "scikit-learn", partial(with_scikit_learn, cloud, radius))

    # Peers would have to hold from 191 million to a million million pairs.
    dense: dict[str, tuple[Cloud, float]] = {
        "street 1,000,000, radius 1": (partial(rays, MILLION), 1.0),
        "1,000,000 equal points": (partial(np.ones, (MILLION, 3), np.float32), 0.1),
    }
    if folder := os.environ.get("VOXNEAR_TEST_DATA"):
        room = partial(scan, Path(folder, "clouds/room_scan1_compressed.pcd"))
        dense["room, radius 0.05"] = room, 0.05
    for name, (points, reach) in dense.items():
        yield Entry(f"dbscan, {name}", "voxnear", partial(with_voxnear, points, reach, device))
