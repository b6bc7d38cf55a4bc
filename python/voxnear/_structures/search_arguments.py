"""The arguments of a search, in the form that the bindings take."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from voxnear import _core
from voxnear._arrays.arguments import index_dtype_name, integer, number
from voxnear._arrays.call import Array, Call
from voxnear._arrays.points import Leading, flattened, shaped, take_floats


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


def split_radius(call: Call, radius: Any, leading: Leading) -> tuple[float, object | None]:
    """One radius for all queries, or an array with one for each."""
    if type(radius) is float:
        return radius, None
    if not isinstance(radius, (list, tuple)) and len(getattr(radius, "shape", ())) == 0:
        return number(radius, "radius"), None
    return 0.0, flattened(take_floats(call, radius, "radius"), "radius", leading)


def output(call: Call, array: Array, name: str, leading: Leading) -> Any:
    """The caller's array for a result with a row for each query."""
    return flattened(call.output(array, name), name, leading)


def outputs(
    call: Call, out: Sequence[Array | None] | None, names: Sequence[str], leading: Leading
) -> list[Any]:
    """The caller's arrays for the results called `names`, with None for those to allocate."""
    if out is None:
        return [None] * len(names)
    if not isinstance(out, (tuple, list)) or len(out) != len(names):
        given = (
            f"has {len(out)}" if isinstance(out, (tuple, list)) else f"is a {type(out).__name__}"
        )
        raise TypeError(f"out must be a tuple of {len(names)}, ({', '.join(names)}), but {given}")
    return [
        None if array is None else output(call, array, f"out.{name}", leading)
        for array, name in zip(out, names, strict=True)
    ]


def results(
    call: Call,
    arrays: Sequence[Any],
    out: Sequence[Array | None] | None = None,
    leading: Leading = None,
) -> list[Array]:
    """The results as the caller's arrays: those of `out` where given."""
    if leading is not None:
        arrays = [None if array is None else shaped(array, leading) for array in arrays]
    if out is None:
        return [None if array is None else call.result(array) for array in arrays]
    return [
        given if given is not None or array is None else call.result(array)
        for array, given in zip(arrays, out, strict=True)
    ]
