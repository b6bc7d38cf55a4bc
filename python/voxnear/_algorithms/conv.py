"""Sparse convolution and pooling: sites, plans, and the calls on features."""

import sys
from typing import Any, NoReturn

from voxnear import _core
from voxnear._arrays.arguments import choice, integer
from voxnear._arrays.call import Array, Call, Source
from voxnear._arrays.gradients import warn_if_dropped
from voxnear._arrays.libraries import TORCH
from voxnear._structures.grid import GridBatch, PerAxis
from voxnear._structures.grid_arguments import Triple, extent, kernel

POOLINGS = ("max", "mean")


class _Derived:
    """An immutable object that is quick to make again, and so has no stored form."""

    __slots__ = ()

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be pickled; store what it was made from")


class Sites(_Derived):
    """The voxels of a grid under the caller's own row numbers. Immutable.

    A voxel may have several rows, its *copies*, and each gets an output row. In a submanifold
    convolution each is its own centre tap, and other voxels read the first. Under any other plan
    they read the copies' sum.

    Args:
        indices: `[N, 1 + d]` int32 or int64, in any order: each row's member, and then its
            coordinates on the last d of the three axes.
        batch_size: the number of members.

    Raises:
        ValueError: a member is out of range, or a coordinate does not fit in int32.
    """

    __slots__ = ("_grid", "_sites")

    def __init__(
        self, indices: Array, batch_size: int = 1, *, device: Any = None, stream: Any = None
    ) -> None:
        members = integer(batch_size, "batch_size")
        with Call.build(indices, device, stream) as call:
            rows = call.array(indices, "indices", "int64")
            self._sites = _core.Sites.from_indices(rows, members, call.device, call.stream)
        self._grid = GridBatch._of(self._sites.grid, call.source)

    def __len__(self) -> int:
        return self._sites.rows

    def __repr__(self) -> str:
        grid = self._grid
        return f"Sites(rows={len(self)}, members={len(grid)}, device={grid.device!r})"

    @property
    def grid(self) -> GridBatch:
        """The distinct voxels."""
        return self._grid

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
        """A plan for features in the order of these rows.

        `kernel_size`, `stride`, `padding`, `dilation`, `shape` and `output` are those of
        `GridBatch.conv_plan`.
        """
        sizes = kernel(kernel_size, stride, padding, dilation)
        return make_plan(self, sizes, extent(shape), output, stream)


class ConvPlan(_Derived):
    """Which input row each tap of each output row reads. Immutable.

    It comes from `GridBatch.conv_plan` or `Sites.conv_plan`, and serves any number of layers,
    widths and streams.
    """

    # `_operands` is in the dictionary, because PyTorch 2.4 cannot compile a tuple in a slot.
    __slots__ = ("__dict__", "_input", "_maps", "_output")
    _input: Sites | GridBatch
    _output: Sites | GridBatch
    _maps: _core.PlanMaps
    _operands: tuple[Any, Any, list[int]] | None

    def __init__(self) -> None:
        raise TypeError("a ConvPlan is made by GridBatch.conv_plan or Sites.conv_plan")

    @classmethod
    def _of(
        cls, maps: _core.PlanMaps, inputs: Sites | GridBatch, outputs: Sites | GridBatch
    ) -> "ConvPlan":
        self = object.__new__(cls)
        self._maps, self._input, self._output = maps, inputs, outputs
        # `torch.compile` cannot make these while it traces, so they are made now if they can be.
        self._operands = None
        if "torch" in sys.modules and (
            maps.device.is_cpu or _grid_of(inputs)._source == (TORCH, maps.device)
        ):
            self._operands = as_operands(maps)
        return self

    @property
    def input(self) -> Sites | GridBatch:
        """The grid or the sites whose rows the plan reads."""
        return self._input

    @property
    def output(self) -> Sites | GridBatch:
        """The grid or the sites whose rows the plan writes."""
        return self._output

    @property
    def input_rows(self) -> int:
        """The number of rows of the features that the plan reads."""
        return self._maps.numbers[0]

    @property
    def output_rows(self) -> int:
        """The number of rows that it writes."""
        return self._maps.numbers[1]

    @property
    def taps(self) -> int:
        """The volume of the kernel."""
        return self._maps.numbers[2]

    @property
    def device(self) -> str:
        """The name of the device that holds the plan, and runs it."""
        return self._maps.device.name

    def transposed(self) -> "ConvPlan":
        """The same pairs, with the same tap numbers, from the output to the input."""
        return self._of(self._maps.transposed(), self._output, self._input)

    def __repr__(self) -> str:
        rows = f"{self.input_rows} rows to {self.output_rows}"
        return f"ConvPlan({rows}, {self.taps} taps, on {self.device})"


