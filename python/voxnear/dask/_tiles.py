"""Rows moved from the caller's chunks into tiles, and results moved back.

A *tile* is the finite points of one cell of a `Partition`, as a `Piece`: their rows, the points,
and whatever travels with them. Its rows ascend, so a search of a tile breaks ties as one of the
whole cloud does, and sums in a tile run in the same order.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear.dask._graph import Graph, Parcel, Piece, Ref, unpack
from voxnear.dask._space import Partition, gaps, widened

Keys = Callable[[NDArray[Any], int], NDArray[Any]]
"""The places by which a chunk's points are cut into tiles, given the points and their first row."""

# With this many for each tile, the sizes of tiles deviate by about 5 %.
_SAMPLES_FOR_TILE = 400
_LARGEST_SAMPLED_SHARE = 1 / 8


def take(piece: Piece, positions: NDArray[Any]) -> Piece:
    return tuple(array.take(positions, axis=0) for array in piece)


def join(pieces: Sequence[Piece]) -> Piece:
    return pieces[0] if len(pieces) == 1 else tuple(map(np.concatenate, zip(*pieces, strict=True)))


def in_order(piece: Piece) -> Piece:
    """Rows that came in any order, as a true `Piece`."""
    return take(piece, np.argsort(piece[0], kind="stable"))


def _sample(block: NDArray[Any], first: int, share: float, keys: Keys | None) -> Piece:
    random = np.random.default_rng(first)
    positions = np.unique(random.integers(len(block) or 1, size=random.binomial(len(block), share)))
    places = (keys(block, first) if keys else block).take(positions, axis=0)
    is_finite = np.isfinite(places).all(axis=1)
    return positions[is_finite] + first, places[is_finite]


def _assign(
    partition: Partition, block: NDArray[Any], first: int, keys: Keys | None
) -> tuple[NDArray[Any], dict[int, NDArray[Any]]]:
    axes = np.ascontiguousarray((keys(block, first) if keys else block).T)
    return axes, dict(partition.assign(axes, 0 if keys else first))


def _survey(partition: Partition, block: NDArray[Any], first: int, keys: Keys | None) -> Piece:
    """The tiles that a chunk has points in, and the box of those in each."""
    axes, cells = _assign(partition, block, first, keys)
    boxes = np.empty((len(cells), 2, len(axes)))
    for box, positions in zip(boxes, cells.values(), strict=True):
        own = axes.take(positions, axis=1)
        box[:] = own.min(axis=1), own.max(axis=1)
    return np.array(list(cells), np.int64), boxes


def _split(
    partition: Partition,
    blocks: list[NDArray[Any]],
    chunk: int,
    first: int,
    keys: Keys | None,
    planned: NDArray[Any],
) -> Parcel:
    cells = _assign(partition, blocks[0], first, keys)[1]
    if list(cells) != planned.tolist():
        raise ValueError(f"the points from row {first} on have changed since the call was made")
    return {(chunk, tile): (at + first, *take(tuple(blocks), at)) for tile, at in cells.items()}


def _gather(parcels: list[Parcel]) -> Piece:
    return join(unpack(parcels))


def _deal(
    piece: Piece, patch: Piece | None, tile: int, chunks: NDArray[Any], spans: NDArray[Any]
) -> Parcel:
    """A tile's results by chunk, as copies, so that Dask can free or spill each by itself."""
    parcel: Parcel = {}
    for chunk, span in zip(chunks.tolist(), spans, strict=True):
        part = tuple(array[slice(*np.searchsorted(piece[0], span))].copy() for array in piece)
        if patch is not None:
            own = slice(*np.searchsorted(patch[0], span))
            positions = np.searchsorted(part[0], patch[0][own])
            for array, values in zip(part[1:], patch[1:], strict=True):
                array[positions] = values[own]
        parcel[tile, chunk] = part
    return parcel


def _as_items(array: NDArray[Any]) -> NDArray[Any]:
    """Each row as one item, which NumPy scatters several times as fast."""
    if array.ndim != 2 or array.shape[1] == 0:
        return array
    return array.view(f"V{array.shape[1] * array.itemsize}")[:, 0]


