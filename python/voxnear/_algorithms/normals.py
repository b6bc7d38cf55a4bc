"""Surface normals from each point's nearest neighbours."""

from typing import Any, NamedTuple

from voxnear import _core
from voxnear._algorithms.clouds import index_of
from voxnear._arrays.arguments import integer, number
from voxnear._arrays.call import Array, Call
from voxnear._arrays.gradients import is_recording, warn_of_dropped_gradient
from voxnear._arrays.points import Leading, flattened, shaped, take_floats
from voxnear._structures.search import NeighborIndex


class Normals(NamedTuple):
    """`[N, 3]` unit normals, and the `[N, 3]` ascending eigenvalues of each point's covariance."""

    normals: Array
    eigenvalues: Array


def _places(call: Call, toward: Array | None, leading: Leading = None) -> Any:
    if toward is None:
        return None
    places = take_floats(call, toward, "toward")
    return flattened(places, "toward", leading) if places.ndim == 3 else places


def normals(
    points: Array | NeighborIndex,
    k: int = 16,
    row_splits: Array | None = None,
    radius: float | None = None,
    toward: Array | None = None,
    *,
    lengths: Array | None = None,
    batch: Array | None = None,
    device: Any = None,
    stream: Any = None,
) -> Normals:
    """The direction in which each point's k nearest, itself included, spread least.

    Args:
        points: `[N, 3]` points, or a `NeighborIndex` of them.
        k: how many neighbours to fit; at least 3.
        row_splits: `[B + 1]` offsets of the clouds of a batch.
        lengths, batch: the other ways to give a batch, as for `NeighborIndex`.
        radius: leaves out the neighbours that are farther than this.
        toward: where normals face: one place `[3]`, one for each point `[N, 3]`, or one for each
            cloud `[B, 3]`. Without it they have z >= 0.

    Returns:
        Normals and eigenvalues of the points' type, with the same bytes on every device. They are
        NaN for a point that is not finite or has fewer than three neighbours.

    Raises:
        ValueError, TypeError: an argument, which the message names, is not as described.

    Examples:
        >>> floor = [[0, 0, 0], [1, 0, 0], [0, 2, 0], [1, 2, 0]]
        >>> voxnear.normals(floor, k=4).normals[:, 2].tolist()
        [1.0, 1.0, 1.0, 1.0]
    """
    k = integer(k, "k")
    radius = None if radius is None else number(radius, "radius")
    index = index_of(
        points, row_splits, device, stream, lengths=lengths, batch=batch, meant="radius"
    )
    if index._needs_gradient and is_recording():
        warn_of_dropped_gradient("normals", None)
    with index._call(None, stream) as call:
        places = _places(call, toward, index._leading)
        arrays = _core.normals(index._index, k, radius, places, call.stream)
        return Normals(*(call.result(shaped(array, index._leading)) for array in arrays))


def normals_of_lists(points: Array, indices: Array, toward: Array | None = None) -> Normals:
    """The bytes of `normals`, from the result of a kNN search that was made elsewhere.

    `indices` is `[Q, k]` int32 rows of `points`, in the search's order, with -1 for those that are
    missing. `toward` is `[3]` or `[Q, 3]`.
    """
    with Call.build(points, None, None) as call:
        arrays = _core.normals_of_lists(
            call.array(points, "points"),
            call.array(indices, "indices"),
            _places(call, toward),
            call.stream,
        )
        return Normals(*map(call.result, arrays))
