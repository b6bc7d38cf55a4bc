"""How each operation's time and peak memory grow from a usual size to ten times that.

The cloud is a rolling terrain of constant density, so the work for each point stays the same. On
the CPU the figures are one thread's processor time, and the growth of the resident set. On CUDA
they are the elapsed time, and the peak of PyTorch's allocator. Inputs are not counted.
"""

import argparse
import ctypes
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import voxnear
import voxnear.torch

Cases = Iterator[tuple[str, Callable[[], Any]]]

DENSITY = 20  # points on a square metre
VOXEL_SIZE = 0.25  # which leaves about six voxels for ten points
CHANNELS = 32
_M_MMAP_THRESHOLD = -3


def terrain(count: int, seed: int) -> Any:
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, (count / DENSITY) ** 0.5, (2, count))
    return np.column_stack([x, y, np.sin(x / 5) * np.cos(y / 7) + random.normal(0, 0.02, count)])


def with_gradients(operator: Callable[..., Any], *inputs: Any) -> Any:
    result = operator(*inputs)
    return torch.autograd.grad(result, inputs, result.detach())


def operators(count: int, device: str) -> Cases:
    points, others = (torch.tensor(terrain(count, seed)).to(device).float() for seed in (0, 1))
    labels = (points[:, 2] * 20).to(torch.int16)
    features = torch.rand(count, CHANNELS, device=device)
    side = (count / DENSITY) ** 0.5
    downsample = partial(voxnear.voxel_downsample, points, 1.0, None, labels)
    yield "farthest_points, 1 %", partial(voxnear.farthest_points, points, count // 100)
    yield "normals", partial(voxnear.normals, points)
    yield "outliers", partial(voxnear.outliers, points)
    yield "dbscan", partial(voxnear.dbscan, points, 0.4, 8)
    yield "periodic_pairs", partial(voxnear.periodic_pairs, points, 0.4, [side, side, 10])
    for way in ("mean", "mode", "lowest"):
        yield f"voxel_downsample, {way}", partial(downsample, way)

    grid, rows = voxnear.GridBatch.from_points(points, voxel_size=VOXEL_SIZE, return_inverse=True)
    plan, coarser = grid.conv_plan(3, output=grid), grid.conv_plan(2, 2)
    x = features[: grid.num_voxels].clone().requires_grad_()
    weight = torch.rand(27, CHANNELS, CHANNELS, device=device, requires_grad=True)
    yield "reduce_rows", partial(voxnear.reduce_rows, features, rows, grid.num_voxels)
    yield "conv_plan, submanifold", partial(grid.conv_plan, 3, output=grid)
    yield "conv_plan, strided", partial(grid.conv_plan, 3, 2)
    yield "conv", partial(voxnear.conv, x.detach(), weight.detach(), plan)
    conv = partial(voxnear.torch.conv, plan=plan)
    yield "conv and gradients", partial(with_gradients, conv, x, weight)
    pool = partial(voxnear.torch.pool, plan=coarser)
    yield "pool and gradient", partial(with_gradients, pool, x)

    clouds = [each.clone().requires_grad_() for each in (points, others)]
    yield "chamfer and gradients", partial(with_gradients, voxnear.torch.chamfer, *clouds)
    blend = partial(voxnear.torch.interpolate, points=points, queries=others)
    yield "interpolate and gradient", partial(with_gradients, blend, features.requires_grad_())


def files(count: int) -> Cases:
    points = terrain(count, 0).round(3)
    cloud = voxnear.Cloud(points, {"intensity": (points[:, 0] * 99).astype(np.uint16)})
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("las", "laz", "ply", "pcd", "csv"):
            path = Path(folder, f"cloud.{suffix}")
            yield f"write_cloud, {suffix}", partial(voxnear.write_cloud, path, cloud)
            yield f"read_cloud, {suffix}", partial(voxnear.read_cloud, path)


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_bytes(run: Callable[[], Any], device: str) -> int:
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        run()
        return torch.cuda.max_memory_allocated(device) - before
    voxnear.release_memory("cpu")
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # starts a new peak
    before = resident_bytes("VmRSS")
    run()
    return resident_bytes("VmHWM") - before


def seconds(run: Callable[[], Any], device: str) -> float:
    if device == "cpu":
        start = time.process_time()
        run()
        return time.process_time() - start
    torch.cuda.synchronize(device)
    start = time.perf_counter()
    run()
    torch.cuda.synchronize(device)
    return time.perf_counter() - start


def measure(count: int, options: argparse.Namespace) -> Iterator[tuple[str, float, int]]:
    """Each case's name, least time and peak memory. Files are left out on a GPU."""
    device = options.device
    for cases in (operators(count, device), files(count) if device == "cpu" else ()):
        for name, run in cases:
            if re.search(options.pattern, name):
                least = min(seconds(run, device) for _ in range(options.repeats))
                yield name, least, peak_bytes(run, device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="regex; a read needs its write")
    parser.add_argument("--device", default="cpu", help="cpu, or a CUDA device such as cuda:0")
    parser.add_argument("--points", type=int, default=100_000, help="the usual size")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    voxnear.set_num_threads(1)
    torch.set_num_threads(1)
    # By default glibc reuses freed blocks of up to 32 MB, so only the large size would fault pages.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 1 << 17)

    small, large = (list(measure(options.points * factor, options)) for factor in (1, 10))
    print(f"{options.points:,} and {10 * options.points:,} points", end=" ")
    print(f"on {voxnear.describe(options.device)}\n")
    print("| Operation | ms | ms at 10 x | Ratio | MB | MB at 10 x | Ratio |\n" + "|---" * 7 + "|")
    for (name, time_1, bytes_1), (_, time_10, bytes_10) in zip(small, large, strict=True):
        times = f"{1e3 * time_1:.2f} | {1e3 * time_10:.2f} | {time_10 / time_1:.1f}"
        peaks = f"{bytes_1 / 1e6:.1f} | {bytes_10 / 1e6:.1f} | {bytes_10 / max(bytes_1, 1):.1f}"
        print(f"| {name} | {times} | {peaks} |")


if __name__ == "__main__":
    main()
