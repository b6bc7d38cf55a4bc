"""What the readers return, and the steps that they share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

NO_FACES: Integers = np.empty((0, 3), np.int32)

# Rounding to float32 is visible from this share of a cloud's spread, or from 5 mm in metres. A few
# stray points far outside an ordinary cloud do not count.
_VISIBLE_SHARE = 1e-5
_VISIBLE_LENGTH = 0.005
_STRAY_SHARE = 0.05
_SAMPLE_ROWS = 2000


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


def outgrows_float32(table: Floats) -> bool:
    """Whether rounding to float32 would visibly move these rows, which were read from text."""
    finite = np.flatnonzero(np.isfinite(table).all(axis=1))
    if len(finite) == 0:
        return False
    sample = table[finite[:: len(finite) // _SAMPLE_ROWS + 1]]
    with np.errstate(all="ignore"):
        rounded = sample.astype(np.float32)
        spread = np.ptp(np.quantile(sample, [0.1, 0.9], axis=0), axis=0).max()
        moved = np.abs(rounded - sample) > min(_VISIBLE_SHARE * spread, _VISIBLE_LENGTH)
    # A float32 that was printed with few digits moves too, but back to where it was.
    lost = sum(
        round(narrow, len(np.format_float_positional(written).partition(".")[2])) != written
        for written, narrow in zip(sample[moved].tolist(), rounded[moved].tolist(), strict=True)
    )
    return lost > _STRAY_SHARE * len(sample)


def narrow_text(points: Floats, declared: Sequence[np.dtype[Any]]) -> Floats:
    """Points read from text, in the declared precision unless that would visibly move them."""
    if precision_of(declared) == np.float64 or outgrows_float32(points):
        return points
    with np.errstate(all="ignore"):
        return points.astype(np.float32)
