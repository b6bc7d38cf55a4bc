"""One point for each voxel, from tiles that are cut between voxels.

A tile holds each of its voxels whole and in the order of its rows, so the call in memory gives the
same sums there. A voxel then goes to the chunk of its first point, and so comes in its turn.
"""

from collections.abc import Mapping
from functools import partial
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

import voxnear
from voxnear import Downsampled
from voxnear.dask._arguments import as_points, as_rows_of, device_name, no_rows, rows_in_tile
from voxnear.dask._graph import Piece
from voxnear.dask._tiles import Tiling


def _voxels(size: NDArray[Any], origin: NDArray[Any], block: NDArray[Any], first: int) -> Any:
    with np.errstate(all="ignore"):
        voxels = np.floor((block.astype(np.float64, copy=False) - origin) / size + 0.5)
    if not (fits := (voxels >= -(2.0**63)) & (voxels < 2.0**63)).all():
        for row in np.flatnonzero(np.isfinite(block).all(axis=1) & ~fits.all(axis=1))[:1]:
            raise ValueError(
                f"points must lie in voxels with int64 coordinates, but row {first + row} does"
                " not; use a larger voxel_size or a nearer origin"
            )
    return voxels


def voxel_tiling(
    points: Any, voxel_size: Any, origin: Any, size: int, carried: list[Any]
) -> Tiling:
    """Tiles that each hold their voxels whole."""
    steps, centre = (np.asarray(each, np.float64) for each in (voxel_size, origin))
    return Tiling(points, None, size, carried, partial(_voxels, steps, centre))


def _merge(
    tile: Piece, names: tuple[Any, ...] | None, options: dict[str, Any]
) -> tuple[Piece, ...]:
    """The voxels by their first rows; those rows alone; and each point's voxel in the tile."""
    rows, points, *carried = tile
    features = (
        next(iter(carried), None) if names is None else dict(zip(names, carried, strict=True))
    )
    merged, reduced, _, inverse = voxnear.voxel_downsample(points, features=features, **options)
    fields = [reduced] * len(carried) if names is None else reduced.values()  # type: ignore[union-attr]
    firsts = rows[np.flatnonzero(np.diff(np.maximum.accumulate(inverse), prepend=-1))]
    return (firsts, merged, *fields), (firsts,), (rows, inverse)


def _renumber(inverse: Piece, numbers: Piece) -> Piece:
    return inverse[0], numbers[1][inverse[1]]


def _row_splits(starts: NDArray[Any]) -> Piece:
    return (starts[[0, -1]],)


def voxel_downsample(
    points: Any,
    voxel_size: Any,
    *,
    features: Any = None,
    reduce: str | Mapping[str, str] = "mean",
    keep: str | None = None,
    origin: Any = 0.0,
    tile_size: int | None = None,
    device: Any = None,
) -> Downsampled:
    """`voxnear.voxel_downsample`, as Dask arrays, with the voxels in the order of their first rows.

    `features` is an array with a row for each point, or a dict of those. Chunk i of the voxels has
    those whose first point is in chunk i of the points, so its size is not known beforehand.
    `inverse` is int64. One task holds all points of a voxel, however many those are.

    `voxel_size`, `reduce`, `keep` and `origin` are those of the call in memory.
    """
    points = as_points(points, 3)
    if isinstance(features, Mapping):
        names = tuple(features)
        carried = [as_rows_of(points, features[name], f"features[{name!r}]") for name in names]
    else:
        names, carried = (
            None,
            [] if features is None else [as_rows_of(points, features, "features")],
        )
    options = {"voxel_size": voxel_size, "reduce": reduce, "keep": keep, "origin": origin}
    empty = (np.empty(0, np.int64), *map(no_rows, [points, *carried]))
    like = _merge(empty, names, options)[0][1:]
    options["device"] = device_name(device)

    tiling = voxel_tiling(points, voxel_size, origin, rows_in_tile(tile_size), carried)
    graph, tiles = tiling.graph, tiling.points
    merged = {at: graph.add(_merge, tile, names, options) for at, tile in tiles.pieces.items()}
    voxels, firsts, inverses = (
        {at: graph.add(getitem, each, part) for at, each in merged.items()} for part in range(3)
    )
    numbers, starts = tiles.number(firsts)
    inverses = {at: graph.add(_renumber, inverses[at], numbers[at]) for at in inverses}

    kept, *fields = tiles.selection(voxels, like)
    return Downsampled(
        kept,
        next(iter(fields), None) if names is None else dict(zip(names, fields, strict=True)),
        graph.arrays([graph.add(_row_splits, starts)], [2], empty[:1])[0],
        tiles.arrays(inverses, (np.full(1, -1, np.int64),))[0],
    )
