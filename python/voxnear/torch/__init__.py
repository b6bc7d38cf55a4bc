"""Neighbour search as PyTorch operators, for autograd, `torch.compile` and CUDA graphs.

Each function builds an index and searches it. To search one cloud many times, keep a
`voxnear.NeighborIndex`, which takes tensors too.

A batch is given as `row_splits`, or as PyTorch Geometric's sorted `batch` vector. Checking either
on a GPU costs a wait; `check=False` skips it, and a `batch` vector then needs `batch_size`.
Indices are int64. Distances are differentiable in the points and the queries.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils import _pytree

import voxnear
from voxnear._arrays.arguments import choice, number
from voxnear._structures.search import HybridResult, KnnResult, RadiusResult
from voxnear.torch import _operators
from voxnear.torch._reduce import reduce_rows
from voxnear.torch._registration import size

__all__ = ["hybrid", "knn", "knn_graph", "radius", "radius_graph", "reduce_rows"]

_Integers = Tensor | Sequence[int]


def _let_results_be_exported() -> None:
    """`torch.export.save` must know a name for each named tuple that a module returns."""
    for name in voxnear.__all__:
        if hasattr(result := getattr(voxnear, name), "_fields"):
            _pytree._register_namedtuple(result, serialized_type_name=f"voxnear.{name}")


_let_results_be_exported()


def _tensors(*arrays: _Integers | None) -> list[Tensor | None]:
    return [None if array is None else torch.as_tensor(array) for array in arrays]


def _check_tensor(value: object, name: str) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, but is a {type(value).__name__}")


def _check_clouds(points: Tensor, queries: Tensor | None) -> None:
    _check_tensor(points, "points")
    if queries is not None:
        _check_tensor(queries, "queries")


def _waits(check: bool, *checked: object) -> bool:
    return bool(check) and any(each is not None for each in checked)


def _reach(radius: float | Tensor) -> tuple[float, Tensor | None]:
    if isinstance(radius, Tensor):
        return 0.0, radius.detach()
    return (radius if isinstance(radius, float) else number(radius, "radius")), None


def knn(
    points: Tensor,
    queries: Tensor | None,
    k: int,
    *,
    row_splits: _Integers | None = None,
    query_row_splits: _Integers | None = None,
    batch: _Integers | None = None,
    query_batch: _Integers | None = None,
    batch_size: int | None = None,
    metric: str = "l2",
    squared: bool = False,
    exclude_self: bool = False,
    check: bool = True,
) -> KnnResult:
    """The k nearest points to each query. `queries=None` searches the points themselves."""
    _check_clouds(points, queries)
    members = (*_tensors(row_splits, query_row_splits, batch, query_batch), batch_size, check)
    options = (metric, squared, exclude_self)
    distances, indices = _operators.knn[_waits(check, *members[:4])](
        points, queries, *options, *members, size(k, "k")
    )
    return KnnResult(indices, distances)


def radius(
    points: Tensor,
    queries: Tensor | None,
    radius: float | Tensor,
    *,
    row_splits: _Integers | None = None,
    query_row_splits: _Integers | None = None,
    batch: _Integers | None = None,
    query_batch: _Integers | None = None,
    batch_size: int | None = None,
    metric: str = "l2",
    squared: bool = False,
    exclude_self: bool = False,
    check: bool = True,
) -> RadiusResult:
    """All points within `radius`, one number or one for each query, from near to far."""
    _check_clouds(points, queries)
    members = (*_tensors(row_splits, query_row_splits, batch, query_batch), batch_size, check)
    options = (metric, squared, exclude_self)
    distances, indices, splits = _operators.radius[True](
        points, queries, *options, *members, *_reach(radius)
    )
    return RadiusResult(indices, distances, splits)


def hybrid(
    points: Tensor,
    queries: Tensor | None,
    radius: float | Tensor,
    k: int,
    *,
    row_splits: _Integers | None = None,
    query_row_splits: _Integers | None = None,
    batch: _Integers | None = None,
    query_batch: _Integers | None = None,
    batch_size: int | None = None,
    metric: str = "l2",
    squared: bool = False,
    exclude_self: bool = False,
    check: bool = True,
) -> HybridResult:
    """The k nearest points within `radius` of each query."""
    _check_clouds(points, queries)
    members = (*_tensors(row_splits, query_row_splits, batch, query_batch), batch_size, check)
    options = (metric, squared, exclude_self)
    limits = (*_reach(radius), size(k, "k"))
    operator = _operators.hybrid[_waits(check, *members[:4], limits[1])]
    distances, indices, counts = operator(points, queries, *options, *members, *limits)
    return HybridResult(indices, distances, counts)


def _to_target(flow: str) -> bool:
    return choice(flow, "flow", ("source_to_target", "target_to_source")) == "source_to_target"


def knn_graph(
    x: Tensor,
    k: int,
    batch: _Integers | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    *,
    row_splits: _Integers | None = None,
    batch_size: int | None = None,
    metric: str = "l2",
) -> Tensor:
    """PyTorch Geometric's `[2, E]` `edge_index`, with an edge to each point from its k nearest."""
    _check_tensor(x, "x")
    members = (*_tensors(row_splits, batch), batch_size)
    edges: Tensor = _operators.knn_graph(
        x.detach(), metric, loop, _to_target(flow), *members, size(k, "k")
    )
    return edges


def radius_graph(
    x: Tensor,
    r: float,
    batch: _Integers | None = None,
    loop: bool = False,
    max_num_neighbors: int | None = None,
    flow: str = "source_to_target",
    *,
    row_splits: _Integers | None = None,
    batch_size: int | None = None,
    metric: str = "l2",
) -> Tensor:
    """An `edge_index` with an edge to each point from all within `r`, or from the nearest
    `max_num_neighbors` of those."""
    _check_tensor(x, "x")
    members = (*_tensors(row_splits, batch), batch_size)
    most = None if max_num_neighbors is None else size(max_num_neighbors, "max_num_neighbors")
    edges: Tensor = _operators.radius_graph(
        x.detach(), metric, loop, _to_target(flow), *members, number(r, "r"), most
    )
    return edges
