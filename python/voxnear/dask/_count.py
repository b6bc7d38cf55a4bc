"""Counts within a radius across tiles.

A tile's *rim* is its points within the radius of a wall of its cell. Only rims travel, and a task
holds two of them, so a radius that spans many tiles costs time and no memory.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxnear import NeighborIndex
from voxnear._arrays.arguments import number
from voxnear.dask._arguments import as_points, as_queries, device_name, no_rows, rows_in_tile
from voxnear.dask._graph import Piece, Ref
from voxnear.dask._space import near_walls, touching, widened
from voxnear.dask._tiles import Tiling, take

# Up to this many, listing the nearest ends early in a crowd, where counting would go on.
_MOST_LISTED = 16


class Ball(NamedTuple):
    """A search within a radius. Counts above `enough` need not be exact."""

    radius: float
    device: str | None
    enough: int | None = None

    def rim(self, piece: Piece, cell: NDArray[Any]) -> Piece:
        return take(piece, near_walls(piece[1], widened(self.radius, piece[1]), cell))

    def facing(self, piece: Piece, box: NDArray[Any]) -> NDArray[Any]:
        """The positions of the points that can reach the box."""
        return touching(piece[1], widened(self.radius, piece[1]), box)

    def counts(self, points: Piece, queries: Piece) -> Any:
        index = NeighborIndex(points[1], device=self.device)
        asked = None if queries is points else queries[1]
        if self.enough is None or self.enough > _MOST_LISTED:
            return index.count(asked, self.radius)
        found = index.hybrid(asked, self.radius, self.enough, return_distances=False)
        return found.counts.astype(np.int64)


class Gather(NamedTuple):
    """A number for each query: what `measure` finds among some points, and how two such combine."""

    measure: Callable[[Ball, Piece, Piece], NDArray[Any]]
    combine: np.ufunc
    nothing: int


def _measure_tile(ball: Ball, gather: Gather, points: Piece | None, queries: Piece) -> Piece:
    if points is None:
        return queries[0], np.full(len(queries[0]), gather.nothing, np.int64)
    return queries[0], gather.measure(ball, points, queries)


def _measure_rim(
    ball: Ball, gather: Gather, points: Piece, queries: Piece, boxes: NDArray[Any]
) -> Piece:
    values = np.full(len(queries[0]), gather.nothing, np.int64)
    facing = ball.facing(queries, boxes[0])
    near = take(points, ball.facing(points, boxes[1]))
    values[facing] = gather.measure(ball, near, take(queries, facing))
    return queries[0], values


def _merge(combine: np.ufunc, whole: Piece, part: Piece) -> Piece:
    values, positions = whole[1].copy(), np.searchsorted(whole[0], part[0])
    values[positions] = combine(values[positions], part[1])
    return whole[0], values


def gather_within(
    tiling: Tiling,
    ball: Ball,
    gather: Gather,
    points: Mapping[int, Ref],
    queries: Mapping[int, Ref],
) -> dict[int, Ref]:
    """For each tile, the rows of its queries and their numbers, from the points of all tiles."""
    graph, merge = tiling.graph, partial(_merge, gather.combine)

    def rims_of(pieces: Mapping[int, Ref]) -> dict[int, Ref]:
        return {at: graph.add(Ball.rim, ball, pieces[at], tiling.cells[at]) for at in pieces}

    rims = rims_of(points)
    results = {}
    for tile, rim in (rims if queries is points else rims_of(queries)).items():
        parts = [graph.add(_measure_tile, ball, gather, points.get(tile), queries[tile])]
        for other in tiling.neighbors(tile, ball.radius):
            boxes = np.array([tiling.points.boxes[other], tiling.queries.boxes[tile]])
            parts.append(graph.add(_measure_rim, ball, gather, rims[other], rim, boxes))
        results[tile] = graph.fold(merge, parts)
    return results


def count_in_tiles(tiling: Tiling, ball: Ball) -> dict[int, Ref]:
    counting = Gather(Ball.counts, np.add, 0)
    return gather_within(tiling, ball, counting, tiling.points.pieces, tiling.queries.pieces)


def count(
    points: Any,
    queries: Any,
    radius: float,
    *,
    exclude_self: bool = False,
    tile_size: int | None = None,
    device: Any = None,
) -> Any:
    """The number of points within `radius` of each query, as `NeighborIndex.count` finds it.

    The result is a `[Q]` Dask array of int64, in the queries' chunks. `radius` is one number.
    `points`, `queries`, `exclude_self` and the errors are those of `knn`.
    """
    points = as_points(points)
    (queries, asked), radius = as_queries(queries, points), number(radius, "radius")
    none = None if queries is None else no_rows(queries)
    NeighborIndex(no_rows(points)).count(none, radius, exclude_self=exclude_self)
    ball = Ball(radius, device_name(device))
    tiling = Tiling(points, queries, rows_in_tile(tile_size))
    counts = count_in_tiles(tiling, ball)
    (result,) = tiling.queries.arrays(counts, (np.full(1, int(bool(exclude_self)), np.int64),))
    return result - 1 if exclude_self else result[asked]
