"""Searches a tile of rows at a time, which bounds their memory and shows their progress."""

from collections.abc import Callable, Iterator

import voxnear
from voxnear import Cloud, NeighborIndex

Advance = Callable[[int], object]

_LEAST_NEIGHBORS = 1 << 22


def index_cloud(cloud: Cloud, device: str) -> NeighborIndex:
    """An index of the cloud. On the CPU, the cloud gives up its points for the index's copy."""
    index = NeighborIndex(cloud.points, device=device)
    if device == "cpu":
        cloud.points = index.points
        voxnear.release_memory(device)
    return index


def tiles(count: int, k: int, advance: Advance) -> Iterator[slice]:
    """Rows that have about as many neighbours as the cloud has points. Fewer search more slowly."""
    step = max(_LEAST_NEIGHBORS, count) // k + 1
    for begin in range(0, count, step):
        yield (rows := slice(begin, min(begin + step, count)))
        advance(rows.stop - begin)
