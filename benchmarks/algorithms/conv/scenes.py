"""Batches of voxels for the convolution benchmarks, as `[N, 4]` indices in random order."""

from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

Voxels = npt.NDArray[Any]


def shell(radius: int) -> Voxels:
    """The voxels of a sphere's surface, each with about ten neighbours, as in a scanned room."""
    line = np.arange(-radius - 1, radius + 2) ** 2
    squares = line[:, None, None] + line[:, None] + line
    return np.argwhere(abs(squares - radius**2 - 0.5) < radius)


def sweep(rng: np.random.Generator, rays: int = 120_000, voxel_size: float = 0.05) -> Voxels:
    """A LiDAR's view of a street, with about five neighbours for each voxel."""
    azimuth, elevation = rng.uniform(0, 2 * np.pi, rays), np.radians(rng.uniform(-25, 3, rays))
    x, y, z = (
        np.cos(elevation) * np.cos(azimuth),
        np.cos(elevation) * np.sin(azimuth),
        np.sin(elevation),
    )
    ranges = np.min([np.where(z < 0, -1.8 / z, np.inf), 10 / abs(y), 80 / abs(x)], axis=0)
    points = np.stack([x, y, z], 1) * (ranges + rng.uniform(-0.02, 0.02, rays))[:, None]
    voxels = np.floor(points / voxel_size).astype(np.int64)
    return np.unique(voxels - voxels.min(0), axis=0)


@cache
def scene(name: str) -> tuple[Voxels, list[int], int]:
    """The indices, the spatial shape and the batch size of a scene."""
    rng = np.random.default_rng(0)
    members = {
        "rooms": lambda: [shell(108 + member) for member in range(4)],
        "sweeps": lambda: [sweep(rng) for _ in range(4)],
        "one room": lambda: [shell(108)],
        "small room": lambda: [shell(54)],
    }[name]()
    indices = np.concatenate(
        [np.insert(rng.permutation(voxels), 0, g, axis=1) for g, voxels in enumerate(members)]
    )
    return indices.astype(np.int32), (indices[:, 1:].max(0) + 96).tolist(), len(members)
