"""One point for each voxel."""

from typing import Any, NamedTuple

import numpy as np

from voxnear import _core
from voxnear._arrays.arguments import choice, number
from voxnear._arrays.call import Array, Call


class Downsampled(NamedTuple):
    """Voxels, member after member, in the order of their first points."""

    points: Array
    features: Array | None
    row_splits: Array
    inverse: Array


def _triple(value: Any, name: str) -> list[float]:
    values = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(values, (tuple, list)):
        return [number(values, name)] * 3
    if np.shape(values) != (3,):
        raise ValueError(f"{name} must be one number or three, but is {value!r}")
    return [number(each, name) for each in values]


def voxel_downsample(
    points: Array,
    voxel_size: Any,
    row_splits: Array | None = None,
    features: Array | None = None,
    reduce: str = "mean",
    *,
    origin: Any = 0.0,
    device: Any = None,
    stream: Any = None,
) -> Downsampled:
    """Merges the points that share a voxel, which is `floor((p - origin) / voxel_size + 0.5)`.

    `reduce` is "mean", "first", "sum", "min" or "max", and applies to `features`. A voxel's point
    is its centroid, or its first point for "first". `inverse` is each point's voxel, or -1 if the
    point is not finite. The bytes are the same on every device and in every run.
    """
    with Call.build(points, device, stream) as call:
        merged, reduced, splits, inverse = _core.voxel_downsample(
            call.array(points, "points", "float64"),
            _triple(voxel_size, "voxel_size"),
            _triple(origin, "origin"),
            call.optional(row_splits, "row_splits"),
            call.optional(features, "features"),
            choice(reduce, "reduce", ("mean", "first", "sum", "min", "max")),
            call.device,
            call.stream,
        )
        return Downsampled(
            call.result(merged),
            None if reduced is None else call.result(reduced),
            call.result(splits),
            call.result(inverse),
        )
