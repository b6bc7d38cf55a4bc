"""Normals and outliers, index included, beside the search alone and Open3D."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from algorithms.street import on, on_host, sweeps, takes_tensors
from harness import Case, Entry
from scipy.spatial import KDTree

import voxnear

K = 16
CHECKED = 200


def neighbors_of(points: Any) -> Any:
    return KDTree(points).query(points[:CHECKED], K)[1]


def check_normals(points: Any, normals: Any) -> None:
    patches = points[neighbors_of(points)].astype(np.float64)
    axes = np.linalg.svd(patches - patches.mean(1, keepdims=True)).Vh
    assert np.median(np.abs((axes[:, 2] * normals[:CHECKED]).sum(1))) > 0.9999


def check_outliers(points: Any, marks: Any) -> None:
    means = KDTree(points).query(points, K, workers=-1)[0].mean(1)
    assert (marks != (means > means.mean() + 2 * means.std(ddof=1))).sum() <= 2  # in float32


def check_search(points: Any, indices: Any) -> None:
    assert (indices[:CHECKED] == neighbors_of(points)).mean() > 0.99


CALLS = {
    "normals": (lambda points: voxnear.normals(points, K).normals, check_normals),
    "outliers": (lambda points: voxnear.outliers(points, K), check_outliers),
    "search": (lambda points: voxnear.NeighborIndex(points).knn(None, K).indices, check_search),
}


def with_voxnear(device: str, size: int, name: str) -> Case:
    points = sweeps(1, size)
    run, check = CALLS[name]
    return Case(partial(run, on(device, points)), lambda found: check(points, on_host(found)))


def with_open3d(size: int, name: str) -> Case:
    import open3d

    points = sweeps(1, size)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype(np.float64)))
    if name == "normals":
        return Case(
            lambda: cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(K)),
            lambda _: check_normals(points, np.asarray(cloud.normals)),
        )
    return Case(
        lambda: cloud.remove_statistical_outlier(K, 2.0)[1],
        lambda kept: check_outliers(points, ~np.isin(np.arange(size), kept)),
    )


def cases(device: str) -> Iterator[Entry]:
    size = 500_000 if device == "cpu" else 1_000_000
    for name in ("normals", "outliers") if takes_tensors(device) else ():
        workload = f"{name}, street {size:,}, k = {K}"
        yield Entry(workload, "voxnear", partial(with_voxnear, device, size, name))
        yield Entry(workload, "our kNN alone", partial(with_voxnear, device, size, "search"))
        if device == "cpu":
            yield Entry(workload, "Open3D", partial(with_open3d, size, name))
