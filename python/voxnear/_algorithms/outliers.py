"""The statistical outlier filter, whole and in steps for a cloud that comes in pieces.

The steps take NumPy arrays, and give the whole call's answer however the cloud is cut or ordered:
`scores` of each piece; the least and greatest finite score of all; `tally` of each piece, summed;
and `mark` of each piece.
"""

from typing import Any

import numpy as np

from voxnear import _core
from voxnear._algorithms.clouds import index_of
from voxnear._arrays.arguments import integer, number
from voxnear._arrays.call import Array
from voxnear._arrays.points import shaped
from voxnear._structures.search import NeighborIndex


def outliers(
    points: Array | NeighborIndex,
    k: int = 16,
    row_splits: Array | None = None,
    sigma: float = 2.0,
    *,
    lengths: Array | None = None,
    batch: Array | None = None,
    device: Any = None,
    stream: Any = None,
) -> Array:
    """Marks the points that lie unusually far from their neighbours.

    An outlier's mean distance to its k nearest, itself included, exceeds its cloud's mean of those
    by `sigma` sample deviations. Points that are not finite are outliers too.

    Args:
        points: `[N, d]` points, or a `NeighborIndex` of them.
        k: how many neighbours to measure; at least 2.
        row_splits: `[B + 1]` offsets of the clouds of a batch.
        lengths, batch: the other ways to give a batch, as for `NeighborIndex`.
        sigma: 0 or more; a larger one marks fewer points.

    Returns:
        `[N]` bools, the same on every device and for every order of the rows.

    Raises:
        ValueError, TypeError: an argument, which the message names, is not as described.

    Examples:
        >>> voxnear.outliers([[0], [1], [2], [3], [50]], k=2, sigma=1).tolist()
        [False, False, False, False, True]
    """
    k, sigma = integer(k, "k"), number(sigma, "sigma")
    index = index_of(
        points, row_splits, device, stream, lengths=lengths, batch=batch, meant="sigma"
    )
    with index._call(None, stream) as call:
        return call.result(
            shaped(_core.outliers(index._index, k, sigma, call.stream), index._leading)
        )


def scores(indices: Array, distances: Array) -> Array:
    """Each point's mean distance, from its `[Q, k]` kNN result; infinity if it is not finite."""
    found = np.where(indices < 0, np.int32(-1), np.int32(0))
    return _core.outlier_scores(found, np.ascontiguousarray(distances)).numpy()


def tally(scores: Array, low: float, high: float) -> Array:
    """Exact sums of a piece's scores, as uint64 words that add to those of other pieces."""
    return np.array(_core.tally_scores(np.ascontiguousarray(scores), low, high), np.uint64)


def mark(scores: Array, low: float, high: float, total: Array, sigma: float) -> Array:
    """The outliers of a piece, given the sum of all pieces' tallies."""
    piece = np.ascontiguousarray(scores)
    return _core.mark_outliers(piece, low, high, total.tolist(), number(sigma, "sigma")).numpy()
