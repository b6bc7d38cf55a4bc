"""Neighbour lists under periodic boundary conditions."""

from typing import Any, NamedTuple

from voxnear import _core
from voxnear._arrays.arguments import index_dtype_name, number, plain
from voxnear._arrays.call import Array, Call
from voxnear._arrays.gradients import warn_if_dropped
from voxnear._arrays.points import take_floats, take_points


class PeriodicPairs(NamedTuple):
    """`[P, 2]` rows (i, j), their `[P, 3]` int32 shifts S, and the `[P]` lengths of
    `points[j] - points[i] + S @ cell`."""

    pairs: Array
    shifts: Array
    distances: Array


def _three_flags(periodic: Any) -> list[bool]:
    given = plain(periodic)
    flags = given if isinstance(given, (list, tuple)) else [given] * 3
    if len(flags) != 3 or not all(flag in (False, True) for flag in flags):
        raise ValueError(f"periodic must be one bool or three, but is {periodic!r}")
    return [bool(flag) for flag in flags]


def periodic_pairs(
    points: Array,
    radius: float,
    cell: Array,
    row_splits: Array | None = None,
    periodic: Any = True,
    half: bool = False,
    *,
    lengths: Array | None = None,
    batch: Array | None = None,
    index_dtype: Any = "int32",
    device: Any = None,
    stream: Any = None,
) -> PeriodicPairs:
    """Every pair of points, and of their images in a repeating cell, within `radius`.

    Cells may be skewed or smaller than the radius, and points may lie outside them. A point is
    paired with its own images, but not with itself. Points that are not finite have no pairs.

    Args:
        points: `[N, 3]` points. Pairs of `[B, N, 3]` points are rows of `points.reshape(-1, 3)`.
        radius: the largest distance of a pair.
        cell: three lengths, `[3, 3]` with the cell's vectors as rows, or `[B, 3, 3]`.
        row_splits: `[B + 1]` offsets of the systems of a batch. No pair spans two.
        periodic: whether space repeats: one bool, or one for each of the cell's vectors. A vector
            along which it does not repeat may be anything.
        half: keeps one of (i, j, S) and (j, i, -S): that with i < j or, if i is j, that whose first
            shift other than 0 is positive.
        lengths, batch: the other ways to give a batch, as for `NeighborIndex`.
        index_dtype: the type of the pairs, int32 or int64.

    Returns:
        Pairs, shifts and distances, sorted by i, j and S, with the same bytes on every device.

    Raises:
        ValueError, TypeError: an argument, which the message names, is not as described.
        MemoryError: the pairs do not fit.
    """
    warn_if_dropped("periodic_pairs", None, points, cell)
    radius, flags = number(radius, "radius"), _three_flags(periodic)
    with Call.build(points, device, stream) as call:
        cells = take_floats(call, cell, "cell")
        # With a cell for each, the last systems of a batch vector may be empty.
        members = cells.shape[0] if cells.ndim == 3 and batch is not None else None
        cloud = take_points(
            call, points, "points", row_splits, lengths=lengths, batch=batch, members=members
        )
        arrays = _core.periodic_pairs(
            cloud.array,
            radius,
            cells,
            cloud.row_splits,
            flags,
            bool(half),
            index_dtype_name(index_dtype),
            call.device,
            call.stream,
        )
        return PeriodicPairs(*map(call.result, arrays))