def _place(parcels: list[Parcel], first: int, size: int, missing: Piece) -> Piece:
    pieces = unpack(parcels)
    is_whole = sum(len(piece[0]) for piece in pieces) == size
    if is_whole and len(pieces) == 1:
        return pieces[0][1:]
    arrays = tuple(np.empty((size, *row.shape[1:]), row.dtype) for row in missing)
    for field, array in enumerate(arrays):
        if not is_whole:
            array[:] = missing[field]
        for rows, *values in pieces:
            _as_items(array)[rows - first] = _as_items(values[field])
    return arrays


def _collect(parcels: list[Parcel], like: Piece) -> Piece:
    return in_order(join([(np.empty(0, np.int64), *like), *unpack(parcels)]))[1:]


def _total(parcels: list[Parcel]) -> int:
    return sum(len(piece[0]) for piece in unpack(parcels))


def _starts(totals: list[int]) -> NDArray[Any]:
    return np.cumsum([0, *totals], dtype=np.int64)


def _rank(parcels: list[Parcel], starts: NDArray[Any], chunk: int) -> Parcel:
    asked = {tile: piece[0] for parcel in parcels for (tile, _), piece in parcel.items()}
    ordered = np.sort(np.concatenate(list(asked.values())))
    return {
        (chunk, tile): (rows, starts[chunk] + np.searchsorted(ordered, rows))
        for tile, rows in asked.items()
    }


class Tiles:
    """One array's rows in tiles. `pieces` has the tiles that are not empty, by their cells."""

    def __init__(self, graph: Graph, points: Any, surveys: Sequence[Piece], cells: int) -> None:
        self.graph = graph
        self.sizes: tuple[int, ...] = points.chunks[0]
        self.firsts = [0, *accumulate(self.sizes)]
        self.pieces: dict[int, Ref] = {}
        self.boxes = np.empty((cells, 2, points.shape[1]))
        self.boxes[:, 0], self.boxes[:, 1] = np.inf, -np.inf
        self.tiles_of: dict[int, list[int]] = {}
        self._chunks_of: dict[int, list[int]] = defaultdict(list)
        for chunk, (tiles, boxes) in enumerate(surveys):
            self.boxes[tiles, 0] = np.minimum(self.boxes[tiles, 0], boxes[:, 0])
            self.boxes[tiles, 1] = np.maximum(self.boxes[tiles, 1], boxes[:, 1])
            if len(tiles) > 0:
                self.tiles_of[chunk] = tiles.tolist()
            for tile in tiles.tolist():
                self._chunks_of[tile].append(chunk)

    def receive(self, parcels: Mapping[int, Ref]) -> dict[int, Ref]:
        """Each tile's piece, from a parcel of each chunk."""
        received = self.graph.exchange(parcels, self.tiles_of)
        return {tile: self.graph.add(_gather, received[tile]) for tile in sorted(received)}

    def near(self, box: NDArray[Any], reach: Any) -> list[int]:
        """The tiles that have their box within `reach` of this one."""
        is_near = gaps(box[0], box[1], self.boxes) <= reach
        return [tile for tile in np.flatnonzero(is_near).tolist() if tile in self.pieces]

    def _send_back(
        self, results: Mapping[int, Ref], patches: Mapping[int, Ref] | None = None
    ) -> list[list[Ref]]:
        parcels, firsts = {}, np.array(self.firsts)
        for tile, result in results.items():
            chunks = np.array(self._chunks_of[tile])
            spans = np.stack([firsts[chunks], firsts[chunks + 1]], axis=1)
            patch = (patches or {}).get(tile)
            parcels[tile] = self.graph.add(_deal, result, patch, tile, chunks, spans)
        received = self.graph.exchange(parcels, dict(sorted(self._chunks_of.items())))
        return [received.get(chunk, []) for chunk in range(len(self.sizes))]

    def arrays(
        self, results: Mapping[int, Ref], missing: Piece, patches: Mapping[int, Ref] | None = None
    ) -> list[Any]:
        """Dask arrays in the caller's chunks, from a piece of results for each tile.

        `missing` has the one row of each array that a point gets if it is in no tile. A tile's
        patch replaces some of its results.
        """
        blocks = [
            self.graph.add(_place, parcels, self.firsts[chunk], self.sizes[chunk], missing)
            for chunk, parcels in enumerate(self._send_back(results, patches))
        ]
        return self.graph.arrays(blocks, self.sizes, missing)

    def selection(self, results: Mapping[int, Ref], like: Piece) -> list[Any]:
        """`arrays` for results that some rows have. The sizes of the chunks are unknown."""
        blocks = [self.graph.add(_collect, parcels, like) for parcels in self._send_back(results)]
        return self.graph.arrays(blocks, [np.nan] * len(blocks), like)

    def number(self, chosen: Mapping[int, Ref]) -> tuple[dict[int, Ref], Ref]:
        """Numbers some rows of each tile from 0, in their order in the whole array.

        Gives each tile's piece of those rows and their numbers, and the number at which each chunk
        starts, with the total last.
        """
        add, received = self.graph.add, self._send_back(chosen)
        starts = add(_starts, [add(_total, parcels) for parcels in received])
        ranked = {chunk: add(_rank, received[chunk], starts, chunk) for chunk in self.tiles_of}
        return self.receive(ranked), starts


