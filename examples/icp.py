"""Normals and point-to-plane ICP: aligns one scan to another.

python examples/icp.py source.ply target.ply [--device cuda:0]
"""

import argparse

import numpy as np
import numpy.typing as npt

import voxnear

Floats = npt.NDArray[np.float64]


def thin(points: Floats, voxel_size: float) -> Floats:
    """The mean point of each voxel."""
    return np.asarray(voxnear.voxel_downsample(points.astype(np.float64), voxel_size).points)


def motion(twist: Floats) -> Floats:
    """The 4 x 4 transform of a small rotation vector and a translation."""
    x, y, z = twist[:3] / 2
    skew = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    transform = np.eye(4)
    transform[:3, :3] = np.linalg.solve(np.eye(3) - skew, np.eye(3) + skew)  # exactly a rotation
    transform[:3, 3] = twist[3:]
    return transform


def align(
    source: Floats, target: Floats, device: str = "cpu", voxel_size: float = 0.1, rounds: int = 20
) -> Floats:
    """The transform that takes `source` onto `target`."""
    source, target = thin(source, voxel_size), thin(target, voxel_size)
    index = voxnear.NeighborIndex(target, device=device)
    normals = voxnear.normals(index, k=20).normals
    transform = np.eye(4)
    # The reach shrinks as the scans close in, so that what only one of them sees stops pulling.
    for reach in np.geomspace(10 * voxel_size, 3 * voxel_size, rounds):
        moved = source @ transform[:3, :3].T + transform[:3, 3]
        nearest = index.hybrid(moved, reach, 1).indices[:, 0]
        moved, nearest = moved[nearest >= 0], nearest[nearest >= 0]
        normal = normals[nearest]
        gap = ((target[nearest] - moved) * normal).sum(1)
        twist = np.linalg.lstsq(np.c_[np.cross(moved, normal), normal], gap, rcond=None)[0]
        transform = motion(twist) @ transform
    return transform


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Aligns one scan to another.")
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    scans = voxnear.read_points(options.source), voxnear.read_points(options.target)
    print(np.array2string(align(*scans, options.device), precision=5, suppress_small=True))
