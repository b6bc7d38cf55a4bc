"""Batches of sparse voxel grids."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

from voxnear import _core
from voxnear._arrays.arguments import dtype_name, number, plain, wide_rows
from voxnear._arrays.call import HOST, Array, Call, Source
from voxnear._arrays.device import CPU, to_device
from voxnear._arrays.gradients import warn_if_dropped
from voxnear._arrays.points import refuse_number, shaped, take_coordinates, take_floats, take_points
from voxnear._arrays.stored import check_version, restore_device
from voxnear._structures.grid_arguments import (
    decode_names,
    encode_names,
    extent,
    kernel,
    member_index,
    morphology,
    per_axis,
    per_member,
)

if TYPE_CHECKING:
    from voxnear._algorithms.conv import ConvPlan, Sites

# One integer, or one for each axis.
PerAxis = int | Sequence[int]

_PICKLE_VERSION = 1


class Leaves(NamedTuple):
    """A batch as its cubes of 8 x 8 x 8 voxels."""

    origins: Array
    """`[F, 3]` int32, multiples of 8."""
    masks: Array
    """`[F, 8]` uint64: voxel (x, y, z) is bit `8 * y + z` of word x."""
    row_splits: Array
    """`[B + 1]`, over the leaves."""


class KernelPairs(NamedTuple):
    """The entries of a kernel map that are not -1."""

    pairs: Array
    """`[P, 2]`: fine row, coarse row. They run by tap, then by coarse row."""
    tap_splits: Array
    """`[taps + 1]`, over the pairs."""


class GridBatch:
    """B independent sparse voxel grids on one device. Immutable.

    Voxels are numbered in NanoVDB's order, member after member; that number is the voxel's *row* in
    any array of per-voxel data. The centre of voxel `ijk` is at `origin + ijk * voxel_size`.
    Both `origin` and `voxel_size` are given as a number, three numbers or `[B, 3]`.

    A method that changes the voxels returns a new batch. It raises a `ValueError` if a coordinate
    would leave int32.

    Examples:
        >>> grid = voxnear.GridBatch.from_coords([[0, 0, 0], [5, 0, 0]]).dilate()
        >>> grid.num_voxels
        54
        >>> grid.lookup([[-1, -1, -1], [9, 9, 9]]).tolist()
        [0, -1]
    """

    __slots__ = ("__weakref__", "_device", "_grid", "_source")
    _grid: _core.GridBatch
    _device: _core.Device
    _source: Source

    def __init__(self) -> None:
        raise TypeError("a GridBatch is made by from_points, from_coords or another from_ method")

    @classmethod
    def _of(cls, grid: _core.GridBatch, source: Source) -> "GridBatch":
        self = object.__new__(cls)
        self._grid, self._device, self._source = grid, grid.device, source
        return self

    def _call(self, stream: Any, array: Array = None) -> Call:
        return Call(self._device, self._source if array is None else Source.of(array), stream)

    def _derive(
        self, stream: Any, method: Callable[..., _core.GridBatch], *args: Any
    ) -> "GridBatch":
        with self._call(stream) as call:
            return self._of(method(*args, call.stream), self._source)

    def _array(self, array: _core.Array) -> Array:
        with self._call(None) as call:
            return call.result(array)

    @overload
    @classmethod
    def from_points(
        cls,
        points: Array,
        row_splits: Array = None,
        voxel_size: Any = 0.05,
        origin: Any = 0.0,
        device: Any = None,
        *,
        lengths: Array = None,
        batch: Array = None,
        batch_size: int | None = None,
        return_inverse: Literal[False] = False,
        index_dtype: Any = "int32",
        stream: Any = None,
    ) -> "GridBatch": ...

    @overload
    @classmethod
    def from_points(
        cls,
        points: Array,
        row_splits: Array = None,
        voxel_size: Any = 0.05,
        origin: Any = 0.0,
        device: Any = None,
        *,
        lengths: Array = None,
        batch: Array = None,
        batch_size: int | None = None,
        return_inverse: Literal[True],
        index_dtype: Any = "int32",
        stream: Any = None,
    ) -> tuple["GridBatch", Array]: ...

    @classmethod
    def from_points(
        cls,
        points: Array,
        row_splits: Array = None,
        voxel_size: Any = 0.05,
        origin: Any = 0.0,
        device: Any = None,
        *,
        lengths: Array = None,
        batch: Array = None,
        batch_size: int | None = None,
        return_inverse: bool = False,
        index_dtype: Any = "int32",
        stream: Any = None,
    ) -> "GridBatch | tuple[GridBatch, Array]":
        """The voxels that hold `[N, 3]` points, or `[B, N, 3]` ones with optional `lengths`.

        A point lies in `floor((p - origin) / voxel_size + 0.5)`, computed in float64. Points that
        are not finite are skipped. `return_inverse` also gives each point's row, or -1.
        """
        wide = wide_rows(index_dtype)
        with Call.build(points, device, stream) as call:
            refuse_number(row_splits, "voxel_size")
            xyz, splits, leading = take_points(
                call, points, "points", row_splits, lengths=lengths, batch=batch, members=batch_size
            )
            grid = _core.GridBatch.from_points(xyz, splits, *_place(call, voxel_size, origin))
            if not return_inverse:
                return cls._of(grid, call.source)
            inverse = grid.lookup_points(xyz, splits, call.stream, wide=wide, check=False)
            return cls._of(grid, call.source), call.result(shaped(inverse, leading))

    @classmethod
    def from_coords(
        cls,
        ijk: Array,
        row_splits: Array = None,
        voxel_size: Any = 1.0,
        origin: Any = 0.0,
        device: Any = None,
        *,
        lengths: Array = None,
        batch: Array = None,
        batch_size: int | None = None,
        stream: Any = None,
    ) -> "GridBatch":
        """The voxels at the `[N, 3]` int32 or int64 coordinates `ijk`, which may repeat.

        They may also be `[B, N, 3]`, with optional `lengths`.
        """
        with Call.build(ijk, device, stream) as call:
            refuse_number(row_splits, "voxel_size")
            rows, splits, _ = take_coordinates(
                call, ijk, row_splits, lengths=lengths, batch=batch, members=batch_size
            )
            if lengths is None:
                grid = _core.GridBatch.from_coords(rows, splits, *_place(call, voxel_size, origin))
                return cls._of(grid, call.source)
            grid = _core.GridBatch.from_points(rows, splits, *_place(call, 1.0, 0.0))
            return cls._of(grid, call.source).with_transform(voxel_size, origin)

    @classmethod
    def from_leaves(
        cls,
        origins: Array,
        masks: Array,
        row_splits: Array = None,
        voxel_size: Any = 1.0,
        origin: Any = 0.0,
        device: Any = None,
        *,
        stream: Any = None,
    ) -> "GridBatch":
        """The inverse of `leaves`, from `origins` and `masks` as `Leaves` describes them.

        `row_splits` counts leaves. A member's leaves may be in any order, repeat, or be empty.
        """
        with Call.build(origins, device, stream) as call:
            grid = _core.GridBatch.from_leaves(
                call.array(origins, "origins"),
                call.array(masks, "masks", "uint64"),
                call.optional(row_splits, "row_splits"),
                *_place(call, voxel_size, origin),
            )
            return cls._of(grid, call.source)

    @classmethod
    def from_dense(
        cls,
        mask: Array,
        voxel_size: Any = 1.0,
        origin: Any = 0.0,
        device: Any = None,
        *,
        stream: Any = None,
    ) -> "GridBatch":
        """The voxels (i, j, k) at which a bool `mask` of `[X, Y, Z]` or `[B, X, Y, Z]` is true."""
        with Call.build(mask, device, stream) as call:
            active = call.array(mask, "mask")
            grid = _core.GridBatch.from_dense(active, *_place(call, voxel_size, origin))
            return cls._of(grid, call.source)

    @overload
    @classmethod
    def from_mesh(
        cls,
        vertices: Array,
        faces: Array,
        voxel_size: Any = 0.01,
        band: float = 3.0,
        vertex_splits: Array = None,
        face_splits: Array = None,
        origin: Any = 0.0,
        device: Any = None,
        *,
        return_distance: Literal[False] = False,
        stream: Any = None,
    ) -> "GridBatch": ...

    @overload
    @classmethod
    def from_mesh(
        cls,
        vertices: Array,
        faces: Array,
        voxel_size: Any = 0.01,
        band: float = 3.0,
        vertex_splits: Array = None,
        face_splits: Array = None,
        origin: Any = 0.0,
        device: Any = None,
        *,
        return_distance: Literal[True],
        stream: Any = None,
    ) -> tuple["GridBatch", Array]: ...

    @classmethod
    def from_mesh(
        cls,
        vertices: Array,
        faces: Array,
        voxel_size: Any = 0.01,
        band: float = 3.0,
        vertex_splits: Array = None,
        face_splits: Array = None,
        origin: Any = 0.0,
        device: Any = None,
        *,
        return_distance: bool = False,
        stream: Any = None,
    ) -> "GridBatch | tuple[GridBatch, Array]":
        """The voxels whose centre is near a triangle. Triangles that are not finite are skipped.

        Args:
            vertices: `[V, 3]`.
            faces: `[F, 3]` rows of the vertices, counted within their own member.
            band: how far a centre may be from a triangle, in voxels.
            vertex_splits, face_splits: the row splits of both, for a batch of meshes.
            return_distance: also gives each voxel's unsigned distance in world units, as float32.
                Voxels must then be cubes.

        Returns:
            The grids, or with `return_distance` the grids and the distances.
        """
        if return_distance:
            warn_if_dropped("GridBatch.from_mesh", None, vertices)
        with Call.build(vertices, device, stream) as call:
            core, distances = _core.GridBatch.from_mesh(
                take_floats(call, vertices, "vertices"),
                call.array(faces, "faces"),
                call.optional(vertex_splits, "vertex_splits"),
                call.optional(face_splits, "face_splits"),
                number(band, "band"),
                bool(return_distance),
                *_place(call, voxel_size, origin),
            )
            grid = cls._of(core, call.source)
            return grid if distances is None else (grid, call.result(distances))

    @classmethod
    def from_nanovdb(cls, buffer: Array, device: Any = None, *, stream: Any = None) -> "GridBatch":
        """The active voxels of a chain of NanoVDB grids in a uint8 array or in bytes.

        A cut, corrupt or unsupported buffer raises a `FormatError` that names the place.
        """
        buffer = memoryview(buffer) if isinstance(buffer, bytes) else buffer
        with Call.build(buffer, device, stream) as call:
            core = _core.GridBatch.from_nanovdb(
                call.array(buffer, "buffer"), call.device, call.stream
            )
            return cls._of(core, call.source)

    @staticmethod
    def concat(grids: Iterable["GridBatch"], *, stream: Any = None) -> "GridBatch":
        """The members of one or more `grids` on one device, in turn, as one batch.

        Its arrays come back in the library of the first.
        """
        batches = list(grids)
        cores = [_core_of(grid, "each of grids") for grid in batches]
        if not batches:
            raise ValueError("grids must hold at least one batch, but is empty")
        return batches[0]._derive(stream, _core.GridBatch.concat, cores)

    @property
    def device(self) -> str:
        """The name of the device."""
        return self._device.name

    @property
    def num_voxels(self) -> int:
        """The active voxels of all members."""
        return self._grid.num_voxels

    @property
    def num_leaves(self) -> int:
        """The occupied cubes of 8 x 8 x 8 voxels of all members."""
        return self._grid.num_leaves

    @property
    def row_splits(self) -> Array:
        """`[B + 1]`: member g has rows `row_splits[g]` up to `row_splits[g + 1]`."""
        return self._array(self._grid.row_splits())

    @property
    def voxel_size(self) -> Array:
        """`[B, 3]` float64."""
        return self._array(self._grid.voxel_size())

    @property
    def origin(self) -> Array:
        """`[B, 3]` float64: the centre of each member's voxel (0, 0, 0)."""
        return self._array(self._grid.origin())

    @property
    def names(self) -> list[str]:
        """One for each member; empty unless it was given or read."""
        return decode_names(self._grid.names())

    @property
    def nanovdb_offsets(self) -> Array:
        """`[B + 1]`: the byte at which each grid of `to_nanovdb` starts, and the total."""
        return self._array(self._grid.nanovdb_offsets())

    def __len__(self) -> int:
        return self._grid.size

    def __repr__(self) -> str:
        return f"GridBatch(members={len(self)}, voxels={self.num_voxels}, device={self.device!r})"

    def __getitem__(self, members: int | slice | Sequence[int]) -> "GridBatch":
        """One member, a slice or a list of members, always as a batch."""
        return self.select(members)

    def __iter__(self) -> Iterator["GridBatch"]:
        return map(self.select, range(len(self)))

    def select(self, members: int | slice | Sequence[int], *, stream: Any = None) -> "GridBatch":
        """`grid[members]`, with a choice of stream."""
        size = len(self)
        picked = plain(members)
        if isinstance(picked, slice):
            picked = range(size)[picked]
            if picked.step == 1:
                end = picked.start + len(picked)
                return self._derive(stream, self._grid.slice, picked.start, end)
        listed = picked if isinstance(picked, (list, tuple, range)) else [picked]
        return self._derive(stream, self._grid.select, [member_index(m, size) for m in listed])

    def with_transform(self, voxel_size: Any, origin: Any) -> "GridBatch":
        """The same voxels, in the same memory, elsewhere in the world."""
        place = per_member(voxel_size, "voxel_size"), per_member(origin, "origin")
        return self._of(self._grid.with_transform(*place), self._source)

    def with_names(self, names: Iterable[str]) -> "GridBatch":
        """The same grids, in the same memory, under names of at most 255 bytes of UTF-8."""
        return self._of(self._grid.with_names(encode_names(names)), self._source)

    def to(self, device: Any, *, stream: Any = None) -> "GridBatch":
        """The same grids on `device`. A stream is one of that device, unless that is the CPU."""
        target = to_device(device)
        source = self._source.moved_to(target)
        with self._call(stream) if target.is_cpu else Call(target, source, stream) as call:
            return self._of(self._grid.to(target, call.stream), source)

    def refine(self, factor: PerAxis = 2, *, stream: Any = None) -> "GridBatch":
        """Each voxel p becomes those from `factor * p` up to `factor * (p + 1)`."""
        return self._derive(stream, self._grid.refine, per_axis(factor, "factor"))

    def coarsen(self, factor: PerAxis = 2, *, stream: Any = None) -> "GridBatch":
        """Each voxel p becomes `p // factor`."""
        return self._derive(stream, self._grid.coarsen, per_axis(factor, "factor"))

    def dilate(self, steps: int = 1, connectivity: int = 26, *, stream: Any = None) -> "GridBatch":
        """Adds each voxel's neighbours, `steps` times. `connectivity` counts them: 6, 18 or 26."""
        return self._derive(stream, self._grid.dilate, *morphology(steps, connectivity))

    def erode(self, steps: int = 1, connectivity: int = 26, *, stream: Any = None) -> "GridBatch":
        """Drops the voxels that lack a neighbour, `steps` times. `connectivity` is 6, 18 or 26."""
        return self._derive(stream, self._grid.erode, *morphology(steps, connectivity))

    def prune(self, keep: Array, *, stream: Any = None) -> "GridBatch":
        """The voxels whose entry in `keep`, one bool for each, is true."""
        with self._call(stream, keep) as call:
            return self._of(self._grid.prune(call.array(keep, "keep"), call.stream), self._source)

    def merge(self, other: "GridBatch", *, stream: Any = None) -> "GridBatch":
        """The union with `other`, member by member. Transforms must be equal up to rounding."""
        return self._derive(stream, self._grid.merge, _core_of(other, "other"))

    def intersect(self, other: "GridBatch", *, stream: Any = None) -> "GridBatch":
        """The voxels that are also in the same member of `other`."""
        return self._derive(stream, self._grid.intersect, _core_of(other, "other"))

    def subtract(self, other: "GridBatch", *, stream: Any = None) -> "GridBatch":
        """The voxels that are not in the same member of `other`."""
        return self._derive(stream, self._grid.subtract, _core_of(other, "other"))

    def conv_grid(
        self,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | None = None,
        dilation: PerAxis = 1,
        shape: PerAxis | None = None,
        *,
        stream: Any = None,
    ) -> "GridBatch":
        """Every coarse voxel that reaches an active voxel of this, the fine grid.

        On each axis `fine = stride * coarse + dilation * tap - padding`. Each size is one integer,
        or one for each axis.

        Args:
            kernel_size: the number of taps.
            stride: the fine voxels from one coarse voxel to the next.
            padding: by default `dilation * ((kernel_size - 1) // 2)`.
            dilation: the fine voxels from one tap to the next.
            shape: this grid's extent from 0. It cuts the result to that of a dense convolution.

        Raises:
            ValueError: a voxel lies outside `shape`.
        """
        sizes = kernel(kernel_size, stride, padding, dilation)
        return self._derive(stream, self._grid.conv_grid, *sizes, extent(shape))

    def conv_transpose_grid(
        self,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | None = None,
        dilation: PerAxis = 1,
        shape: PerAxis | None = None,
        *,
        stream: Any = None,
    ) -> "GridBatch":
        """Every fine voxel that this, the coarse grid, reaches.

        `kernel_size`, `stride`, `padding` and `dilation` are those of `conv_grid`. `shape` is the
        fine side's extent from 0, and so cuts the result.
        """
        sizes = kernel(kernel_size, stride, padding, dilation)
        return self._derive(stream, self._grid.conv_transpose_grid, *sizes, extent(shape))

    def conv_plan(
        self,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | None = None,
        dilation: PerAxis = 1,
        shape: PerAxis | None = None,
        output: "Sites | GridBatch | None" = None,
        *,
        stream: Any = None,
    ) -> "ConvPlan":
        """A plan for `voxnear.conv` and `voxnear.pool`, from this grid to `output`.

        Args:
            kernel_size, stride, padding, dilation, shape: as for `conv_grid`.
            output: the grid or the `Sites` whose rows the plan writes. By default it is the grid
                of `conv_grid`. This grid itself gives a submanifold convolution.
        """
        from voxnear._algorithms.conv import make_plan  # which imports this module

        sizes = kernel(kernel_size, stride, padding, dilation)
        return make_plan(self, sizes, extent(shape), output, stream)

    def kernel_map(
        self,
        coarse: "GridBatch",
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | None = None,
        dilation: PerAxis = 1,
        shape: PerAxis | None = None,
        *,
        pairs: bool = False,
        index_dtype: Any = "int32",
        stream: Any = None,
    ) -> Array:
        """The row in this, the fine grid, that each tap of each voxel of `coarse` reaches.

        Args:
            kernel_size, stride, padding, dilation: as for `conv_grid`.
            shape: this grid's extent from 0, which is only checked.
            pairs: whether to give the map as `KernelPairs`.

        Returns:
            `[coarse voxels, taps]` rows, with -1 where there is no voxel. Taps run with z fastest.
        """
        relation = _core_of(coarse, "coarse"), *kernel(kernel_size, stride, padding, dilation)
        if shape is not None:
            _core.check_inside(self._grid, per_axis(shape, "shape"))
        with self._call(stream) as call:
            arrays = self._grid.kernel_map(
                *relation, bool(pairs), wide_rows(index_dtype), call.stream
            )
            return KernelPairs(*map(call.result, arrays)) if pairs else call.result(arrays[0])

    def coords(self, *, stream: Any = None) -> Array:
        """`[voxels, 3]` int32: each row's coordinates."""
        with self._call(stream) as call:
            return call.result(self._grid.coords(call.stream))

    def centers(self, dtype: Any = "float64", *, stream: Any = None) -> Array:
        """`[voxels, 3]`: each row's centre in the world. `dtype` is float32 or float64."""
        with self._call(stream) as call:
            return call.result(self._grid.centers(dtype_name(dtype, "dtype"), call.stream))

    def leaves(self, *, stream: Any = None) -> Leaves:
        """A copy of the topology as bit masks, for operations of your own."""
        with self._call(stream) as call:
            return Leaves(*map(call.result, self._grid.leaves(call.stream)))

    def lookup(
        self,
        ijk: Array,
        row_splits: Array = None,
        *,
        lengths: Array = None,
        batch: Array = None,
        index_dtype: Any = "int32",
        check: bool = True,
        stream: Any = None,
    ) -> Array:
        """The row of each of the `[N, 3]` int32 or int64 coordinates `ijk`, or -1.

        They may also be `[B, N, 3]` with optional `lengths`, or one of `[3]`. The result has their
        leading axes.
        """
        with self._call(stream, ijk) as call:
            grid, wide = self._grid, wide_rows(index_dtype)
            rows, splits, leading = take_coordinates(
                call,
                ijk,
                row_splits,
                lengths=lengths,
                batch=batch,
                members=grid.size,
                axes=3,
                check=check,
            )
            find = (
                grid.lookup
                if lengths is None
                else self.with_transform(1.0, 0.0)._grid.lookup_points
            )
            found = find(rows, splits, call.stream, wide=wide, check=bool(check))
            return call.result(shaped(found, leading))

    def lookup_points(
        self,
        points: Array,
        row_splits: Array = None,
        *,
        lengths: Array = None,
        batch: Array = None,
        index_dtype: Any = "int32",
        check: bool = True,
        stream: Any = None,
    ) -> Array:
        """The row of the voxel that holds each of `[N, 3]` points, or -1. Otherwise as `lookup`."""
        with self._call(stream, points) as call:
            grid, wide = self._grid, wide_rows(index_dtype)
            rows, splits, leading = take_points(
                call,
                points,
                "points",
                row_splits,
                lengths=lengths,
                batch=batch,
                members=grid.size,
                axes=3,
                check=check,
            )
            found = grid.lookup_points(rows, splits, call.stream, wide=wide, check=bool(check))
            return call.result(shaped(found, leading))

    def rows_in(
        self, other: "GridBatch", *, index_dtype: Any = "int32", stream: Any = None
    ) -> Array:
        """For each voxel, the row of the same coordinates in `other`, or -1."""
        with self._call(stream) as call:
            return call.result(
                self._grid.rows_in(_core_of(other, "other"), wide_rows(index_dtype), call.stream)
            )

    def to_nanovdb(self, *, stream: Any = None) -> Array:
        """B `ValueOnIndex` grids of NanoVDB 32.9.0, back to back, as uint8."""
        with self._call(stream) as call:
            return call.result(self._grid.to_nanovdb(call.stream))

    def __getstate__(self) -> dict[str, Any]:
        host = self._of(self.to(CPU)._grid, HOST)
        return {
            "version": _PICKLE_VERSION,
            "leaves": tuple(host.leaves()),
            "transform": (host.voxel_size, host.origin),
            "names": self.names,
            "device": self.device,
            "source": self._source,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["version"], _PICKLE_VERSION, "this GridBatch")
        self._device, self._source = restore_device(state["device"]), state["source"]
        with self._call(None) as call:
            origins, masks, splits = (call.array(array, "leaves") for array in state["leaves"])
            grid = _core.GridBatch.from_leaves(
                origins, masks, splits, *_place(call, *state["transform"])
            )
        self._grid = grid.with_names(encode_names(state["names"]))


def _core_of(grid: GridBatch, name: str) -> _core.GridBatch:
    if not isinstance(grid, GridBatch):
        raise TypeError(f"{name} must be a GridBatch, but is {type(grid).__name__}")
    return grid._grid


def _place(
    call: Call, voxel_size: Any, origin: Any
) -> tuple[object, object, _core.Device, _core.Stream]:
    return (
        per_member(voxel_size, "voxel_size"),
        per_member(origin, "origin"),
        call.device,
        call.stream,
    )
