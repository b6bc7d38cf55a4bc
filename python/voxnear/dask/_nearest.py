"""The k nearest across tiles, and the operators that reduce them.

Each tile is searched alone. A query whose k-th distance reaches a wall of its cell is *open*. It
goes, with that distance as its radius, to the tiles that its ball touches, which send back the
points that they find. A second search, among those and its first neighbours in the order of their
rows, gives what a search of the whole cloud would. Lists are reduced in the tile, and never travel.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import voxnear
from voxnear import KnnResult, NeighborIndex, Normals
from voxnear._algorithms.normals import normals_of_lists
from voxnear._algorithms.outliers import mark, scores, tally
from voxnear.dask._arguments import (
    as_points,
    as_queries,
    as_rows_of,
    device_name,
    no_rows,
    rows_in_tile,
)
from voxnear.dask._graph import Graph, Piece, Ref
from voxnear.dask._space import gaps, near_walls, probes, touching, widened, within
from voxnear.dask._tiles import Tiling, in_order, join, take

Reduce = Callable[[Piece, Piece, NDArray[Any], NDArray[Any]], Piece]
"""Results from queries, points, and the lists of indices into those points and of distances."""

Finish = Callable[[NDArray[Any], NDArray[Any]], Piece]
"""Results for some rows, from their normals and eigenvalues."""

_PROBE_HALVINGS = 9
_CACHED_INDICES = 1 << 16
# A task takes the balls, or the answers, of this many tiles: about those around a tile of a survey.
# At worst each is as large as a tile, and every tile asks every other.
_TILES_AT_ONCE = 8


class _Search(NamedTuple):
    k: int
    radius: float | None
    device: str | None
    reduce: Reduce

    def lists(self, points: NDArray[Any], queries: NDArray[Any] | None) -> tuple[Any, Any]:
        index = NeighborIndex(points, device=self.device)
        if self.radius is None:
            return index.knn(queries, self.k)
        return index.hybrid(queries, self.radius, self.k)[:2]


def _found(points: Piece, indices: NDArray[Any]) -> Piece:
    """The points that the lists name, each once."""
    is_named = np.zeros(len(points[0]) + 1, bool)
    is_named[indices] = True
    return take(points[:2], np.flatnonzero(is_named[:-1]))


def _search_tile(
    search: _Search, points: Piece | None, queries: Piece, cell: NDArray[Any]
) -> tuple[Piece, Piece, tuple[Piece, Piece]]:
    """Results from the tile alone; the open queries' balls; and those with their neighbours."""
    points = points or (queries[0][:0], queries[1][:0])
    indices, distances = search.lists(points[1], None if points is queries else queries[1])
    radii = distances[:, -1]
    if search.radius is not None:
        with np.errstate(over="ignore"):
            radii = np.minimum(radii, radii.dtype.type(search.radius))
    is_open = near_walls(queries[1], widened(radii, queries[1]), cell)
    still_open = take(queries, is_open)
    return (
        (queries[0], *search.reduce(queries, points, indices, distances)),
        (still_open[1], radii[is_open]),
        (still_open, _found(points, indices[is_open])),
    )


def _in_balls(search: _Search, points: Piece, centres: NDArray[Any], radii: NDArray[Any]) -> Piece:
    """The points that are among the k nearest inside some ball."""
    index = NeighborIndex(points[1], device=search.device)
    return _found(points, index.hybrid(centres, radii, search.k, return_distances=False).indices)


def _answer(search: _Search, points: Piece, box: NDArray[Any], balls: Piece) -> Piece:
    """This tile's candidates for the open queries of another."""
    reach = widened(balls[1], balls[0])
    centres, radii, reach = take((*balls, reach), touching(balls[0], reach, box))
    if len(centres) == 0:
        return take(points[:2], np.empty(0, np.intp))
    around = np.array([(centres.T - reach).min(axis=1), (centres.T + reach).max(axis=1)])
    return _in_balls(search, take(points[:2], within(points[1], around, box)), centres, radii)


def _answer_all(
    search: _Search, points: Piece, box: NDArray[Any], asked: list[Piece]
) -> list[Piece]:
    return [_answer(search, points, box, balls) for balls in asked]


def _shortlist(search: _Search, balls: Piece, answers: list[Piece]) -> Piece:
    """Several answers as one, which has at most k points for each query."""
    points = in_order(join(answers))
    return _in_balls(search, points, *balls) if len(points[0]) else points


