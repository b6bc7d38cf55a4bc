"""Arguments as Dask arrays that are cut along their rows alone.

The other arguments are checked by making the call in memory on `no_rows`, so the errors are its.
"""

import math
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from voxnear._arrays.arguments import integer
from voxnear._arrays.call import Call
from voxnear._arrays.points import take_points

# Dask's cost for the tasks of this many rows is small beside the work, which takes about 400 MB.
DEFAULT_ROWS = 1_000_000
_USUAL_K = 16


def no_rows(array: Any) -> NDArray[Any]:
    return np.empty((0, *array.shape[1:]), array.dtype)


def positive(value: Any, name: str) -> int:
    if (number := integer(value, name, bits=32)) < 1:
        raise ValueError(f"{name} must be at least 1, but is {number}")
    return number


def rows_in_tile(tile_size: int | None, k: int = 1) -> int:
    """The argument `tile_size`. By default a larger k gets smaller tiles, for the same memory."""
    if tile_size is None:
        return max(DEFAULT_ROWS * _USUAL_K // max(k, _USUAL_K), 1)
    return positive(tile_size, "tile_size")


def _lazy(array: Any) -> Any:
    if not isinstance(array, da.Array):
        array = array if hasattr(array, "ndim") else np.asarray(array)
        chunks = (DEFAULT_ROWS, *[-1] * array.ndim)[: array.ndim]
        return da.from_array(array, chunks, name=False, asarray=True)
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def _floats(block: NDArray[Any], name: str, dtype: str | None) -> NDArray[Any]:
    with Call.build(block, None, None) as call:
        taken = take_points(call, block, name, dtype=dtype).array
        return taken if isinstance(taken, np.ndarray) else np.asarray(call.result(taken))


def as_points(points: Any, name: str = "points") -> Any:
    """`[N, d]` points of the type that a call in memory would give them."""
    return _as_floats(points, name, None)


def as_queries(queries: Any, points: Any) -> Any:
    """`[Q, d]` queries of the points' type, or None."""
    return None if queries is None else _as_floats(queries, "queries", points.dtype.name)


def _as_floats(array: Any, name: str, dtype: str | None) -> Any:
    array = _lazy(array)
    if array.ndim != 2:
        raise ValueError(f"{name} must be [N, d], but is {list(array.shape)}")
    meta = _floats(no_rows(array), name, dtype)
    array = array.rechunk({1: -1})
    return array if meta.dtype == array.dtype else array.map_blocks(_floats, name, dtype, meta=meta)


def as_rows_of(points: Any, array: Any, name: str) -> Any:
    """An argument with a row for each point, in the points' chunks."""
    array = _lazy(array)
    if array.shape[:1] != points.shape[:1]:
        raise ValueError(
            f"{name} must have a row for each of the {len(points)} points,"
            f" but is {list(array.shape)}"
        )
    return array.rechunk((points.chunks[0], *[-1] * (array.ndim - 1)))
