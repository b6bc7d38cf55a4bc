"""Two jobs on the best device present, with their results in build/demo.

The first makes voxel grids and finds neighbours in a batch of scans. The second cleans a survey,
adds its normals, and draws its slopes. With no files, both generate their input.
"""

import argparse
import shlex
import sys
from pathlib import Path

import numpy as np
import numpy.typing as npt

import voxnear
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


def generate_survey(lines: int = 700, side: float = 200.0) -> str:
    """An aircraft's view of houses on hills, in UTM, with a stray return among every thousand."""
    random = np.random.default_rng(0)
    x, y = (np.indices((lines, lines)).reshape(2, -1) + random.random((2, lines**2))) * side / lines
    z = 6 * np.sin(x / 31) * np.cos(y / 43) + random.normal(0, 0.01, len(x))
    from_ridge = np.abs(y % 40 - 20)
    is_roof = (np.abs(x % 50 - 25) < 9) & (from_ridge < 6)
    z += is_roof * (9 - 0.7 * from_ridge)
    z[::1000] += random.uniform(15, 60, len(z[::1000]))
    path = str(FOLDER / "survey.las")
    points = np.stack([x + 500_000, y + 5_400_000, z], 1)
    voxnear.write_cloud(path, voxnear.Cloud(points, crs="EPSG:25832"))
    return path


def run(*command: str) -> None:
    print(f"\n$ voxnear {shlex.join(command)}", flush=True)
    if status := main(command):
        sys.exit(status)


def search(files: list[str]) -> None:
    files = files or generate_scans(4)
    run("devices")
    run("voxelize", *files, "--voxel-size", "0.1", "--dilate", "1", "-o", f"{FOLDER}/grids.nvdb")
    run("neighbors", *files, "-k", "16", "-o", f"{FOLDER}/neighbors.npz")


def survey(files: list[str]) -> None:
    clean, picture = f"{FOLDER}/clean.laz", f"{FOLDER}/slope.png"
    run("denoise", files[0] if files else generate_survey(), "-o", clean)
    run("normals", clean, "-o", f"{FOLDER}/normals.laz", "--plot", picture)


if __name__ == "__main__":
    jobs = {"search": search, "survey": survey}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="the survey is the first of them")
    parser.add_argument("--only", choices=jobs)
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in [options.only] if options.only else jobs:
        jobs[name](options.files)
