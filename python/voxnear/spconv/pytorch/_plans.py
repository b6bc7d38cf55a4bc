"""The sites behind a sparse tensor's `indices`, and the plans between them.

Layers share plans whatever their keys. That is safe because sites are known by the identity and the
version counter of `indices`, and so are found again once that is replaced or changed in place.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar

import torch
from torch import Tensor

from voxnear import _core
from voxnear._algorithms.conv import as_operands
from voxnear._arrays.call import Call
from voxnear.torch._conv import Operands

if TYPE_CHECKING:
    from voxnear.spconv.pytorch.core import SparseConvTensor


_P = ParamSpec("_P")
_R = TypeVar("_R")


class Window(NamedTuple):
    """A layer's sizes, with one entry for each of its axes."""

    kernel_size: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]

    def in_3d(self) -> tuple[list[int], list[int], list[int], list[int]]:
        """The axes that a layer lacks come first, and have extent 1."""
        size, stride, padding, dilation = self
        return _in_3d(size), _in_3d(stride), _in_3d(padding, 0), _in_3d(dilation)


def _in_3d(values: Sequence[int], fill: int = 1) -> list[int]:
    return [fill] * (3 - len(values)) + list(values)


class KnownSites:
    """An `indices` tensor as it was when its grid was built, and its submanifold plans."""

    __slots__ = ("batch_size", "indices", "plans", "sites", "version")

    def __init__(self, indices: Tensor, batch_size: int, sites: _core.Sites) -> None:
        self.indices, self.version, self.batch_size = indices, indices._version, batch_size
        self.sites = sites
        self.plans: dict[tuple[int, ...], Operands] = {}

    def describes(self, x: "SparseConvTensor") -> bool:
        return (
            x.indices is self.indices
            and x.indices._version == self.version
            and x.batch_size == self.batch_size
        )


class StoredMap(NamedTuple):
    """What an `indice_key` stands for."""

    window: Window
    plan: Operands
    input: KnownSites
    input_shape: list[int]
    output_shape: list[int] | None
    """None for a submanifold layer."""


def check_indices(indices: Tensor, shape: Sequence[int]) -> None:
    if indices.ndim != 2 or indices.shape[1] != 1 + len(shape):
        raise ValueError(
            f"indices must have shape [N, {1 + len(shape)}] to suit spatial_shape, "
            f"but has {list(indices.shape)}"
        )


def _versioned(indices: Tensor) -> Tensor:
    """A tensor from `torch.inference_mode` has no version counter, but a copy made outside has."""
    if not indices.is_inference():
        return indices
    with torch.inference_mode(False):
        return indices.clone()


def sites_of(x: "SparseConvTensor", stored: StoredMap | None = None) -> KnownSites:
    """The tensor's sites. They are built only if neither it nor `stored` has them."""
    if x._sites is not None and x._sites.describes(x):
        return x._sites
    if stored is not None and stored.input.describes(x):
        x._sites = stored.input
        return x._sites
    check_indices(x.indices, x.spatial_shape)
    x.indices = _versioned(x.indices)
    with Call.build(x.indices, None, None) as call:
        rows = call.array(x.indices, "indices")
        sites = _core.Sites.from_indices(rows, x.batch_size, call.device, call.stream)
    x._sites = KnownSites(x.indices, x.batch_size, sites)
    return x._sites


def submanifold_plan(known: KnownSites, window: Window, shape: Sequence[int]) -> Operands:
    key = (*window.kernel_size, *window.dilation)
    if key not in known.plans:
        if not all(size % 2 for size in window.kernel_size):
            raise RuntimeError(f"a submanifold kernel must be odd, but is {window.kernel_size}")
        size, _, _, dilation = window.in_3d()
        with Call.build(known.indices, None, None) as call:
            maps, _ = known.sites.conv_plan(
                size, [1, 1, 1], None, dilation, _in_3d(shape), known.sites, call.stream
            )
        known.plans[key] = as_operands(maps)
    return known.plans[key]


