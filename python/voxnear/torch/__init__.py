"""PyTorch operators, for autograd, `torch.compile` and CUDA graphs.

Each search builds an index. To search one cloud many times, keep a `voxnear.NeighborIndex`, which
takes tensors too. Indices are int64. Distances are differentiable in the points and the queries.

These arguments mean the same wherever they appear:

- `points`: `[N, d]`, or `[B, N, d]`.
- `queries`: `[Q, d]` or `[B, Q, d]`. None searches the points themselves, and then `exclude_self`
  leaves out each one's own row.
- `row_splits`, `batch`, `lengths`: the members of the points, as in `voxnear`. `query_row_splits`,
  `query_batch` and `query_lengths` are those of the queries.
- `check`: whether to check members that lie on a GPU, which waits for it. Without the check, a
  `batch` vector needs `batch_size`, the number of members.
- `metric`: "l2", "l1" or "linf". `squared` gives squared L2 distances.

The errors are those of `voxnear`.
"""

from torch import Tensor
from torch.utils import _pytree

import voxnear
from voxnear._arrays.arguments import choice, number
from voxnear._structures.search import HybridResult, KnnResult, RadiusResult
from voxnear.torch import _operators
from voxnear.torch._chamfer import chamfer
from voxnear.torch._clouds import Integers, as_points, as_queries, as_tensors, check_tensor
from voxnear.torch._conv import conv, pool
from voxnear.torch._farthest import farthest_points
from voxnear.torch._interpolate import interpolate
from voxnear.torch._reduce import reduce_rows
from voxnear.torch._registration import size

__all__ = [
    "chamfer",
    "conv",
    "farthest_points",
    "hybrid",
    "interpolate",
    "knn",
    "knn_graph",
    "pool",
    "radius",
    "radius_graph",
    "reduce_rows",
]


def _let_results_be_exported() -> None:
    """`torch.export.save` must know a name for each named tuple that a module returns."""
    for name in voxnear.__all__:
        if hasattr(result := getattr(voxnear, name), "_fields"):
            _pytree._register_namedtuple(result, serialized_type_name=f"voxnear.{name}")


_let_results_be_exported()


def _clouds(points: Tensor, queries: Tensor | None) -> tuple[Tensor, Tensor | None]:
    points = as_points(points, "points")
    return points, None if queries is None else as_queries(queries, "queries", points)


def _waits(check: bool, queries: Tensor | None, *checked: object) -> bool:
    """Whether a search reads values from the device to check them."""
    integers = queries is not None and not queries.is_floating_point()
    return bool(check) and (integers or any(each is not None for each in checked))


def _reach(radius: float | Tensor) -> tuple[float, Tensor | None]:
    if isinstance(radius, Tensor):
        return 0.0, radius.detach()
    return (radius if isinstance(radius, float) else number(radius, "radius")), None


def knn(
    points: Tensor,
    queries: Tensor | None,
    k: int,
    *,
    row_splits: Integers | None = None,
    query_row_splits: Integers | None = None,
    batch: Integers | None = None,
    query_batch: Integers | None = None,
    lengths: Integers | None = None,
    query_lengths: Integers | None = None,
    batch_size: int | None = None,
    metric: str = "l2",
    squared: bool = False,
    exclude_self: bool = False,
    check: bool = True,
) -> KnnResult:
    """The `k` nearest points to each query, from near to far.

    Examples:
        >>> points = torch.tensor([[0.0], [3.0]], requires_grad=True)
        >>> voxnear.torch.knn(points, torch.tensor([[2.0]]), 1).distances.sum().backward()
        >>> points.grad.tolist()
        [[0.0], [1.0]]
    """
    clouds = _clouds(points, queries)
    padding = as_tensors(lengths, query_lengths)
    members = (*as_tensors(row_splits, query_row_splits, batch, query_batch), batch_size, check)
    options = (metric, squared, exclude_self)
    distances, indices = _operators.knn[_waits(check, queries, *members[:4], *padding)](
        *clouds, *options, *members, size(k, "k"), *padding
    )
    return KnnResult(indices, distances)


