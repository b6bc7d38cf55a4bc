"""Farthest-point sampling as two operators: one whose size the host knows, and one that waits."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from voxnear import _core
from voxnear._algorithms.farthest import Samples
from voxnear._arrays.arguments import number, plain
from voxnear._arrays.call import Call
from voxnear._arrays.points import take_points
from voxnear.torch._clouds import Integers, as_points, as_tensors
from voxnear.torch._registration import register, size

# `offsets` are row splits that the host knows. `counts` has one for all members, or one for each.
_SCHEMA = (
    "(Tensor points, SymInt[]? offsets, Tensor? row_splits, Tensor? batch, Tensor? lengths, "
    "SymInt? batch_size, SymInt[] counts, float? ratio, SymInt[] start) -> (Tensor, Tensor)"
)


def _sample(
    waits: bool,
    points: Tensor,
    offsets: list[int] | None,
    row_splits: Tensor | None,
    batch: Tensor | None,
    lengths: Tensor | None,
    batch_size: int | None,
    counts: list[int],
    ratio: float | None,
    start: list[int],
) -> tuple[Tensor, Tensor]:
    check = waits or points.is_cpu
    with Call.build(points, None, None) as call:
        rows, splits, leading = take_points(
            call,
            points,
            "points",
            row_splits if offsets is None else offsets,
            lengths=lengths,
            batch=batch,
            members=batch_size,
            check=check,
        )
        wanted = ratio if ratio is not None else counts[0] if len(counts) == 1 else counts
        options = {"pad": not waits, "dense": leading is not None, "check": check}
        indices, ends = _core.farthest_points(
            rows, wanted, splits, start, call.device, call.stream, **options
        )
        return call.result(indices), call.result(ends)


def _fake(waits: bool, points: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    offsets, row_splits, batch, _, batch_size, counts, ratio, _ = rest
    unknown = torch.library.get_ctx().new_dynamic_size
    members: Any
    if points.dim() == 3:
        members = points.shape[0]
    elif batch is not None:
        members = unknown() if batch_size is None else batch_size
    elif row_splits is not None:
        members = row_splits.shape[0] - 1
    else:
        members = 1 if offsets is None else len(offsets) - 1
    if points.dim() == 3:
        shape = [members, max(counts, default=0) if ratio is None else unknown()]
    else:
        shape = [unknown() if waits else members * counts[0] if len(counts) == 1 else sum(counts)]
    return points.new_empty(shape, dtype=torch.int64), points.new_empty(
        members + 1, dtype=torch.int64
    )


_OPERATORS = {
    waits: register(name, _SCHEMA, partial(_sample, waits), partial(_fake, waits), waits=waits)
    for waits, name in ((True, "farthest_points"), (False, "farthest_points_capturable"))
}


def _sizes(values: Any, name: str) -> list[int]:
    """One integer, or one for each member, as a list."""
    values = plain(values)
    return [size(each, name) for each in (values if isinstance(values, Sequence) else [values])]


def _counts_within(rows: list[int], counts: list[int], ratio: float | None) -> list[int]:
    """What members of these sizes can give. Bad arguments are left for the operator to refuse."""
    if ratio is not None:
        return [math.ceil(ratio * own) for own in rows]
    if len(counts) not in (1, len(rows)):
        return counts
    return [min(own, counts[g % len(counts)]) for g, own in enumerate(rows)]


def farthest_points(
    points: Tensor,
    count: int | Integers | None = None,
    row_splits: Integers | None = None,
    start: int | Integers | None = None,
    *,
    ratio: float | None = None,
    lengths: Integers | None = None,
    batch: Integers | None = None,
    batch_size: int | None = None,
    check: bool = True,
) -> Samples:
    """`voxnear.farthest_points` as an operator, with int64 indices.

    It does not wait for a GPU if the host can tell the result's size: for one cloud, for row splits
    on the host, and for `[B, N, d]` points unless they have both `lengths` and `ratio`. It then
    cannot count the finite points, so the places that a cloud cannot fill hold -1.

    Args:
        points, count, row_splits, start, ratio, lengths, batch: as for the plain call.
        batch_size: the number of clouds of `batch`, if the last are empty or `check` is off.
        check: if off, `batch` or row splits on the GPU are not waited for either, and each cloud
            gets exactly `count` places.

    Returns:
        The samples' rows in the order taken, and their row splits. For `[B, N, d]` points they are
        `[B, largest count]`, and count within each cloud.

    Raises:
        ValueError, TypeError: an argument, which the message names, is not as described.
    """
    points = as_points(points, "points").detach()
    if (count is None) == (ratio is None):
        raise TypeError("give count or ratio, but not both")
    if ratio is not None:
        ratio = ratio if isinstance(ratio, float) else number(ratio, "ratio")
        if not 0 <= ratio <= 1:
            raise ValueError(f"ratio must be from 0 to 1, but is {ratio}")
    counts = [] if count is None else _sizes(count, "count")
    # To a compiler, the values of a tensor on the host are unknown too.
    hidden = isinstance(row_splits, Tensor) and (
        not row_splits.is_cpu or torch.compiler.is_compiling()
    )
    offsets = None if row_splits is None or hidden else _sizes(row_splits, "row_splits")

    if points.dim() == 3:
        if ratio is not None and lengths is None:
            counts, ratio = _counts_within([points.shape[1]], counts, ratio), None
        waits = ratio is not None
    elif hidden or batch is not None:
        waits = check or ratio is not None
    else:
        ends = [0, *points.shape[:1]] if offsets is None else offsets
        # PyTorch 2.4 cannot compile `itertools.pairwise`.
        rows = [max(ends[at] - ends[at - 1], 0) for at in range(1, len(ends))]
        counts, ratio, waits = _counts_within(rows, counts, ratio), None, False
    tensors = as_tensors(row_splits if hidden else None, batch, lengths)
    starts = [] if start is None else _sizes(start, "start")
    return Samples(*_OPERATORS[waits](points, offsets, *tensors, batch_size, counts, ratio, starts))
