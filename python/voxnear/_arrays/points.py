"""Points as people hold them, in the one form that the bindings take.

Every call that takes points or queries reads::

    with Call.build(points, device, stream) as call:
        cloud = take_points(call, points, "points", row_splits, lengths=lengths, batch=batch)
        scores = _core.score(cloud.array, cloud.row_splits, call.stream)
        return call.result(shaped(scores, cloud.leading))

The padding of a `[B, N, d]` batch stays in place, as NaN, which every operation skips. So no shape
depends on `lengths`, and nothing has to wait for them.
"""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from voxnear import _core
from voxnear._arrays.arguments import integer
from voxnear._arrays.call import Array, Call
from voxnear._arrays.device import CPU

# The axes that the caller has in place of the one axis of rows: () for a single point, (B, N) for a
# batch of equal members, or None if the rows came as they are.
Leading = tuple[int, ...] | None

# The names of element types. NumPy's arrays give them as objects, and the bindings' as strings.
_NAMES: dict[Any, str] = {name: name for name in _core.dtype_names()}
_NAMES |= {np.dtype(code): np.dtype(code).name for code in "?bhilqBHILQefd"}

_FLOAT_FOR = dict.fromkeys(_NAMES.values(), "float64")
_FLOAT_FOR |= dict.fromkeys(("float16", "bfloat16", "float32"), "float32")
_WIDE_INTEGERS = ("int32", "int64", "uint32", "uint64")


class Points(NamedTuple):
    """`[N, d]` float32 or float64 points and their row splits, as arguments for the bindings."""

    array: Any
    row_splits: Any
    leading: Leading


def take_points(
    call: Call,
    points: Array,
    name: str,
    row_splits: Array | None = None,
    *,
    lengths: Array | None = None,
    batch: Array | None = None,
    members: int | None = None,
    dtype: str | None = None,
    axes: int | None = None,
    check: bool = True,
) -> Points:
    """The argument `name`, with whichever description of its members was given.

    Args:
        points: `[N, d]`, `[B, N, d]`, or `[d]` if `axes` is given, of any numbers.
        row_splits, batch: the members of `[N, d]` points, as offsets or as each row's member.
        lengths: `[B]`, how many rows of each member of `[B, N, d]` points are not padding.
        members: how many members there must be, if that is known.
        dtype: the type that the points must take without loss. By default, integers become
            float64 and the half types float32.
        axes: d, for queries. Those of a single member may then have any leading axes.
        check: whether to check values that are on a GPU, which waits for it.
    """
    array: Any = call.array(points, name, dtype or "float64")
    given = _NAMES[array.dtype]
    splits, leading = None, None
    if array.ndim != 2 or not (row_splits is lengths is batch is None):
        splits, leading = _members(
            call, array.shape, name, row_splits, lengths, batch, members, axes, check
        )
    wanted = dtype or _FLOAT_FOR[given]
    if given != wanted or lengths is not None:
        real_rows = None if lengths is None else _lengths(call, lengths, array.shape, check)
        array = _to_floats(call, array, name, wanted, real_rows, check)
    if leading is not None:
        array = array.reshape((math.prod(leading), array.shape[-1]))
    return Points(array, splits, leading)


def take_coordinates(
    call: Call,
    ijk: Array,
    row_splits: Array | None,
    *,
    lengths: Array | None,
    batch: Array | None,
    members: int | None = None,
    axes: int | None = None,
    check: bool = True,
) -> Points:
    """`take_points` for integer coordinates. Only with `lengths` do they become float64, since no
    integer can stand for padding."""
    array: Any = call.array(ijk, "ijk")
    if array.ndim == 2 and row_splits is lengths is batch is None:
        return Points(array, None, None)
    splits, leading = _members(
        call, array.shape, "ijk", row_splits, lengths, batch, members, axes, check
    )
    if lengths is not None:
        real_rows = _lengths(call, lengths, array.shape, check)
        array = _to_floats(call, _integers(array, "ijk"), "ijk", "float64", real_rows, check)
    if leading is not None:
        array = array.reshape((math.prod(leading), array.shape[-1]))
    return Points(array, splits, leading)


def take_floats(call: Call, array: Array, name: str) -> Any:
    """An argument of any shape as float32 or float64, by the rule for points."""
    taken: Any = call.array(array, name, "float64")
    given = _NAMES[taken.dtype]
    wanted = _FLOAT_FOR[given]
    return taken if given == wanted else _to_floats(call, taken, name, wanted, None, check=False)


def take_rows(call: Call, array: Array, name: str, leading: Leading) -> Any:
    """An argument with a row for each point, such as features, with its leading axes as one."""
    return flattened(call.array(array, name), name, leading)


def flattened(array: Any, name: str, leading: Leading) -> Any:
    """`take_rows` for an array that the call has taken already."""
    if leading is None:
        return array
    shape = tuple(array.shape)
    if shape[: len(leading)] != leading:
        raise ValueError(
            f"{name} must start with the axes {list(leading)}, but has shape {list(shape)}"
        )
    return array.reshape((math.prod(leading), *shape[len(leading) :]))


def shaped(result: _core.Array, leading: Leading) -> _core.Array:
    """A result with a row for each point, under the caller's leading axes."""
    return result if leading is None else result.reshape((*leading, *result.shape[1:]))


