"""The main job on the best device present: a batch of scans in, voxel grids and neighbours out.

    python examples/demo.py [FILE ...]

With no files it generates street scenes. The results go to build/demo.
"""

import shlex
import sys
from pathlib import Path

import numpy as np
import numpy.typing as npt

from voxnear.cli import main

FOLDER = Path("build/demo")


def street_scan(seed: int, rays: int = 250_000) -> npt.NDArray[np.float32]:
    """What a LiDAR 1.8 m above the ground sees of a street between two walls."""
    random = np.random.default_rng(seed)
    azimuth = random.uniform(0, 2 * np.pi, rays)
    elevation = np.radians(random.uniform(-25, 3, rays))
    level = np.cos(elevation)
    direction = np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], 1)
    # The ends of the street, its walls and the ground, as distances from the sensor.
    gaps = np.array([80, random.uniform(6, 14), 1.8])
    approach = np.maximum(np.c_[np.abs(direction[:, :2]), -direction[:, 2]], 1e-9)
    reach = (gaps / approach).min(1) + random.uniform(-0.02, 0.02, rays)
    return (direction * reach[:, None] + [0, 0, 1.8]).astype(np.float32)


def generate_scans(count: int) -> list[str]:
    paths = [str(FOLDER / f"street{seed}.npy") for seed in range(count)]
    for seed, path in enumerate(paths):
        np.save(path, street_scan(seed))
    return paths


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    files = sys.argv[1:] or generate_scans(4)
    for command in (
        ["devices"],
        ["voxelize", *files, "--voxel-size", "0.1", "--dilate", "1", "-o", f"{FOLDER}/grids.nvdb"],
        ["neighbors", *files, "-k", "16", "-o", f"{FOLDER}/neighbors.npz"],
    ):
        print(f"\n$ voxnear {shlex.join(command)}", flush=True)
        if status := main(command):
            sys.exit(status)