class Tiling:
    """Points, and perhaps queries, in tiles that hold about `size` of both together.

    Making it reads them twice: for a sample, from which the cells come, and then for the cells that
    each chunk has points in, so that the graph has tasks for those alone.

    `carried` arrays have the points' chunks, and travel with them. With `keys`, the cells and boxes
    are in the space of those, and points with equal keys share a tile.
    """

    def __init__(
        self,
        points: Any,
        queries: Any,
        size: int,
        carried: Sequence[Any] = (),
        keys: Keys | None = None,
    ) -> None:
        self.graph = Graph()
        self.like = np.empty((0, points.shape[1]), points.dtype)
        clouds = [points] if queries is None else [points, queries]
        share = min(_SAMPLES_FOR_TILE / size, _LARGEST_SAMPLED_SHARE)
        samples = _for_chunks(clouds, lambda graph: (_sample,), share, keys)
        self.sample = join(samples[0])[1]
        rows, places = in_order(join([piece for each in samples for piece in each]))
        partition = Partition(places, rows * (keys is None), share * size)
        self.cells = partition.cells
        surveys = _for_chunks(clouds, lambda graph: (_survey, graph.constant(partition)), keys)
        cut = self.graph.constant(partition)
        self.points = self.queries = self._cut(cut, [points, *carried], surveys[0], keys)
        if queries is not None:
            self.queries = self._cut(cut, [queries], surveys[1], keys)

    def _cut(self, cut: Ref, arrays: list[Any], surveys: list[Piece], keys: Keys | None) -> Tiles:
        tiles = Tiles(self.graph, arrays[0], surveys, len(self.cells))
        blocks = [list(each) for each in zip(*map(self.graph.blocks, arrays), strict=True)]
        parcels = {
            at: self.graph.add(_split, cut, blocks[at], at, tiles.firsts[at], keys, surveys[at][0])
            for at in tiles.tiles_of
        }
        tiles.pieces = tiles.receive(parcels)
        return tiles

    def neighbors(self, tile: int, radius: float) -> list[int]:
        """The other tiles that may have points within `radius` of this one's queries."""
        near = self.points.near(self.queries.boxes[tile], widened(radius, self.like))
        return [other for other in near if other != tile]


def _for_chunks(
    clouds: list[Any], start: Callable[[Graph], tuple[Any, ...]], *rest: Any
) -> list[list[Piece]]:
    """Runs the task `(*start(graph), chunk, its first row, *rest)` for all chunks of each cloud."""
    graph = Graph()
    head, tasks = start(graph), []
    for cloud in clouds:
        firsts = accumulate(cloud.chunks[0], initial=0)
        chunks = zip(graph.blocks(cloud), firsts, strict=False)
        tasks.append(graph.add(list, [graph.add(*head, *chunk, *rest) for chunk in chunks]))
    return graph.compute(tasks)