def count_within_members(call: Call, indices: Any, leading: Leading) -> None:
    """Makes rows of points that came as `[B, N, d]` count from their own member's first."""
    if leading is not None and leading[0] > 1:
        _core.count_within_members(indices, leading[1], call.stream)


def take_batch(call: Call, batch: Array, name: str, rows: int) -> Any:
    """A vector with the member of each of `rows` rows."""
    array = _integers(call.array(batch, name, "int64"), name)
    if tuple(array.shape) != (rows,):
        raise ValueError(f"{name} must have shape [{rows}], but has {list(array.shape)}")
    return array


def count_members(call: Call, batch: Any, name: str, members: int | None, check: bool) -> int:
    """How many members a taken batch vector has. `members` is that number, if it is known."""
    if members is not None and integer(members, "batch_size", bits=32) < 0:
        raise ValueError(f"batch_size must not be negative, but is {members}")
    if not check:
        if members is None:
            raise ValueError("with check=False, a batch vector needs batch_size")
        return members
    needed = _core.count_members(batch, name, call.device, call.stream)
    if members is not None and members < needed:
        raise ValueError(f"{name} names member {needed - 1}, but there are only {members}")
    return needed if members is None else members


def refuse_number(row_splits: Any, meant: str | None) -> None:
    """Refuses a number as `row_splits`. `meant` is an argument that is easily put there."""
    if row_splits is None:
        return
    listed = isinstance(row_splits, (list, tuple))
    numbers = row_splits if listed else [row_splits]
    if numbers and all(
        isinstance(each, (float, np.floating) if listed else Real) for each in numbers
    ):
        hint = f"; if that is the {meant}, write {meant}={row_splits!r}" if meant else ""
        raise (TypeError if listed else ValueError)(
            f"row_splits must be [B + 1] int32 or int64 offsets, but is {row_splits!r}{hint}"
        )


def _members(
    call: Call,
    shape: Any,
    name: str,
    row_splits: Array | None,
    lengths: Array | None,
    batch: Array | None,
    members: int | None,
    axes: int | None,
    check: bool,
) -> tuple[Any, Leading]:
    """The row splits and the leading axes of points of this shape."""
    leading = tuple(shape[:-1])
    if lengths is not None and len(leading) != 2:
        raise ValueError(
            f"lengths needs {name} of shape [B, N, d], but that has shape {list(shape)}; "
            "for members that lie one after another, give row_splits or batch"
        )
    if len(leading) > 1:
        if row_splits is not None or batch is not None:
            raise ValueError(
                f"{name} of shape {list(shape)} is a batch already, so it takes no "
                f"{'batch' if row_splits is None else 'row_splits'}; give lengths if it is padded"
            )
        if axes is not None and members == 1:
            return None, leading
        if len(leading) > 2:
            raise ValueError(f"{name} must have shape [N, d] or [B, N, d], but has {list(shape)}")
        if members is not None and members != leading[0]:
            raise ValueError(f"{name} must have {members} members, but has shape {list(shape)}")
        return np.arange(leading[0] + 1) * leading[1], leading
    is_single = tuple(shape) == (axes,)
    if batch is None:
        splits = call.optional(row_splits, "row_splits")
    elif row_splits is not None:
        raise ValueError("give batch or row_splits, not both")
    else:
        taken = take_batch(call, batch, "batch", math.prod(leading))
        count = count_members(call, taken, "batch", members, check)
        splits = _core.splits_of_batch(taken, count, call.device, call.stream)
    return splits, () if is_single else None  # the bindings refuse any other shape


def _integers(array: Any, name: str) -> Any:
    if _NAMES[array.dtype] not in ("int32", "int64"):
        raise TypeError(f"{name} must be int32 or int64, but is {array.dtype}")
    return array


def _lengths(call: Call, lengths: Array, shape: Any, check: bool) -> Any:
    array = _integers(call.array(lengths, "lengths", "int64"), "lengths")
    if tuple(array.shape) != (shape[0],):
        raise ValueError(f"lengths must have shape [{shape[0]}], but has {list(array.shape)}")
    if isinstance(array, _core.Array):
        if not check and not array.is_cpu:
            return array
        stream = call.stream if array.device == call.device else _core.Stream()
        array = _core.copy_of(array, CPU, stream).numpy()
    if len(wrong := np.flatnonzero((array < 0) | (array > shape[1]))) > 0:
        raise ValueError(
            f"lengths must be 0 to {shape[1]}, but is {array[wrong[0]]} at position {wrong[0]}"
        )
    return array


def _to_floats(call: Call, array: Any, name: str, dtype: str, lengths: Any, check: bool) -> Any:
    given = _NAMES[array.dtype]
    if given == "bool":
        raise TypeError(f"{name} must hold integers or reals, but is bool")
    if (given, dtype) == ("float64", "float32"):
        raise TypeError(
            f"{name} must be float32 like the points, but is float64; convert it with "
            '.astype("float32") or .float(), or build the index from float64 points'
        )
    if array.ndim == 0:
        return array  # the bindings refuse its shape
    may_round = check and dtype == "float32" and given in _WIDE_INTEGERS
    exact_name = name if may_round else None
    return _core.to_floats(array, dtype, lengths, exact_name, call.device, call.stream)
