"""Triangles from polygons and strips."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._extras import need
from voxnear._files.readers.geometry import Floats, Integers

# A fan folds where a triangle faces against its polygon, with a cosine of at least this size. That
# leaves alone a face too twisted to have an inside, and slivers that rounding has turned over.
_BACKWARDS = 0.9
_FLAT_SHARE = 1e-6


def _check_corners(
    corners: NDArray[Any], starts: Integers, vertices: int, place: Callable[[int], str], least: int
) -> Integers:
    valid = (corners >= least) & (corners < min(vertices, 1 << 31)) & (corners == np.floor(corners))
    if not valid.all():
        polygon = int(np.searchsorted(starts, np.argmin(valid), side="right")) - 1
        raise FormatError(f"{place(polygon)}: a corner is none of the {vertices} vertices")
    return corners.astype(np.int32)


def _normals(vertices: Floats, triangles: Integers) -> Floats:
    a, b, c = (vertices[corner].astype(np.float64) for corner in triangles.T)
    return np.cross(b - a, c - a)


def _clip_ears(vertices: Floats, polygon: Integers, normal: Floats) -> Integers:
    """Triangles for a concave polygon, which wind as it does."""
    earcut = need("mapbox_earcut", "reading a mesh with concave faces")
    flat = np.delete(vertices[polygon] - vertices[polygon[0]], np.argmax(np.abs(normal)), axis=1)
    ears = earcut.triangulate_float64(flat.astype(np.float64), np.array([len(flat)], np.uint32))
    triangles: Integers = polygon[ears].reshape(-1, 3)
    backwards = _normals(vertices, triangles) @ normal < 0
    triangles[backwards] = triangles[backwards, ::-1]
    return triangles


def triangulate(
    sizes: Integers, corners: NDArray[Any], vertices: Floats, place: Callable[[int], str]
) -> Integers:
    """Triangles for polygons of these sizes, in their order. `place` names one in messages.

    A polygon becomes the fan around its first corner, unless that fan folds over itself.
    """
    sizes = sizes.astype(np.int64)
    starts = np.cumsum(sizes) - sizes
    if (small := np.flatnonzero(sizes < 3)).size:
        raise FormatError(f"{place(small[0])}: a face has {sizes[small[0]]} corners, not 3 or more")
    corners = _check_corners(corners, starts, len(vertices), place, 0)
    if len(corners) == 3 * len(sizes):
        return corners.reshape(-1, 3)
    owner = np.repeat(np.arange(len(sizes)), sizes - 2)
    second = np.arange(len(owner)) + 2 * owner + 1
    triangles = np.stack([corners[starts[owner]], corners[second], corners[second + 1]], axis=1)

    firsts = starts - 2 * np.arange(len(sizes))  # of each polygon's triangles
    with np.errstate(all="ignore"):  # a polygon with a corner that is not finite keeps its fan
        normals = _normals(vertices, triangles)
        whole = np.add.reduceat(normals, firsts)
        along, lengths = np.einsum("ij,ij->i", normals, whole[owner]), np.linalg.norm(whole, axis=1)
        size = np.maximum(np.linalg.norm(normals, axis=1), _FLAT_SHARE * lengths[owner])
        folded = np.unique(owner[along < -_BACKWARDS * size * lengths[owner]])
    # A quadrilateral has just one other diagonal.
    quads = folded[sizes[folded] == 4]
    triangles[firsts[quads]] = corners[starts[quads, None] + [1, 2, 3]]
    triangles[firsts[quads] + 1] = corners[starts[quads, None] + [1, 3, 0]]
    used = np.ones(len(triangles), bool)
    for polygon in folded[sizes[folded] > 4]:
        start, first, size = starts[polygon], firsts[polygon], sizes[polygon]
        ears = _clip_ears(vertices, corners[start : start + size], whole[polygon])[: size - 2]
        if len(ears) > 0:  # corners on a straight line may give fewer
            triangles[first : first + len(ears)] = ears
            used[first + len(ears) : first + size - 2] = False
    return triangles[used]


def unroll_strips(sizes: Integers, corners: NDArray[Any], vertices: Floats) -> Integers:
    """The triangles of strips, all wound alike. A strip ends with its list, or at a -1."""
    ends = np.cumsum(sizes, dtype=np.int64)
    corners = _check_corners(corners, ends - sizes, len(vertices), "strip {}".format, -1)
    corners = np.concatenate([[-1], np.insert(corners, ends, -1), [-1]]).astype(np.int32)
    places = np.arange(len(corners))
    rank = places - np.maximum.accumulate(np.where(corners < 0, places, 0))
    a, b, c = corners[:-2], corners[1:-1], corners[2:]
    turned = rank[:-2] % 2 == 0
    triangles = np.stack([np.where(turned, b, a), np.where(turned, a, b), c], axis=1)
    # Writers join strips with triangles that repeat a corner.
    real: Integers = triangles[(triangles >= 0).all(axis=1) & (a != b) & (b != c) & (a != c)]
    return real
