"""The first argument of an operator on points: an array, or an index that is already built."""

from typing import Any

from voxnear._arrays.call import Array
from voxnear._arrays.device import to_device
from voxnear._structures.search import NeighborIndex


def index_of(
    points: Array | NeighborIndex, row_splits: Array | None, device: Any, stream: Any
) -> NeighborIndex:
    """`points` if it is an index, else a new index of them."""
    if not isinstance(points, NeighborIndex):
        return NeighborIndex(points, row_splits, device=device, stream=stream)
    if row_splits is not None:
        raise ValueError("row_splits cannot be given with an index, which has its own")
    if device is not None and to_device(device).name != points.device:
        raise ValueError(f"device is {to_device(device).name}, but the index is on {points.device}")
    return points
