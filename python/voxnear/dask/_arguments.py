"""Arguments as Dask arrays that are cut along their rows alone.

The other arguments are checked by making the call in memory on `no_rows`, so the errors are its.
"""

import math
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from voxnear._arrays.arguments import integer
from voxnear._arrays.call import HOST, Call
from voxnear._arrays.device import CPU, to_device
from voxnear._arrays.libraries import NUMPY, library_of
from voxnear._arrays.points import take_floats, take_points
from voxnear.dask._graph import Graph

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


def device_name(device: Any) -> str | None:
    """The argument `device` as a name, which can travel. Only the workers need have that device."""
    if device is None:
        return None
    return str(device) if str(device) in ("cuda", "xpu") else to_device(device).name


def _views(array: NDArray[Any]) -> Any:
    """A mapped file in chunks. `from_array` would copy all of it into memory."""
    graph, begins = Graph(), range(0, len(array) or 1, DEFAULT_ROWS)
    chunks = [np.asarray(array[at : at + DEFAULT_ROWS]) for at in begins]
    blocks = [graph.constant((chunk,)) for chunk in chunks]
    return graph.arrays(blocks, list(map(len, chunks)), [no_rows(array)])[0]


def _as_numpy(call: Call, taken: Any) -> NDArray[Any]:
    return taken if isinstance(taken, np.ndarray) else np.asarray(call.result(taken))


def _plain(array: Any, name: str, list_dtype: str | None = None) -> NDArray[Any]:
    """An array in memory as NumPy's. Only coordinates have a `list_dtype`, and may be widened."""
    with Call(CPU, HOST) as call:
        if not str(getattr(array, "dtype", "")).endswith("bfloat16"):
            return _as_numpy(call, call.array(array, name, list_dtype))
        if list_dtype is None:
            raise TypeError(f"{name} cannot be bfloat16 on Dask, whose chunks are NumPy's")
        return _as_numpy(call, take_floats(call, array, name))


def _tidy(array: Any, name: str) -> Any:
    """A Dask array in plain NumPy chunks of known sizes."""
    if type(array._meta) is not np.ndarray:  # such as a masked array, which `_plain` may refuse
        array = array.map_blocks(_plain, name, meta=np.empty((0,) * array.ndim, array.dtype))
    if math.isnan(array.size):
        array = array.copy().compute_chunk_sizes()
    # Dask cannot rechunk no rows, and broadcasts a single row to the empty chunks beside it.
    if array.ndim > 0 and len(array) <= 1:
        return array.blocks[int(np.argmax(array.chunks[0]))]
    return array


def _lazy(array: Any, name: str, list_dtype: str | None = None) -> Any:
    if isinstance(array, da.Array):
        return _tidy(array, name)
    if isinstance(array, np.memmap) and array.ndim > 0:
        return _views(array)
    # An array of Zarr or HDF5 only looks like NumPy's, and is read a chunk at a time.
    is_stored = library_of(array) is NUMPY and hasattr(array, "ndim")
    if isinstance(array, np.ndarray) or not is_stored:
        array = _plain(array, name, list_dtype)
    chunks = (DEFAULT_ROWS, *[-1] * array.ndim)[: array.ndim]
    return da.from_array(array, chunks, name=False, asarray=True)  # which copies NumPy's


def _floats(block: NDArray[Any], name: str, dtype: str | None) -> NDArray[Any]:
    with Call.build(block, None, None) as call:
        return _as_numpy(call, take_points(call, block, name, dtype=dtype).array)


def as_points(points: Any, axes: int | None = None) -> Any:
    """`[N, d]` points of the type that a call in memory would give them. `axes` demands a d."""
    return _as_floats(_lazy(points, "points", "float64"), "points", None, axes)


def as_queries(queries: Any, points: Any) -> tuple[Any, int | slice]:
    """`[Q, d]` queries of the points' type, or None; and the rows of a result that answer them.

    One query of `[d]` is answered by row 0, which drops the leading axis.
    """
    if queries is None:
        return None, slice(None)
    dtype, axes = points.dtype.name, points.shape[1]
    array = _lazy(queries, "queries", dtype)
    if array.shape == (axes,):
        return _as_floats(array[None], "queries", dtype, axes), 0
    return _as_floats(array, "queries", dtype, axes), slice(None)


def _as_floats(array: Any, name: str, dtype: str | None, axes: int | None) -> Any:
    if array.ndim != 2 or array.shape[1] != (axes or max(array.shape[1], 1)):
        raise ValueError(f"{name} must be [N, {axes or 'd'}], but is {list(array.shape)}")
    meta = _floats(no_rows(array), name, dtype)
    array = array.rechunk({1: -1})
    return array if meta.dtype == array.dtype else array.map_blocks(_floats, name, dtype, meta=meta)


def as_rows_of(points: Any, array: Any, name: str) -> Any:
    """An argument with a row for each point, in the points' chunks."""
    array = _lazy(array, name)
    if array.shape[:1] != points.shape[:1]:
        raise ValueError(
            f"{name} must have a row for each of the {len(points)} points,"
            f" but is {list(array.shape)}"
        )
    return array.rechunk((points.chunks[0], *[-1] * (array.ndim - 1)))
