"""Features at new places, from those of the nearest points."""

import torch
from torch import Tensor

from voxnear._structures.search import NeighborIndex
from voxnear.torch._clouds import Integers, check_tensor
from voxnear.torch._reduce import gather_rows
from voxnear.torch._sides import Side


def interpolate(
    features: Tensor,
    points: Tensor | NeighborIndex,
    queries: Tensor,
    k: int = 3,
    *,
    row_splits: Integers | None = None,
    query_row_splits: Integers | None = None,
    batch: Integers | None = None,
    query_batch: Integers | None = None,
    lengths: Integers | None = None,
    query_lengths: Integers | None = None,
    batch_size: int | None = None,
    check: bool = True,
) -> Tensor:
    """Each query's mean of its k nearest points' features, weighted by `1 / (distance + 1e-8)`.

    This is PointNet++'s feature propagation. It is differentiable in the features, the points and
    the queries, and the gradients have the same bytes in every run.

    Args:
        features: `[N, ...]` or `[B, N, ...]` of a floating type, with a row for each point.
        points: `[N, d]` or `[B, N, d]`; or a `NeighborIndex`, if they need no gradient.
        queries: `[Q, d]`, `[B, Q, d]`, or one of `[d]`.
        k: how many points to blend. A smaller cloud blends all it has.
        row_splits and the rest: the clouds of the points and of the queries, as for `knn`.

    Returns:
        A row of the features' type for each query, under the queries' leading axes. A query that
        is padding, is not finite or has no points gets 0.

    Raises:
        ValueError, TypeError: an argument, which the message names, is not as described.
    """
    check_tensor(features, "features")
    if not features.is_floating_point():
        raise TypeError(f"features must be of a floating type, but is {features.dtype}")
    is_single = isinstance(queries, Tensor) and queries.dim() == 1
    queries = queries[None] if is_single else queries
    place = features.device, "l2"
    known = Side(points, "points", *place, (row_splits, batch, lengths))
    wanted = Side(queries, "queries", *place, (query_row_splits, query_batch, query_lengths))
    leading = known.points.shape[:-1]
    if features.shape[: len(leading)] != leading:
        raise ValueError(
            f"features must start with the points' axes {list(leading)}, "
            f"but has shape {list(features.shape)}"
        )
    rows = known.nearest_to(wanted, k, batch_size, check)
    found = rows >= 0

    # The choices keep what is missing, and the kink at distance 0, out of the gradients.
    squares = (
        torch.where(found[..., None], wanted.points.unsqueeze(-2) - known.at(rows), 0)
        .square()
        .sum(-1)
    )
    apart = squares > 0
    weights = found / (torch.where(apart, squares, 1).sqrt() * apart + 1e-8)
    total = weights.sum(-1, keepdim=True)
    weights = weights / torch.where(total > 0, total, 1)

    near = gather_rows(features.flatten(0, len(leading) - 1), rows)
    weights = weights.to(torch.promote_types(features.dtype, torch.float32))
    weights = weights.view(*rows.shape, *[1] * (near.dim() - rows.dim()))
    blended = (near * weights).sum(rows.dim() - 1).to(features.dtype)
    return blended[0] if is_single else blended
