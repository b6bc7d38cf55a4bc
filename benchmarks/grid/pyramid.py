"""A sparse network's four levels of topology, with PyTorch's unique and searchsorted.

Also the time of one small dilation from Python, which is all overhead.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from harness import Case, Entry

from voxnear import GridBatch

LEVELS = 4


def shell(radius: int) -> Any:
    """The voxels of a sphere's surface around (64, 64, 64)."""
    ijk = (
        np.mgrid[-radius : radius + 1, -radius : radius + 1, -radius : radius + 1].reshape(3, -1).T
    )
    squared = (ijk**2).sum(axis=1)
    return ijk[(squared > radius**2 - radius) & (squared <= radius**2 + radius)] + 64


def on(device: str, array: Any) -> Any:
    """The array as a tensor."""
    import torch

    if device != "cpu" and not torch.cuda.is_available():
        raise ImportError("this PyTorch was built without CUDA")
    return torch.as_tensor(array, device=device)


def torch_pyramid(device: str) -> Case:
    """Voxels are sorted keys of a byte for the member and for each coordinate, which all fit."""
    import torch

    members = [shell(38 + g % 5) for g in range(5)] * 51 + [shell(38)]
    place = np.array([1 << 16, 1 << 8, 1])
    packed = np.concatenate(
        [(ijk + 1) @ place + ((g - 128) << 24) for g, ijk in enumerate(members)]
    )
    finest = on(device, packed.astype(np.int32))
    taps = on(device, (np.mgrid[-1:2, -1:2, -1:2].reshape(3, -1).T @ place).astype(np.int32))
    margin = int(place.sum())

    def run() -> list[Any]:
        keys, maps = finest, []
        for _ in range(LEVELS):
            wanted = keys[:, None] + taps
            rows = torch.searchsorted(keys, wanted, out_int32=True).clamp_(max=len(keys) - 1)
            maps.append(torch.where(keys[rows] == wanted, rows, -1))
            keys = torch.unique((keys & -(1 << 24) | (keys - margin) >> 1 & 0x7F7F7F) + margin)
        return maps

    def check(maps: list[Any]) -> None:
        splits = np.cumsum([0, *map(len, members)])
        grid = GridBatch.from_coords(on(device, np.concatenate(members)), splits)
        for theirs in maps:
            ours = grid.kernel_map(grid, 3)
            assert theirs.shape == ours.shape
            assert torch.equal((theirs >= 0).sum(0), (ours >= 0).sum(0))
            grid = grid.conv_grid(2, 2)

    return Case(run, check)


def small_dilation(device: str) -> Case:
    """One member of about 1,000 voxels."""
    ijk = shell(9)
    grid = GridBatch.from_coords(ijk, device=device)
    taps = np.mgrid[-1:2, -1:2, -1:2].reshape(3, -1).T
    expected = len(np.unique((ijk[:, None] + taps).reshape(-1, 3), axis=0))

    def check(result: GridBatch) -> None:
        assert result.num_voxels == expected

    return Case(grid.dilate, check)


def cases(device: str) -> Iterator[Entry]:
    """voxnear's own pyramid is in operations.cpp."""
    yield Entry("grid dilate small, from Python", "voxnear", lambda: small_dilation(device))
    if not device.startswith("sycl"):
        yield Entry("grid pyramid batch", "torch", lambda: torch_pyramid(device))
