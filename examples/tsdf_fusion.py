"""Fuses depth frames into a truncated signed distance field, in 8 x 8 x 8 blocks of a HashMap.

python examples/tsdf_fusion.py [--frames 24] [-o surface.npy]

The frames are rendered from a known scene, so the result's error can be measured.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import numpy.typing as npt

import voxnear

Floats = npt.NDArray[np.float64]

VOXEL = 0.02
TRUNCATION = 3 * VOXEL
BLOCK = (8, 8, 8)
IN_BLOCK = np.moveaxis(np.indices(BLOCK), 0, -1)

PIXELS, FOCAL = 200, 220.0
RAYS = np.dstack(
    [*(np.indices((PIXELS, PIXELS))[::-1] - PIXELS // 2) / FOCAL, np.ones((PIXELS,) * 2)]
)
SPHERES = [(np.array([0.0, 0.0, 0.0]), 0.5), (np.array([0.55, 0.2, 0.3]), 0.25)]


def render(frames: int) -> Iterator[tuple[Floats, Floats, Floats]]:
    """A camera's noisy depth, rotation and position, from views all around the scene."""
    random = np.random.default_rng(0)
    for frame in range(frames):
        height, angle = 1 - (2 * frame + 1) / frames, 2.4 * frame
        forward = np.array([np.cos(angle), np.sin(angle), 0]) * np.sqrt(1 - height**2)
        forward[2] = height
        right = np.array([-np.sin(angle), np.cos(angle), 0])
        rotation, eye = np.column_stack([right, np.cross(forward, right), forward]), -2 * forward
        rays, depth = RAYS @ rotation.T, np.full((PIXELS, PIXELS), np.nan)
        for center, radius in SPHERES:
            a, b = (rays**2).sum(-1), rays @ (center - eye)
            square = b**2 - a * (((center - eye) ** 2).sum() - radius**2)
            depth = np.fmin(depth, (b - np.sqrt(np.where(square > 0, square, np.nan))) / a)
        yield depth + random.normal(0, 0.004, depth.shape), rotation, eye


def integrate(table: voxnear.HashMap, depth: Floats, rotation: Floats, eye: Floats) -> None:
    """Adds one frame to the running mean of each voxel near its surface."""
    seen = np.isfinite(depth)
    along = depth[seen] + np.array([-TRUNCATION, 0, TRUNCATION])[:, None]
    samples = (along[..., None] * RAYS[seen]).reshape(-1, 3) @ rotation.T + eye
    # New blocks start as zeros. The table may grow here, so its views are taken afterwards.
    slots = np.unique(table.insert(np.rint(samples / VOXEL).astype(np.int32) // 8).slots)
    tsdf, weight = table.values["tsdf"], table.values["weight"]

    centers = (8 * table.keys[slots, None, None, None] + IN_BLOCK) * VOXEL
    local = (centers - eye) @ rotation
    pixel = np.rint(local[..., :2] / local[..., 2:] * FOCAL).astype(int) + PIXELS // 2
    u, v = np.moveaxis(pixel.clip(0, PIXELS - 1), -1, 0)
    distance = depth[v, u] - local[..., 2]
    valid = ((pixel >= 0) & (pixel < PIXELS)).all(-1) & (distance > -TRUNCATION)
    weight[slots] += valid
    change = np.where(valid, np.minimum(distance, TRUNCATION) - tsdf[slots], 0)
    tsdf[slots] += change / np.maximum(weight[slots], 1)


def surface(table: voxnear.HashMap) -> Floats:
    """The points where the field crosses zero between a voxel and the next along an axis."""
    _, keys, values = table.items()
    seen = values["weight"] > 2
    voxels, here = (8 * keys[:, None, None, None] + IN_BLOCK)[seen], values["tsdf"][seen]
    crossings = []
    for step in np.eye(3, dtype=np.int32):
        blocks, inside = np.divmod(voxels + step, 8)
        slots = table.find(blocks)  # the next voxel may lie in another block, or in none
        at = (slots, *inside.T)
        there = table.values["tsdf"][at]
        crosses = (slots >= 0) & (table.values["weight"][at] > 2) & (here * there < 0)
        share = here[crosses] / (here[crosses] - there[crosses])
        crossings.append((voxels[crosses] + share[:, None] * step) * VOXEL)
    return np.concatenate(crossings)


def fuse(frames: int) -> voxnear.HashMap:
    """The scene's field, from this many frames."""
    table = voxnear.HashMap(values={"tsdf": ("float32", BLOCK), "weight": ("float32", BLOCK)})
    for frame in render(frames):
        integrate(table, *frame)
    return table


def errors(points: Floats) -> Floats:
    """Each point's distance from the true surface."""
    distances = [np.linalg.norm(points - center, axis=1) - radius for center, radius in SPHERES]
    return np.asarray(np.abs(np.min(distances, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=24)
    parser.add_argument("-o", "--output", help="an .npy file for the surface's points")
    arguments = parser.parse_args()
    if arguments.frames < 8:
        parser.error(f"--frames must be at least 8, but is {arguments.frames}")
    table = fuse(arguments.frames)
    points = surface(table)
    print(f"{len(table)} blocks, {len(points)} surface points")
    print(f"mean error {1000 * errors(points).mean():.1f} mm, with voxels of {1000 * VOXEL:.0f} mm")
    if arguments.output:
        np.save(arguments.output, points)


if __name__ == "__main__":
    main()
