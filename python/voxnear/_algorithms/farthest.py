"""Farthest-point sampling."""

from typing import Any, NamedTuple

from voxnear import _core
from voxnear._algorithms.clouds import index_of
from voxnear._arrays.arguments import integer, number, plain, wide_rows
from voxnear._arrays.call import Array, Call
from voxnear._arrays.points import refuse_number, take_points
from voxnear._structures.search import NeighborIndex


class Samples(NamedTuple):
    """Member g's samples, in the order taken, are entries `row_splits[g]` up to `[g + 1]`."""

    indices: Array
    row_splits: Array


def _one_or_each(value: Any, name: str) -> int | list[int]:
    """One integer, or a list or an array with one for each member."""
    values = plain(value)
    if isinstance(values, (list, tuple)):
        return [integer(each, name) for each in values]
    return integer(values, name)


def _count_or_ratio(count: Any, ratio: Any) -> int | float | list[int]:
    """Whichever of the two arguments was given; a ratio is a float."""
    if (count is None) == (ratio is None):
        raise TypeError("give count or ratio, but not both")
    return _one_or_each(count, "count") if ratio is None else number(ratio, "ratio")


def _starts(start: Any) -> list[int]:
    """The argument `start` as the bindings take it."""
    starts = [] if start is None else _one_or_each(start, "start")
    return starts if isinstance(starts, list) else [starts]


def farthest_points(
    points: Array | NeighborIndex,
    count: Any = None,
    row_splits: Array | None = None,
    start: Any = None,
    *,
    ratio: float | None = None,
    lengths: Array | None = None,
    batch: Array | None = None,
    batch_size: int | None = None,
    index_dtype: Any = "int32",
    device: Any = None,
    stream: Any = None,
) -> Samples:
    """Picks points that are far apart: each is the one farthest from those picked before it.

    The result is exact, and the lowest row wins among equals. No row is taken twice, nor one that
    is not finite, so a small cloud gives all it has.

    Args:
        points: `[N, d]` or `[B, N, d]` points, or a `NeighborIndex`, whose metric then applies.
        count: how many to take from each cloud: one number, or one for each.
        row_splits: `[B + 1]` offsets of the clouds of a batch.
        start: the first sample, as a row within its cloud: one number, or one for each. Without it,
            or if that point is not finite, a cloud starts at its first finite row.
        ratio: takes `ceil(ratio * n)` from a cloud of n finite points, in place of `count`.
        lengths, batch, batch_size: the other ways to give a batch, as for `NeighborIndex`.
        index_dtype: int32 or int64.

    Returns:
        The samples' rows in the order taken, so that every prefix is a sampling too, and their row
        splits. They are the same on every device. For `[B, N, d]` points the indices are
        `[B, largest count]`, count within each cloud, and are padded with -1.

    Raises:
        ValueError, TypeError: an argument, which the message names, is not as described.

    Examples:
        >>> voxnear.farthest_points([[0], [1], [4], [9]], 3).indices.tolist()
        [0, 3, 2]
    """
    wanted, starts = _count_or_ratio(count, ratio), _starts(start)
    wide = wide_rows(index_dtype)
    refuse_number(row_splits, "start")
    if isinstance(points, NeighborIndex):
        index_of(points, row_splits, device, stream, lengths=lengths, batch=batch)
        call = points._call(None, stream)
    else:
        call = Call.build(points, device, stream)
    with call:
        rows, splits, leading = (
            (points._index, None, points._leading)
            if isinstance(points, NeighborIndex)
            else take_points(
                call, points, "points", row_splits, lengths=lengths, batch=batch, members=batch_size
            )
        )
        arrays = _core.farthest_points(
            rows,
            wanted,
            splits,
            starts,
            call.device,
            call.stream,
            dense=leading is not None,
            wide_indices=wide,
        )
        return Samples(*map(call.result, arrays))
