"""One point for each voxel."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from voxnear import _core
from voxnear._arrays.arguments import choice, number, plain
from voxnear._arrays.call import Array, Call
from voxnear._arrays.gradients import warn_if_dropped
from voxnear._arrays.points import shaped, take_points, take_rows

_REDUCTIONS = ("mean", "first", "sum", "min", "max", "mode", "lowest")
_KEPT = ("mean", "first", "lowest")


class Downsampled(NamedTuple):
    """Voxels, member after member, in the order that was asked for."""

    points: Array
    features: Array | None
    row_splits: Array
    inverse: Array


def _triple(value: Any, name: str) -> list[float]:
    values = plain(value)
    if not isinstance(values, (tuple, list)):
        return [number(values, name)] * 3
    if np.shape(values) != (3,):
        raise ValueError(f"{name} must be one number or three, but is {value!r}")
    return [number(each, name) for each in values]


def _fields(features: Any, reduce: Any) -> list[tuple[str, Array, str]]:
    """The name in errors, the array and the reduction of each feature."""
    if not isinstance(reduce, Mapping):
        choice(reduce, "reduce", _REDUCTIONS)
    if not isinstance(features, Mapping):
        if isinstance(reduce, Mapping):
            raise TypeError("reduce may be a dict only when features is one")
        return [] if features is None else [("features", features, reduce)]
    each = reduce if isinstance(reduce, Mapping) else dict.fromkeys(features, reduce)
    if each.keys() != features.keys():
        raise ValueError(f"reduce must have the keys of features, {[*features]}, but has {[*each]}")
    return [
        (f"features[{key!r}]", array, choice(each[key], f"reduce[{key!r}]", _REDUCTIONS))
        for key, array in features.items()
    ]


def voxel_downsample(
    points: Array,
    voxel_size: Any,
    row_splits: Array | None = None,
    features: Array | Mapping[str, Array] | None = None,
    reduce: str | Mapping[str, str] = "mean",
    *,
    lengths: Array | None = None,
    batch: Array | None = None,
    batch_size: int | None = None,
    keep: str | None = None,
    order: str = "first",
    origin: Any = 0.0,
    device: Any = None,
    stream: Any = None,
) -> Downsampled:
    """Merges the points that share a voxel, which is `floor((p - origin) / voxel_size + 0.5)`.

    By default the voxels are NOT in a `GridBatch`'s order. For features that go on a grid, pass
    `order="grid"`.

    Args:
        points: `[N, 3]` points.
        voxel_size, origin: one number, or one for each axis.
        row_splits: `[B + 1]` offsets of the clouds of a batch.
        lengths, batch, batch_size: the other ways to give a batch, as for `NeighborIndex`.
        features: an `[N, ...]` array, or a dict of them.
        reduce: how a voxel's features become one row, or a dict with a way for each: "mean", "sum",
            "min", "max", "mode" (the most frequent value; the least of several), "first", or
            "lowest" (the row of the point of least z).
        keep: the point that stands for a voxel: "mean", "first" or "lowest". By default it is
            `reduce` if that is one of these, and else "mean".
        order: "first" for the order of the voxels' first points, or "grid" for that of
            `GridBatch.from_points` with the same size and origin.

    Returns:
        The voxels' points; their features, in the form given; their row splits; and `inverse`, each
        point's voxel, or -1 if the point is not finite. The bytes are the same on every device.

    Raises:
        ValueError, TypeError: an argument, which the message names, is not as described, or an
            integer sum does not fit in 64 bits.

    Examples:
        >>> merged = voxnear.voxel_downsample([[0, 0, 0], [5, 0, 0], [0.25, 0, 0]], 1.0)
        >>> merged.points[:, 0].tolist(), merged.inverse.tolist()
        ([0.125, 5.0], [0, 1, 0])
    """
    fields = _fields(features, reduce)
    if keep is None:
        keep = reduce if isinstance(reduce, str) and reduce in _KEPT else "mean"
    given = (array for _, array, _ in fields)
    warn_if_dropped("voxel_downsample", "voxnear.torch.reduce_rows over inverse", points, *given)
    with Call.build(points, device, stream) as call:
        cloud = take_points(
            call, points, "points", row_splits, lengths=lengths, batch=batch, members=batch_size
        )
        merged, reduced, splits, inverse = _core.voxel_downsample(
            cloud.array,
            _triple(voxel_size, "voxel_size"),
            _triple(origin, "origin"),
            cloud.row_splits,
            [
                (name, take_rows(call, array, name, cloud.leading), how)
                for name, array, how in fields
            ],
            choice(keep, "keep", _KEPT),
            choice(order, "order", ("first", "grid")) == "grid",
            call.device,
            call.stream,
        )
        arrays = map(call.result, reduced)
        return Downsampled(
            call.result(merged),
            dict(zip(features, arrays, strict=True))
            if isinstance(features, Mapping)
            else next(arrays, None),
            call.result(splits),
            call.result(shaped(inverse, cloud.leading)),
        )