def _output_shape(shape: Sequence[int], window: Window, transposed: bool) -> list[int]:
    # As in spconv, the transposed extent leaves dilation out.
    extents = [
        (n - 1) * s - 2 * p + k if transposed else (n + 2 * p - d * (k - 1) - 1) // s + 1
        for n, k, s, p, d in zip(shape, *window, strict=True)
    ]
    if min(extents) < 1:
        raise ValueError(
            f"spatial_shape {list(shape)} is too small for {window}: it gives {extents}"
        )
    return extents


def _new_sites(
    known: KnownSites, window: Window, shape: list[int], new_shape: list[int], transposed: bool
) -> tuple[Operands, KnownSites]:
    sizes = window.in_3d()
    with Call.build(known.indices, None, None) as call:
        if transposed:
            _core.check_inside(known.sites.grid, _in_3d(shape))
            grid = known.sites.grid.conv_transpose_grid(*sizes, _in_3d(new_shape), call.stream)
            back, _ = _core.Sites(grid).conv_plan(*sizes, None, known.sites, call.stream)
            maps = back.transposed()
        else:
            maps, grid = known.sites.conv_plan(*sizes, _in_3d(shape), None, call.stream)
        sites = _core.Sites(grid)
        indices = call.result(sites.indices(len(shape), call.stream))
    return as_operands(maps), KnownSites(_versioned(indices), known.batch_size, sites)


def _move(out: "SparseConvTensor", known: KnownSites, shape: list[int]) -> None:
    out.indices, out._sites, out.spatial_shape = known.indices, known, list(shape)


def _untraced(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """`torch.compiler.disable`, at no cost to a program that does not compile."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        compiler: Any = torch.compiler
        chosen = compiler.disable(function) if compiler.is_compiling() else function
        result: _R = chosen(*args, **kwargs)
        return result

    return call


# Each of the next three gives a layer's plan, and its output with the input's features still in it.


@_untraced
def keep_sites(
    x: "SparseConvTensor", window: Window, key: str | None
) -> tuple[Operands, "SparseConvTensor"]:
    stored = x.indice_dict.get(key)
    if stored is not None and (
        stored.output_shape is not None
        or stored.window.kernel_size != window.kernel_size
        or stored.window.dilation != window.dilation
    ):
        raise ValueError(
            f"indice_key {key!r} belongs to a layer of another kind, kernel size or dilation"
        )
    known = sites_of(x, stored)
    plan = submanifold_plan(known, window, x.spatial_shape)
    out = x.shadow_copy()
    out.indice_dict = x.indice_dict.copy()
    if key is not None and (stored is None or stored.input is not known):
        out.indice_dict[key] = StoredMap(window, plan, known, x.spatial_shape, None)
    return plan, out


@_untraced
def change_sites(
    x: "SparseConvTensor", window: Window, key: str | None, transposed: bool = False
) -> tuple[Operands, "SparseConvTensor"]:
    if key in x.indice_dict:
        raise ValueError(f"indice_key {key!r} is in use; only submanifold layers can share one")
    known, shape = sites_of(x), list(x.spatial_shape)
    new_shape = _output_shape(shape, window, transposed)
    plan, reached = _new_sites(known, window, shape, new_shape, transposed)
    out = x.shadow_copy()
    out.indice_dict = x.indice_dict.copy()
    if key is not None:
        out.indice_dict[key] = StoredMap(window, plan, known, shape, new_shape)
    _move(out, reached, new_shape)
    return plan, out


@_untraced
def restore_sites(
    x: "SparseConvTensor", kernel_size: Sequence[int], key: str | None
) -> tuple[Operands, "SparseConvTensor"]:
    stored = x.indice_dict.get(key)
    if stored is None or stored.output_shape is None:
        raise ValueError(
            f"an inverse layer needs the indice_key of an earlier strided layer or pool, but "
            f"{key!r} is {'not stored' if stored is None else 'that of a submanifold layer'}"
        )
    if stored.window.kernel_size != kernel_size or stored.output_shape != list(x.spatial_shape):
        raise ValueError(
            f"indice_key {key!r} has kernel size {stored.window.kernel_size} and gave the shape "
            f"{stored.output_shape}, but its inverse has {kernel_size} and {x.spatial_shape}"
        )
    out = x.shadow_copy()
    out.indice_dict = x.indice_dict.copy()
    _move(out, stored.input, stored.input_shape)
    return as_operands(vars(stored.plan[0])["_voxnear_maps"].transposed()), out