def as_operands(maps: _core.PlanMaps) -> tuple[Any, Any, list[int]]:
    """A plan as a PyTorch operator takes it: a tensor for each direction, and their shapes.

    The first tensor remembers `maps`, which spares an eager call from putting them together again.
    """
    torch = sys.modules["torch"]
    if torch.is_inference_mode_enabled():  # whose tensors autograd could not save later
        with torch.inference_mode(False):
            return as_operands(maps)
    forward, reverse = (torch._C._from_dlpack(m.capsule()) for m in (maps.forward, maps.reverse))
    forward._voxnear_maps = maps
    return forward, reverse, maps.numbers


def _grid_of(side: Sites | GridBatch) -> GridBatch:
    return side.grid if isinstance(side, Sites) else side


def _sites_of(side: object, name: str) -> _core.Sites:
    if isinstance(side, Sites):
        return side._sites
    if isinstance(side, GridBatch):
        return _core.Sites(side._grid)
    raise TypeError(f"{name} must be a GridBatch or Sites, but is a {type(side).__name__}")


def make_plan(
    inputs: Sites | GridBatch,
    sizes: tuple[Triple, Triple, Triple | None, Triple],
    shape: Triple | None,
    output: Sites | GridBatch | None,
    stream: Any,
) -> ConvPlan:
    grid = _grid_of(inputs)
    given = None if output is None else _sites_of(output, "output")
    with grid._call(stream) as call:
        maps, reached = _sites_of(inputs, "input").conv_plan(*sizes, shape, given, call.stream)
    return ConvPlan._of(maps, inputs, grid._of(reached, grid._source) if output is None else output)


def maps_of(plan: object) -> _core.PlanMaps:
    if not isinstance(plan, ConvPlan):
        raise TypeError(f"plan must be a ConvPlan, but is a {type(plan).__name__}")
    return plan._maps


def conv(
    features: Array,
    weight: Array,
    plan: ConvPlan,
    bias: Array | None = None,
    *,
    allow_tf32: bool = False,
    stream: Any = None,
) -> Array:
    """A sparse convolution. `voxnear.torch.conv` is the same with gradients.

    Args:
        features: `[input rows, in]` of float16, bfloat16, float32 or float64.
        weight: `[taps, in, out]`, with z's taps fastest. It has the features' type, or float32
            beside a 16-bit type.
        plan: from `GridBatch.conv_plan`.
        bias: `[out]`, typed as a weight may be.
        allow_tf32: lets tensor cores round float32 factors to 10 bits of mantissa.

    Returns:
        `[output rows, out]` of the features' type, with the same bytes on every run.

    Raises:
        ValueError, TypeError: a shape, a type or a device does not suit the plan or the features.

    Examples:
        >>> grid = voxnear.GridBatch.from_coords([[0, 0, 0], [0, 0, 1], [0, 0, 2]])
        >>> plan = grid.conv_plan(3, output=grid)
        >>> voxnear.conv(np.ones((3, 1)), np.ones((27, 1, 1)), plan).tolist()
        [[2.0], [3.0], [2.0]]
    """
    warn_if_dropped("conv", "voxnear.torch.conv", features, weight, bias)
    maps = maps_of(plan)
    with Call(maps.device, Source.of(features), stream) as call:
        arrays = call.array(features, "features"), call.array(weight, "weight")
        terms = call.optional(bias, "bias")
        return call.result(
            _core.conv(
                *arrays, maps, terms, call.stream, out_first=False, allow_tf32=bool(allow_tf32)
            )
        )


def pool(features: Array, plan: ConvPlan, reduce: str = "max", *, stream: Any = None) -> Array:
    """The maximum or the mean over each output row's active taps, or 0 where it has none.

    Args:
        features: `[input rows, width]` of float16, bfloat16, float32 or float64.
        plan: from `GridBatch.conv_plan`. Its output must not repeat a voxel.
        reduce: "max" or "mean".

    Returns:
        `[output rows, width]` of the features' type.

    Raises:
        ValueError, TypeError: the features do not suit the plan.
    """
    warn_if_dropped("pool", "voxnear.torch.pool", features)
    maps, reduce = maps_of(plan), choice(reduce, "reduce", POOLINGS)
    with Call(maps.device, Source.of(features), stream) as call:
        return call.result(_core.pool(call.array(features, "features"), maps, reduce, call.stream))
