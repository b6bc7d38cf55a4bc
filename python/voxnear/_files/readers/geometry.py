"""What the readers return, and the steps that they share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

NO_FACES: Integers = np.empty((0, 3), np.int32)


class Mesh(NamedTuple):
    """`[V, 3]` vertices, and `[F, 3]` triangles that index them from 0."""

    vertices: Floats
    faces: Integers


def precision_of(types: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    """float32 if that holds all of these types exactly, else float64."""
    fits = all(np.can_cast(dtype, np.float32) for dtype in types)
    return np.dtype(np.float32 if fits else np.float64)


def stack_axes(axes: Sequence[NDArray[Any]]) -> Floats:
    """A new `[N, 3]` array from x, y and z of any type and byte order."""
    points = np.empty((len(axes[0]), 3), precision_of([axis.dtype for axis in axes]))
    with np.errstate(all="ignore"):  # signalling NaNs are data too
        for index, axis in enumerate(axes):
            points[:, index] = axis
    return points


def find_axes(names: Sequence[str]) -> list[int]:
    """The places of x, y and z, in either case, among a header's fields."""
    lowered = [name.lower() for name in names]
    if any(lowered.count(axis) != 1 for axis in "xyz"):
        raise FormatError(f"x, y and z must each be a field once, but they are {list(names)}")
    return [lowered.index(axis) for axis in "xyz"]


def check_holds(claimed: int, what: str, held: int) -> None:
    """Refuses a header that claims more than its file holds. Call it before allocating."""
    if claimed > held:
        raise FormatError(
            f"the file is cut: its header gives {claimed} {what}, but it holds {max(held, 0)}"
        )


def check_nothing_left(
    rest: bytes | memoryview, record_bytes: int, claimed: int, what: str
) -> None:
    """Refuses a file with a record or more after the last that its header gives. Padding may
    follow."""
    if len(rest) >= record_bytes and bytes(rest).strip(b"\0\x1a \t\r\n"):
        raise FormatError(
            f"its header gives {claimed} {what}, but {len(rest)} more bytes follow them;"
            " the header is wrong, or its writer was not closed"
        )


def triangulate(
    sizes: Integers, corners: NDArray[Any], vertices: int, place: Callable[[int], str]
) -> Integers:
    """Fans of triangles for polygons of these sizes. `place` names a polygon in messages."""
    sizes = sizes.astype(np.int64)
    starts = np.cumsum(sizes) - sizes
    if (small := np.flatnonzero(sizes < 3)).size:
        raise FormatError(f"{place(small[0])}: a face has {sizes[small[0]]} corners, not 3 or more")
    valid = (corners >= 0) & (corners < min(vertices, 1 << 31)) & (corners == np.floor(corners))
    if not valid.all():
        polygon = int(np.searchsorted(starts, np.argmin(valid), side="right")) - 1
        raise FormatError(f"{place(polygon)}: a corner is none of the {vertices} vertices")
    corners = corners.astype(np.int32)
    if len(corners) == 3 * len(sizes):
        return corners.reshape(-1, 3)
    owner = np.repeat(np.arange(len(sizes)), sizes - 2)
    second = np.arange(len(owner)) + 2 * owner + 1
    return np.stack([corners[starts[owner]], corners[second], corners[second + 1]], axis=1)