def _settle(search: _Search, unsettled: tuple[Piece, Piece], answers: list[Piece]) -> Piece | None:
    """The results of the open queries, unless other tiles have nothing for them."""
    queries, own = unsettled
    if not any(len(rows) for rows, _ in answers):
        return None
    points = in_order(join([own, *answers]))
    return queries[0], *search.reduce(queries, points, *search.lists(points[1], queries[1]))


def _tiles_to_ask(tiling: Tiling, search: _Search) -> Iterator[tuple[int, list[int]]]:
    """For each tile, all others that can hold a neighbour of its queries.

    The sample is part of the cloud, so no place is farther from its k-th nearest in the cloud than
    from its k-th in the sample. The triangle inequality extends that from a probe to its part.
    """
    sample = NeighborIndex(tiling.sample.astype(np.float64))
    for tile in tiling.queries.pieces:
        box = tiling.queries.boxes[tile]
        centres, extent = probes(box, _PROBE_HALVINGS)
        kth = sample.knn(centres, min(search.k, len(tiling.sample) + 1)).distances[:, -1]
        radii = widened(kth + extent, tiling.like)
        if search.radius is not None:
            radii = np.minimum(radii, search.radius)
        reach = widened(radii + extent, tiling.like)
        others = tiling.neighbors(tile, radii.max())
        boxes = tiling.points.boxes
        yield tile, [at for at in others if (gaps(centres, centres, boxes[at]) <= reach).any()]


def _ask_around(tiling: Tiling, search: _Search, balls: Mapping[int, Ref]) -> dict[int, list[Ref]]:
    """The answers to each tile's balls.

    A tile answers several others in one task, so that Dask moves it, or reads it back from disk,
    once for them all.
    """
    add, points = tiling.graph.add, tiling.points
    askers, answers = defaultdict(list), defaultdict(list)
    for tile, others in _tiles_to_ask(tiling, search):
        for other in others:
            askers[other].append(tile)
    for tile, others in askers.items():
        for first in range(0, len(others), _TILES_AT_ONCE):
            group = others[first : first + _TILES_AT_ONCE]
            asked = [balls[other] for other in group]
            answered = add(_answer_all, search, points.pieces[tile], points.boxes[tile], asked)
            for at, other in enumerate(group):
                answers[other].append(add(operator.getitem, answered, at))
    return answers


def _reduce_nearest(tiling: Tiling, search: _Search, missing: Piece) -> list[Any]:
    add, patches = tiling.graph.add, {}
    searched = {
        tile: add(_search_tile, search, tiling.points.pieces.get(tile), queries, tiling.cells[tile])
        for tile, queries in tiling.queries.pieces.items()
    }
    results, balls, unsettled = (
        {tile: add(operator.getitem, each, part) for tile, each in searched.items()}
        for part in range(3)
    )
    for tile, answers in _ask_around(tiling, search, balls).items():
        while len(answers) > _TILES_AT_ONCE:
            shortlist = add(_shortlist, search, balls[tile], answers[:_TILES_AT_ONCE])
            answers = [*answers[_TILES_AT_ONCE:], shortlist]
        patches[tile] = add(_settle, search, unsettled[tile], answers)
    return tiling.queries.arrays(results, missing, patches)


def _nowhere(points: Any) -> NDArray[Any]:
    """One point that is not finite."""
    return np.full((1, points.shape[1]), np.nan, points.dtype)


def _rows_and_distances(
    exclude_self: bool, queries: Piece, points: Piece, indices: Any, distances: Any
) -> Piece:
    names, rows = np.append(points[0], -1), np.empty(indices.shape, np.int64)
    step = _CACHED_INDICES // indices.shape[1] + 1
    for at in range(0, len(rows), step):
        names.take(indices[at : at + step], out=rows[at : at + step], mode="wrap")
    if not exclude_self:
        return rows, distances
    is_other = rows != queries[0][:, None]
    is_other[is_other.all(axis=1), -1] = False  # copies in lower rows fill the list
    return tuple(each[is_other].reshape(len(rows), -1) for each in (rows, distances))


