"""Farthest-point sampling, beside fpsample's exact bucket method."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from algorithms.street import on, on_host, sweeps, takes_tensors
from harness import Case, Entry
from scipy.spatial import KDTree

import voxnear

# Members, samples of each, and points of each.
SIZES = [
    (32, 512, 1024),
    (16, 4096, 16_384),
    (4, 30_000, 120_000),
    (1, 30_000, 120_000),
    (1, 20_000, 1_000_000),
]


def check(points: Any, rows: Any) -> None:
    """Some samples, the last among them, are as far from those before as any point is."""
    for taken in (1, 7, len(rows) // 2, len(rows) - 1):
        distances = KDTree(points[rows[:taken]]).query(points)[0]
        assert distances[rows[taken]] >= distances.max() * (1 - 1e-6)


def with_voxnear(device: str, members: int, count: int, size: int) -> Case:
    points = sweeps(members, size)
    given, splits = on(device, points), np.arange(members + 1) * size
    return Case(
        lambda: voxnear.farthest_points(given, count, splits).indices,
        lambda rows: check(points[-size:], on_host(rows)[-count:] - splits[-2]),
    )


def with_fpsample(members: int, count: int, size: int) -> Case:
    import fpsample

    clouds = sweeps(members, size).reshape(members, size, 3)
    sample = partial(
        fpsample.bucket_fps_kdline_sampling, n_samples=count, h=7 if size > 2000 else 3
    )
    threads = ThreadPoolExecutor(voxnear.get_num_threads())
    return Case(lambda: [*threads.map(sample, clouds)], lambda rows: check(clouds[-1], rows[-1]))


def cases(device: str) -> Iterator[Entry]:
    for sizes in SIZES if takes_tensors(device) else []:
        workload = "farthest, {} x {:,} of {:,}".format(*sizes)
        yield Entry(workload, "voxnear", partial(with_voxnear, device, *sizes))
        if device == "cpu":
            yield Entry(workload, "fpsample", partial(with_fpsample, *sizes))