def radius(
    points: Tensor,
    queries: Tensor | None,
    radius: float | Tensor,
    *,
    row_splits: Integers | None = None,
    query_row_splits: Integers | None = None,
    batch: Integers | None = None,
    query_batch: Integers | None = None,
    lengths: Integers | None = None,
    query_lengths: Integers | None = None,
    batch_size: int | None = None,
    metric: str = "l2",
    squared: bool = False,
    exclude_self: bool = False,
    check: bool = True,
) -> RadiusResult:
    """All points within `radius`, one number or one for each query, from near to far."""
    clouds = _clouds(points, queries)
    padding = as_tensors(lengths, query_lengths)
    members = (*as_tensors(row_splits, query_row_splits, batch, query_batch), batch_size, check)
    options = (metric, squared, exclude_self)
    distances, indices, splits = _operators.radius[True](
        *clouds, *options, *members, *_reach(radius), *padding
    )
    return RadiusResult(indices, distances, splits)


def hybrid(
    points: Tensor,
    queries: Tensor | None,
    radius: float | Tensor,
    k: int,
    *,
    row_splits: Integers | None = None,
    query_row_splits: Integers | None = None,
    batch: Integers | None = None,
    query_batch: Integers | None = None,
    lengths: Integers | None = None,
    query_lengths: Integers | None = None,
    batch_size: int | None = None,
    metric: str = "l2",
    squared: bool = False,
    exclude_self: bool = False,
    check: bool = True,
) -> HybridResult:
    """The k nearest points within `radius` of each query."""
    clouds = _clouds(points, queries)
    padding = as_tensors(lengths, query_lengths)
    members = (*as_tensors(row_splits, query_row_splits, batch, query_batch), batch_size, check)
    options = (metric, squared, exclude_self)
    limits = (*_reach(radius), size(k, "k"))
    is_number = limits[1] is not None and limits[1].dim() == 0  # which the host must read
    waits = is_number or _waits(check, queries, *members[:4], *padding, limits[1])
    operator = _operators.hybrid[waits]
    distances, indices, counts = operator(*clouds, *options, *members, *limits, *padding)
    return HybridResult(indices, distances, counts)


def _nodes(x: Tensor) -> Tensor:
    check_tensor(x, "x")
    return x.detach()[:, None] if x.dim() == 1 else x.detach()


def _to_target(flow: str) -> bool:
    return choice(flow, "flow", ("source_to_target", "target_to_source")) == "source_to_target"


def knn_graph(
    x: Tensor,
    k: int,
    batch: Integers | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    *,
    row_splits: Integers | None = None,
    lengths: Integers | None = None,
    batch_size: int | None = None,
    metric: str = "l2",
) -> Tensor:
    """A graph with an edge to each point from its `k` nearest, as in PyTorch Geometric.

    Args:
        x: the points.
        loop: whether a point counts among its own neighbours.
        flow: "source_to_target" puts the neighbours in row 0, and "target_to_source" in row 1.

    Returns:
        The `[2, E]` `edge_index`.
    """
    members = (*as_tensors(row_splits, batch), batch_size)
    edges: Tensor = _operators.knn_graph(
        _nodes(x), metric, loop, _to_target(flow), *members, size(k, "k"), *as_tensors(lengths)
    )
    return edges


def radius_graph(
    x: Tensor,
    r: float,
    batch: Integers | None = None,
    loop: bool = False,
    max_num_neighbors: int | None = None,
    flow: str = "source_to_target",
    *,
    row_splits: Integers | None = None,
    lengths: Integers | None = None,
    batch_size: int | None = None,
    metric: str = "l2",
) -> Tensor:
    """A graph with an edge to each point from all within the radius `r`.

    Args:
        x, loop, flow: as for `knn_graph`.
        max_num_neighbors: keeps only this many of the nearest.

    Returns:
        The `[2, E]` `edge_index`.
    """
    members = (*as_tensors(row_splits, batch), batch_size)
    most = None if max_num_neighbors is None else size(max_num_neighbors, "max_num_neighbors")
    edges: Tensor = _operators.radius_graph(
        _nodes(x),
        metric,
        loop,
        _to_target(flow),
        *members,
        number(r, "r"),
        most,
        *as_tensors(lengths),
    )
    return edges
