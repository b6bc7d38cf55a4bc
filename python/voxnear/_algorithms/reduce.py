"""Rows of features reduced by a number that each has."""

from typing import Any

from voxnear import _core
from voxnear._arrays.arguments import choice, integer
from voxnear._arrays.call import Array, Call
from voxnear._arrays.gradients import warn_if_dropped

REDUCTIONS = ("mean", "sum", "min", "max")


def reduce_rows(
    features: Array,
    rows: Array,
    count: int,
    reduce: str = "mean",
    *,
    check: bool = True,
    device: Any = None,
    stream: Any = None,
) -> Array:
    """Row r of the result reduces the rows i of `features` for which `rows[i]` is r.

    It takes points' features to their voxels, or voxels' to their clouds. For gradients, use
    `voxnear.torch.reduce_rows`.

    Args:
        features: `[N, ...]` of a floating type. The 16-bit ones are summed in float32.
        rows: `[N]` int32 or int64, in any order. -1 skips a row.
        count: the number of rows of the result.
        reduce: "mean", "sum", "min" or "max". A NaN spreads.
        check: whether to refuse entries of `rows` that are out of range, which waits for a GPU. If
            not, they are skipped.

    Returns:
        `[count, ...]` of the features' type, with 0 where no row arrives. Every run gives the same
        bytes.

    Raises:
        ValueError, TypeError: an argument, which the message names, is not as described.
    """
    warn_if_dropped("reduce_rows", "voxnear.torch.reduce_rows", features)
    with Call.build(features, device, stream) as call:
        reduced, _ = _core.reduce_rows(
            call.array(features, "features", "float64"),
            call.array(rows, "rows", "int64"),
            integer(count, "count"),
            choice(reduce, "reduce", REDUCTIONS),
            False,
            bool(check),
            call.device,
            call.stream,
        )
        return call.result(reduced)