def knn(
    points: Any,
    queries: Any,
    k: int,
    *,
    exclude_self: bool = False,
    tile_size: int | None = None,
    device: Any = None,
) -> KnnResult:
    """The k nearest points of each query, as `NeighborIndex.knn` finds them.

    Args:
        points: `[N, d]`, a Dask array with any chunks, an array in memory, or one of Zarr or HDF5.
        queries: `[Q, d]` likewise, one of `[d]`, or None for the points themselves.
        k: how many neighbours to find.
        exclude_self: with no queries, leaves out each point's own row.
        tile_size: about how many points and queries one task holds. It never changes a result.
        device: where the workers search; by default on their CPUs.

    Returns:
        `[Q, k]` Dask arrays, in the queries' chunks, of int64 rows of all points and of distances.

    Raises:
        ValueError, TypeError: an argument, which the message names, is not as described.
    """
    points = as_points(points)
    queries, asked = as_queries(queries, points)
    missing = NeighborIndex(_nowhere(points)).knn(
        None if queries is None else _nowhere(queries),
        k,
        exclude_self=exclude_self,
        index_dtype="int64",
    )
    reduce = partial(_rows_and_distances, bool(exclude_self))
    search = _Search(int(k) + bool(exclude_self), None, device_name(device), reduce)
    tiling = Tiling(points, queries, rows_in_tile(tile_size, k))
    return KnnResult(*(each[asked] for each in _reduce_nearest(tiling, search, tuple(missing))))


def _fit(toward: Any, finish: Finish, queries: Piece, points: Piece, indices: Any, _: Any) -> Piece:
    places = queries[2] if len(queries) > 2 else toward
    return tuple(finish(*normals_of_lists(points[1], indices, places)))


def from_normals(
    finish: Finish,
    points: Any,
    k: int,
    radius: float | None,
    toward: Any,
    tile_size: int | None,
    device: Any,
) -> list[Any]:
    """What `finish` makes of each tile's normals, so that nothing else waits or travels."""
    points, carried = as_points(points, 3), []
    if np.ndim(toward) == 2 and np.shape(toward) != (1, 3):
        carried, toward = [as_rows_of(points, toward, "toward")], None
        voxnear.normals(no_rows(points), toward=no_rows(carried[0]))
    elif toward is not None:
        toward = np.asarray(toward).reshape(-1)
    missing = finish(*voxnear.normals(_nowhere(points), k, radius=radius, toward=toward))
    reduce = partial(_fit, toward, finish)
    search = _Search(int(k), radius and float(radius), device_name(device), reduce)
    tiling = Tiling(points, None, rows_in_tile(tile_size, k), carried)
    return _reduce_nearest(tiling, search, tuple(missing))


def normals(
    points: Any,
    k: int = 16,
    *,
    radius: float | None = None,
    toward: Any = None,
    tile_size: int | None = None,
    device: Any = None,
) -> Normals:
    """`voxnear.normals`, as two `[N, 3]` Dask arrays in the points' chunks.

    `k` and `radius` are as there. `toward` is one place, or `[N, 3]` with one for each point.
    """
    return Normals(*from_normals(Normals, points, k, radius, toward, tile_size, device))


def _score(_: Piece, __: Piece, indices: Any, distances: Any) -> Piece:
    return (scores(indices, distances),)


def _extremes(block: NDArray[Any]) -> NDArray[Any]:
    """The least finite score and the negated greatest, which both combine by their minimum."""
    finite = block[np.isfinite(block)]
    return np.array([finite.min(initial=np.inf), -finite.max(initial=-np.inf)])


def _tally(block: NDArray[Any], extremes: NDArray[Any]) -> Any:
    return tally(block, extremes[0], -extremes[1])


def _mark(block: NDArray[Any], extremes: NDArray[Any], total: Any, sigma: float) -> Piece:
    return (mark(block, extremes[0], -extremes[1], total, sigma),)


def outliers(
    points: Any,
    k: int = 16,
    *,
    sigma: float = 2.0,
    tile_size: int | None = None,
    device: Any = None,
) -> Any:
    """`voxnear.outliers`, as an `[N]` Dask array of bools in the points' chunks.

    `k` and `sigma` are as there. The mean and the deviation are those of the whole cloud.
    """
    points = as_points(points)
    like = voxnear.outliers(no_rows(points), k, sigma=sigma)
    search = _Search(int(k), None, device_name(device), _score)
    tiling = Tiling(points, None, rows_in_tile(tile_size, k))
    (scored,) = _reduce_nearest(tiling, search, (np.full(1, np.inf),))
    graph = Graph()
    blocks = graph.blocks(scored)
    extremes = graph.fold(np.minimum, [graph.add(_extremes, block) for block in blocks])
    total = graph.fold(np.add, [graph.add(_tally, block, extremes) for block in blocks])
    marks = [graph.add(_mark, block, extremes, total, sigma) for block in blocks]
    return graph.arrays(marks, points.chunks[0], [like])[0]
