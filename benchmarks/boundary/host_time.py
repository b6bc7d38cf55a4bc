"""The time that small calls on tensors take on the host, beside PyTorch's own.

    python benchmarks/boundary/host_time.py [DEVICE]

A network makes hundreds of calls a step, and is often bound by this time. Each figure is the median
over short bursts of calls. The clock stops before the device is waited for, and a burst is too
short to fill the device's queue.
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch

import voxnear
import voxnear.torch

POINTS = 5000
BURST = 20
BURSTS = 101


def host_microseconds(call: Callable[[], object], device: str) -> float:
    times = []
    for _ in range(BURSTS):
        start = time.perf_counter()
        for _ in range(BURST):
            call()
        times.append(time.perf_counter() - start)
        if device != "cpu":
            torch.cuda.synchronize()
    return 1e6 * statistics.median(times) / BURST


def calls(device: str) -> dict[str, Callable[[], object]]:
    points = torch.rand(POINTS, 3, device=device)
    learned = points.clone().requires_grad_()
    linear = torch.nn.Linear(3, 32, device=device)
    index = voxnear.NeighborIndex(points)
    grid = voxnear.GridBatch.from_points(points, voxel_size=0.02)
    ijk, one = grid.coords(), points[:1]
    return {
        "torch: points + points": lambda: points + points,
        "torch: nn.Linear": lambda: linear(points),
        "voxnear.torch.knn": lambda: voxnear.torch.knn(points, None, 8),
        "voxnear.torch.knn, with a gradient": lambda: voxnear.torch.knn(learned, None, 8),
        "NeighborIndex": lambda: voxnear.NeighborIndex(points),
        "NeighborIndex.knn, one query": lambda: index.knn(one, 8),
        "GridBatch.lookup": lambda: grid.lookup(ijk),
        "GridBatch.kernel_map": lambda: grid.kernel_map(grid, 3),
    }


if __name__ == "__main__":
    device = sys.argv[1] if len(sys.argv) > 1 else "cuda:0" if torch.cuda.is_available() else "cpu"
    print(f"{device}: {voxnear.describe(device)}, {POINTS} points")
    for name, call in calls(device).items():
        print(f"{name:40} {host_microseconds(call, device):8.1f} us", flush=True)
