"""The first argument of an operator on points: an array, or an index that is already built."""

from typing import Any

from voxnear._arrays.call import Array
from voxnear._arrays.device import to_device
from voxnear._arrays.points import refuse_number
from voxnear._structures.search import NeighborIndex


def index_of(
    points: Array | NeighborIndex,
    row_splits: Array | None,
    device: Any,
    stream: Any,
    *,
    lengths: Array | None = None,
    batch: Array | None = None,
    meant: str | None = None,
) -> NeighborIndex:
    """`points` if it is an index, else a new index of them.

    `meant` names the argument that a number in the place of `row_splits` was probably meant for.
    A result with a row for each point goes back through `shaped(result, index._leading)`.
    """
    refuse_number(row_splits, meant)
    if not isinstance(points, NeighborIndex):
        return NeighborIndex(
            points, row_splits, device=device, lengths=lengths, batch=batch, stream=stream
        )
    for name, given in (("row_splits", row_splits), ("lengths", lengths), ("batch", batch)):
        if given is not None:
            raise ValueError(f"{name} cannot be given with an index, which has its own members")
    if device is not None and to_device(device).name != points.device:
        raise ValueError(f"device is {to_device(device).name}, but the index is on {points.device}")
    return points
