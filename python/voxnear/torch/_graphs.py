"""Neighbour graphs in the form of PyTorch Geometric."""

from torch import Tensor

from voxnear._arrays.arguments import choice, number
from voxnear.torch import _operators
from voxnear.torch._clouds import Integers, as_tensors, check_tensor
from voxnear.torch._registration import size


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
