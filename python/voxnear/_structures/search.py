"""Exact neighbour search."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from voxnear import _core
from voxnear._arrays.arguments import choice, integer, number
from voxnear._arrays.call import Array, Call, Source
from voxnear._arrays.device import to_device
from voxnear._arrays.gradients import is_recording, needs_gradient, warn_of_dropped_gradient
from voxnear._arrays.libraries import CUPY, OPEN3D, TORCH
from voxnear._arrays.points import (
    Leading,
    Points,
    count_within_members,
    refuse_number,
    shaped,
    take_points,
)
from voxnear._arrays.stored import check_version, restore_device
from voxnear._structures.search_arguments import (
    output,
    outputs,
    results,
    search_options,
    split_radius,
)

_METRICS = dict(_core.Metric.__members__)
_METHODS = dict(_core.SearchMethod.__members__)

_PICKLE_VERSION = 1


class KnnResult(NamedTuple):
    """`[Q, k]` neighbours by ascending (distance, index). Missing ones are -1 and infinity."""

    indices: Array
    distances: Array


class HybridResult(NamedTuple):
    """Like `KnnResult`, with the number of neighbours in each row."""

    indices: Array
    distances: Array
    counts: Array


class RadiusResult(NamedTuple):
    """The neighbours of query q are entries `row_splits[q]` up to `row_splits[q + 1]`."""

    indices: Array
    distances: Array
    row_splits: Array


class RadiusChunk(NamedTuple):
    """The neighbours of queries `begin` up to `end`. Its row splits start at 0."""

    indices: Array
    distances: Array
    row_splits: Array
    begin: int
    end: int


class NeighborIndex:
    """Exact kNN, radius and hybrid search in a batch of point clouds of any dimension.

    `points` is `[N, d]`, and member g is rows `row_splits[g]` up to `row_splits[g + 1]`, or those
    at which a sorted `batch` is g. It may also be `[B, N, d]`, with `lengths` if that is padded;
    indices then count within each member. Integers become float64, and the half types float32.

    `metric` is "l2", "l1" or "linf". `method` ("auto", "tree", "grid", "brute" or "gemm") and
    `radius`, the one that most searches will use, change speed and never results. `batch_size`
    counts the members of `batch`, if the last are empty or `check` is off. The index owns a copy of
    the points and never changes.

    Searches share these arguments:

    - `queries`: `[Q, d]` with their own `row_splits` or `batch`, `[B, Q, d]` with their own
      `lengths`, or one of `[d]`. Results with a row for each query have its leading axes. Queries
      take the points' type if that is exact. None searches the points themselves, and then
      `exclude_self` leaves out each one's own row.
    - `radius`: a true distance, inclusive; one number, or an array with one for each query.
    - `squared`: reports squared L2 distances. Without `return_distances`, they are None.
    - `index_dtype`: int32 or int64.
    - `out`: the caller's arrays for the results, in the same order; None for one to allocate.
    - `scratch_bytes`: bounds the tiles of distances and candidates.
    - `check`: whether to check the members and radii that are on a GPU, which waits for it.

    Examples:
        >>> index = voxnear.NeighborIndex([[0, 0], [3, 4], [9, 9]])
        >>> indices, distances = index.knn([[0, 0]], 2)
        >>> indices.tolist(), distances.tolist()
        ([[0, 1]], [[0.0, 5.0]])
        >>> index.count(None, 5).tolist()
        [2, 2, 1]
    """

    def __init__(
        self,
        points: Array,
        row_splits: Array | None = None,
        metric: str = "l2",
        method: str = "auto",
        radius: float | None = None,
        device: Any = None,
        *,
        lengths: Array | None = None,
        batch: Array | None = None,
        batch_size: int | None = None,
        check: bool = True,
        stream: Any = None,
    ) -> None:
        self._metric = choice(metric, "metric", _METRICS)
        self._method = choice(method, "method", _METHODS)
        self._radius = None if radius is None else number(radius, "radius")
        with Call.build(points, device, stream) as call:
            refuse_number(row_splits, "radius")
            rows, splits, self._leading = take_points(
                call,
                points,
                "points",
                row_splits,
                lengths=lengths,
                batch=batch,
                members=batch_size,
                check=check,
            )
            self._index = _core.NeighborIndex.build(
                rows,
                splits,
                call.stream,
                metric=_METRICS[metric],
                method=_METHODS[method],
                radius=self._radius,
                device=call.device,
                check=bool(check),
            )
        self._device = call.device
        self._source = call.source
        self._dtype = self._index.points.dtype
        self._axes: int = rows.shape[1]
        self._members = self._index.num_members
        self._needs_gradient = needs_gradient(points)

    def _call(self, queries: Array | None, stream: Any) -> Call:
        return Call(self._device, self._source if queries is None else Source.of(queries), stream)

    def _queries(
        self,
        call: Call,
        queries: Array | None,
        row_splits: Array | None,
        lengths: Array | None,
        batch: Array | None,
        check: bool,
    ) -> Points:
        if queries is not None:
            return take_points(
                call,
                queries,
                "queries",
                row_splits,
                lengths=lengths,
                batch=batch,
                members=self._members,
                dtype=self._dtype,
                axes=self._axes,
                check=check,
            )
        if lengths is not None or batch is not None:
            name = "batch" if lengths is None else "lengths"
            raise ValueError(f"{name} needs queries: the points are searched in their own members")
        return Points(None, call.optional(row_splits, "row_splits"), self._leading)

    def _finish(
        self, call: Call, method: str, queries: Array | None, arrays: Sequence[Any]
    ) -> None:
        """What follows each search that gives indices and, unless they are None, distances."""
        if self._leading is not None:
            count_within_members(call, arrays[0], self._leading)
        if (self._needs_gradient or call.source.library is TORCH) and arrays[1] is not None:
            self._warn_of_gradient(method, f"voxnear.torch.{method}", queries)

    def _warn_of_gradient(self, method: str, operator: str, queries: Array | None) -> None:
        if needs_gradient(queries) or (self._needs_gradient and is_recording()):
            warn_of_dropped_gradient(f"NeighborIndex.{method}", operator)

    def knn(
        self,
        queries: Array | None,
        k: int,
        row_splits: Array | None = None,
        *,
        lengths: Array | None = None,
        batch: Array | None = None,
        exclude_self: bool = False,
        squared: bool = False,
        return_distances: bool = True,
        index_dtype: Any = "int32",
        out: Sequence[Array | None] | None = None,
        scratch_bytes: int | None = None,
        check: bool = True,
        stream: Any = None,
    ) -> KnnResult:
        """The k nearest points of each query."""
        options = search_options(
            exclude_self=exclude_self,
            squared=squared,
            return_distances=return_distances,
            index_dtype=index_dtype,
            scratch_bytes=scratch_bytes,
            check=check,
        )
        with self._call(queries, stream) as call:
            rows, splits, leading = self._queries(call, queries, row_splits, lengths, batch, check)
            arrays = self._index.knn(
                rows,
                integer(k, "k"),
                splits,
                options,
                call.stream,
                *outputs(call, out, KnnResult._fields, leading),
            )
            self._finish(call, "knn", queries, arrays)
            return KnnResult(*results(call, arrays, out, leading))

    def hybrid(
        self,
        queries: Array | None,
        radius: float | Array,
        k: int,
        row_splits: Array | None = None,
        *,
        lengths: Array | None = None,
        batch: Array | None = None,
        exclude_self: bool = False,
        squared: bool = False,
        return_distances: bool = True,
        index_dtype: Any = "int32",
        out: Sequence[Array | None] | None = None,
        scratch_bytes: int | None = None,
        check: bool = True,
        stream: Any = None,
    ) -> HybridResult:
        """The k nearest points among those within `radius`."""
        options = search_options(
            exclude_self=exclude_self,
            squared=squared,
            return_distances=return_distances,
            index_dtype=index_dtype,
            scratch_bytes=scratch_bytes,
            check=check,
        )
        with self._call(queries, stream) as call:
            rows, splits, leading = self._queries(call, queries, row_splits, lengths, batch, check)
            arrays = self._index.hybrid(
                rows,
                *split_radius(call, radius, leading),
                integer(k, "k"),
                splits,
                options,
                call.stream,
                *outputs(call, out, HybridResult._fields, leading),
            )
            self._finish(call, "hybrid", queries, arrays)
            return HybridResult(*results(call, arrays, out, leading))

    def count(
        self,
        queries: Array | None,
        radius: float | Array,
        row_splits: Array | None = None,
        *,
        lengths: Array | None = None,
        batch: Array | None = None,
        exclude_self: bool = False,
        out: Array | None = None,
        scratch_bytes: int | None = None,
        check: bool = True,
        stream: Any = None,
    ) -> Array:
        """The number of points within `radius` of each query, as int64."""
        options = search_options(
            exclude_self=exclude_self,
            return_distances=False,
            scratch_bytes=scratch_bytes,
            check=check,
        )
        with self._call(queries, stream) as call:
            rows, splits, leading = self._queries(call, queries, row_splits, lengths, batch, check)
            counts = self._index.count(
                rows,
                *split_radius(call, radius, leading),
                splits,
                options,
                call.stream,
                None if out is None else output(call, out, "out", leading),
            )
            return call.result(shaped(counts, leading)) if out is None else out

    def radius(
        self,
        queries: Array | None,
        radius: float | Array,
        row_splits: Array | None = None,
        sort: bool = True,
        *,
        lengths: Array | None = None,
        batch: Array | None = None,
        exclude_self: bool = False,
        squared: bool = False,
        return_distances: bool = True,
        index_dtype: Any = "int32",
        scratch_bytes: int | None = None,
        check: bool = True,
        stream: Any = None,
    ) -> RadiusResult:
        """All points within `radius`, each row by ascending (distance, index) if `sort`."""
        options = search_options(
            exclude_self=exclude_self,
            squared=squared,
            return_distances=return_distances,
            sort=sort,
            index_dtype=index_dtype,
            scratch_bytes=scratch_bytes,
            check=check,
        )
        with self._call(queries, stream) as call:
            rows, splits, leading = self._queries(call, queries, row_splits, lengths, batch, check)
            arrays = self._index.radius(
                rows,
                *split_radius(call, radius, leading),
                splits,
                options,
                call.stream,
            )
            self._finish(call, "radius", queries, arrays)
            return RadiusResult(*results(call, arrays))

    def radius_chunks(
        self,
        queries: Array | None,
        radius: float | Array,
        max_pairs: int,
        row_splits: Array | None = None,
        sort: bool = True,
        *,
        lengths: Array | None = None,
        batch: Array | None = None,
        exclude_self: bool = False,
        squared: bool = False,
        return_distances: bool = True,
        index_dtype: Any = "int32",
        scratch_bytes: int | None = None,
        check: bool = True,
        stream: Any = None,
    ) -> Iterator[RadiusChunk]:
        """`radius` in runs of queries with at most `max_pairs` pairs; one with more comes alone.

        `sort` orders each row, as it does there.
        """
        options = search_options(
            exclude_self=exclude_self,
            squared=squared,
            return_distances=return_distances,
            sort=sort,
            index_dtype=index_dtype,
            scratch_bytes=scratch_bytes,
            check=check,
        )
        with self._call(queries, stream) as call:
            rows, splits, leading = self._queries(call, queries, row_splits, lengths, batch, check)
            chunks = self._index.radius_chunks(
                rows,
                *split_radius(call, radius, leading),
                integer(max_pairs, "max_pairs"),
                splits,
                options,
                call.stream,
            )
        if return_distances:
            self._warn_of_gradient("radius_chunks", "voxnear.torch.radius", queries)
        return _Chunks(chunks, self._leading, self._device, call.source, stream)

    def to(self, device: Any, *, stream: Any = None) -> "NeighborIndex":
        """The same index on `device`. A stream must be one of that device."""
        target = to_device(device)
        if target == self._device:
            return self
        moved = object.__new__(type(self))
        state = self._state()
        state.update(device=target, source=self._source.moved_to(target), stream=stream)
        moved._restore(**state)
        return moved

    def _state(self) -> dict[str, Any]:
        return {
            "points": shaped(self._index.points, self._leading).to_host().numpy(),
            "row_splits": None
            if self._leading
            else self._index.row_splits(_core.Stream()).to_host().numpy(),
            "metric": self._metric,
            "method": self._method,
            "radius": self._radius,
            "device": self._device.name,
            "source": self._source,
        }

    def _restore(self, points: Array, source: Source, stream: Any = None, **options: Any) -> None:
        # Building from the source's own kind of array brings back its stream and allocator.
        call = Call(to_device(options["device"]), source, stream)
        if not source.device.is_cpu:
            with call:
                points = call.result(_core.copy_of(points, call.device, call.stream))
        NeighborIndex.__init__(self, points, stream=stream, **options)
        self._source = source

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _PICKLE_VERSION, **self._state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_version(state.pop("version"), _PICKLE_VERSION, "this NeighborIndex")
        state["device"] = restore_device(state["device"])
        self._restore(**state)

    @property
    def points(self) -> Array:
        """The `[N, d]` points: a read-only view, or a copy in a library that has no such views."""
        with self._call(None, None) as call:
            points = self._index.points
            if (
                call.source.library not in (TORCH, CUPY, OPEN3D)
                or call.source.device != call.device
            ):
                return call.view(points)
            points.make_ready_on(call.stream)
            copy = _core.copy_of(points, call.device, call.stream)
            points.record_use(call.stream)
            return call.result(copy)

    @property
    def row_splits(self) -> Array:
        """The `[B + 1]` row splits of the points."""
        with self._call(None, None) as call:
            return call.result(self._index.row_splits(call.stream))

    @property
    def num_members(self) -> int:
        """B, the number of clouds in the batch."""
        return self._members

    @property
    def shape(self) -> tuple[int, ...]:
        """(N, d), with the rows of all members in N."""
        return tuple(self._index.points.shape)

    @property
    def dtype(self) -> str:
        """The element type of points, queries and distances."""
        return self._dtype

    @property
    def metric(self) -> str:
        """The metric's name."""
        return self._metric

    @property
    def method(self) -> str:
        """The method as it was asked for."""
        return self._method

    @property
    def device(self) -> str:
        """The name of the index's device."""
        return self._device.name

    def __repr__(self) -> str:
        return (
            f"NeighborIndex(shape={self.shape}, dtype={self.dtype}, members={self.num_members}, "
            f"metric={self.metric!r}, method={self.method!r}, device={self.device!r})"
        )


class _Chunks(Iterator[RadiusChunk]):
    """Holds no chunk itself, and can go on after an error, which a generator cannot."""

    def __init__(
        self,
        chunks: _core.RadiusChunks,
        leading: Leading,
        device: _core.Device,
        source: Source,
        stream: Any,
    ) -> None:
        self._chunks = chunks
        self._leading = leading
        self._place = (device, source, stream)
        self._lock = threading.Lock()

    def __next__(self) -> RadiusChunk:
        with self._lock, Call(*self._place) as call:
            chunk = self._chunks.next(call.stream)
            if chunk is None:
                raise StopIteration
            arrays, begin, end = chunk
            count_within_members(call, arrays[0], self._leading)
            indices, distances, row_splits = results(call, arrays)
            return RadiusChunk(indices, distances, row_splits, begin, end)
