"""The arguments of a search, in the form that the bindings take."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from voxnear import _core
from voxnear._arrays.arguments import index_dtype_name, integer, number
from voxnear._arrays.call import Array, Call
from voxnear._arrays.libraries import CUPY, NUMPY, TORCH, library_of


def search_options(
    *,
    exclude_self: bool,
    squared: bool = False,
    return_distances: bool = True,
    sort: bool = True,
    index_dtype: Any = "int32",
    scratch_bytes: int | None,
    check: bool,
) -> _core.SearchOptions:
    """The options that all searches share."""
    return _options(
        bool(exclude_self),
        bool(squared),
        bool(return_distances),
        bool(sort),
        index_dtype_name(index_dtype),
        None if scratch_bytes is None else integer(scratch_bytes, "scratch_bytes"),
        bool(check),
    )


@lru_cache(maxsize=64)  # making them anew would cost as much as a search for one query
def _options(
    exclude_self: bool,
    squared: bool,
    return_distances: bool,
    sort: bool,
    index_dtype: str,
    scratch_bytes: int | None,
    check: bool,
) -> _core.SearchOptions:
    options = _core.SearchOptions()
    options.exclude_self = exclude_self
    options.squared = squared
    options.return_distances = return_distances
    options.sort = sort
    options.index_dtype = index_dtype
    options.scratch_bytes = scratch_bytes
    options.check = check
    return options


def split_radius(call: Call, radius: Any) -> tuple[float, object | None]:
    """One radius for all queries, or an array with one for each."""
    if type(radius) is float:
        return radius, None
    if not isinstance(radius, (list, tuple)) and len(getattr(radius, "shape", ())) == 0:
        return number(radius, "radius"), None
    library = library_of(radius)
    if library is NUMPY:
        radius = np.asarray(call.array(radius, "radius"))
    if library is TORCH and not radius.is_floating_point():
        radius = radius.double()
    elif library in (NUMPY, CUPY) and radius.dtype.kind in "iu":
        radius = radius.astype(np.float64)
    return 0.0, call.array(radius, "radius")


def outputs(call: Call, out: Sequence[Array | None] | None, names: Sequence[str]) -> list[Any]:
    """The caller's arrays for the results called `names`, with None for those to allocate."""
    if out is None:
        return [None] * len(names)
    if not isinstance(out, (tuple, list)) or len(out) != len(names):
        given = (
            f"has {len(out)}" if isinstance(out, (tuple, list)) else f"is a {type(out).__name__}"
        )
        raise TypeError(f"out must be a tuple of {len(names)}, ({', '.join(names)}), but {given}")
    return [
        None if array is None else call.output(array, f"out.{name}")
        for array, name in zip(out, names, strict=True)
    ]


def results(call: Call, arrays: Sequence[Any], out: Sequence[Array | None] | None) -> list[Array]:
    """The results as the caller's arrays: those of `out` where given."""
    if out is None:
        return [None if array is None else call.result(array) for array in arrays]
    return [
        given if given is not None or array is None else call.result(array)
        for array, given in zip(arrays, out, strict=True)
    ]
