"""DBSCAN across tiles.

Each tile joins its own core points into *fragments*, named by their lowest rows. Pairs of rims show
which fragments touch, and one task joins those: it sees names of fragments on rims, and no points.
A cluster's *root* is its lowest core row, so the roots in their order are the clusters in theirs.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import voxnear
from voxnear import NeighborIndex
from voxnear.dask._arguments import as_points, device_name, no_rows, rows_in_tile
from voxnear.dask._count import Ball, Gather, count_in_tiles, gather_within
from voxnear.dask._graph import Piece
from voxnear.dask._tiles import Tiling, in_order, join, take

_NO_ROOT = np.iinfo(np.int64).max
_PAIRS_AT_ONCE = 1 << 21


def _lowest_linked(ball: Ball, points: NDArray[Any], names: NDArray[Any]) -> NDArray[Any]:
    """For each point, the lowest name among those that a chain of neighbours leads to."""
    labels = voxnear.dbscan(points, ball.radius, 1, device=ball.device)
    lowest = np.full(labels.max(initial=-1) + 1, _NO_ROOT)
    np.minimum.at(lowest, labels, names)
    linked: NDArray[Any] = lowest[labels]
    return linked


def _cores(ball: Ball, tile: Piece, counts: Piece) -> Piece:
    """The rows of the core points, the points, and their fragments."""
    rows, points = take(tile, np.flatnonzero(counts[1] >= ball.enough))
    return rows, points, _lowest_linked(ball, points, rows)


def _others(ball: Ball, tile: Piece, counts: Piece) -> Piece:
    """The points that are no cores, but have a neighbour that might be one."""
    return take(tile, np.flatnonzero((counts[1] < ball.enough) & (counts[1] > 1)))


def _own_links(rim: Piece) -> NDArray[Any]:
    """Each fragment on a rim with itself, since points of other tiles may join it."""
    return np.repeat(np.unique(rim[2]), 2).reshape(-1, 2)


def _links(ball: Ball, one: Piece, other: Piece, boxes: NDArray[Any]) -> NDArray[Any]:
    """Pairs of fragments that two rims put in one cluster."""
    facing = [take(one, ball.facing(one, boxes[1])), take(other, ball.facing(other, boxes[0]))]
    _, points, names = join(facing)
    pairs = np.stack([names, _lowest_linked(ball, points, names)], axis=1)
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)


def _join_fragments(links: list[NDArray[Any]]) -> Piece:
    """The fragments on rims and their roots, by hooking and pointer jumping."""
    names, ends = np.unique(np.concatenate(links).ravel(), return_inverse=True)
    parents, ends = np.arange(len(names)), ends.reshape(-1, 2)
    while len(ends := ends[ends[:, 0] != ends[:, 1]]):
        np.minimum.at(parents, ends.max(axis=1), ends.min(axis=1))
        while not np.array_equal(parents, above := parents[parents]):
            parents = above
        ends = parents[ends]
    return names, names[parents]


def _look_up(table: Piece, keys: NDArray[Any], otherwise: Any) -> NDArray[Any]:
    if len(table[0]) == 0:
        return np.broadcast_to(otherwise, keys.shape).copy()
    at = np.searchsorted(table[0][:-1], keys)
    return np.where(table[0][at] == keys, table[1][at], otherwise)


def _rooted(cores: Piece, joined: Piece) -> Piece:
    return *cores[:2], _look_up(joined, cores[2], cores[2])


def _lowest_root(ball: Ball, cores: Piece, queries: Piece) -> NDArray[Any]:
    lowest = np.full(len(queries[0]), _NO_ROOT)
    index = NeighborIndex(cores[1], device=ball.device)
    for found in index.radius_chunks(
        queries[1], ball.radius, _PAIRS_AT_ONCE, sort=False, return_distances=False
    ):
        owners = np.repeat(np.arange(found.begin, found.end), np.diff(found.row_splits))
        np.minimum.at(lowest, owners, cores[2][found.indices])
    return lowest


def _roots(cores: Piece) -> Piece:
    return (cores[0][cores[0] == cores[2]],)


def _members(cores: Piece, others: Piece) -> Piece:
    """The rows that are in clusters, and their roots."""
    return in_order(join([cores[::2], take(others, np.flatnonzero(others[1] != _NO_ROOT))]))


def _on_rims(numbers: Piece, joined: Piece) -> Piece:
    return take(numbers, np.flatnonzero(_look_up(joined, numbers[0], -1) >= 0))


def _share(numbers: list[Piece]) -> Piece:
    return in_order(join(numbers))


def _label(members: Piece, own: Piece, shared: Piece, dtype: Any) -> Piece:
    rows, roots = members
    return rows, _look_up(own, roots, _look_up(shared, roots, -1)).astype(dtype)


def dbscan(
    points: Any, radius: float, min_points: int, *, tile_size: int | None = None, device: Any = None
) -> Any:
    """`voxnear.dbscan`, as an `[N]` Dask array in the points' chunks.

    `radius` and `min_points` are as there. Labels are int32, as in memory, or int64 for more than
    2^31 points.
    """
    points = as_points(points)
    voxnear.dbscan(no_rows(points), radius, min_points)
    ball = Ball(float(radius), device_name(device), int(min_points))
    tiling = Tiling(points, None, rows_in_tile(tile_size))
    add, tiles = tiling.graph.add, tiling.points

    counts = count_in_tiles(tiling, ball)
    cores = {at: add(_cores, ball, tile, counts[at]) for at, tile in tiles.pieces.items()}
    others = {at: add(_others, ball, tile, counts[at]) for at, tile in tiles.pieces.items()}

    rims = {at: add(Ball.rim, ball, cores[at], tiling.cells[at]) for at in cores}
    links = [add(_own_links, rim) for rim in rims.values()] + [
        add(_links, ball, rims[at], rims[other], tiles.boxes[[at, other]])
        for at in rims
        for other in tiling.neighbors(at, ball.radius)
        if at < other
    ]
    joined = add(_join_fragments, links)
    cores = {at: add(_rooted, piece, joined) for at, piece in cores.items()}
    others = gather_within(tiling, ball, Gather(_lowest_root, np.minimum, _NO_ROOT), cores, others)

    numbers, _ = tiles.number({at: add(_roots, piece) for at, piece in cores.items()})
    shared = add(_share, [add(_on_rims, piece, joined) for piece in numbers.values()])
    dtype = np.dtype(np.int32 if len(points) <= 1 << 31 else np.int64)
    labels = {
        at: add(_label, add(_members, cores[at], others[at]), numbers[at], shared, dtype)
        for at in cores
    }
    return tiles.arrays(labels, (np.full(1, -1, dtype),))[0]
