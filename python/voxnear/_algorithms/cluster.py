"""Clusters of points by their density."""

from typing import Any

from voxnear import _core
from voxnear._algorithms.clouds import index_of
from voxnear._arrays.arguments import integer, number
from voxnear._arrays.call import Array
from voxnear._arrays.points import shaped
from voxnear._structures.search import NeighborIndex


def dbscan(
    points: Array | NeighborIndex,
    radius: float,
    min_points: int,
    row_splits: Array | None = None,
    *,
    lengths: Array | None = None,
    batch: Array | None = None,
    device: Any = None,
    stream: Any = None,
) -> Array:
    """Each point's cluster by DBSCAN, numbered as scikit-learn numbers them.

    Core points that are within `radius` of each other share a cluster. Any other point joins the
    lowest-numbered cluster that has a core point within `radius`, or is noise. Memory follows the
    points, however many pairs there are.

    Args:
        points: `[N, d]` points, or a `NeighborIndex` of them, whose metric then applies.
        radius: the largest distance between neighbours; scikit-learn's `eps`.
        min_points: how many neighbours, itself included, make a core point; at least 1.
        row_splits: `[B + 1]` offsets of the clouds of a batch. No cluster spans two.
        lengths, batch: the other ways to give a batch, as for `NeighborIndex`.

    Returns:
        `[N]` int32 labels, the same on every device. Clusters are numbered from 0 by their lowest
        core row, through the whole batch. Noise and points that are not finite are -1.

    Raises:
        ValueError, TypeError: an argument, which the message names, is not as described.

    Examples:
        >>> voxnear.dbscan([[0], [1], [5], [8], [9]], radius=1, min_points=2).tolist()
        [0, 0, -1, 1, 1]
    """
    radius, min_points = number(radius, "radius"), integer(min_points, "min_points")
    index = index_of(points, row_splits, device, stream, lengths=lengths, batch=batch)
    with index._call(None, stream) as call:
        labels = _core.dbscan(index._index, radius, min_points, call.stream)
        return call.result(shaped(labels, index._leading))
