"""The gradient of reported distances, in PyTorch's own operations so that it can be compiled and
differentiated again. Which points are neighbours is taken as constant."""

from typing import Any

import torch
from torch import Tensor


def _slope(difference: Tensor, metric: str, squared: bool) -> Tensor:
    """d distance / d query. Where the distance has a kink, 0 for equal points, and the first of the
    longest axes for linf."""
    if metric == "l1":
        return difference.sign()
    if metric == "linf":
        axes = torch.arange(difference.shape[1], device=difference.device)
        return difference.sign() * (axes == difference.abs().argmax(1, keepdim=True))
    if squared:
        return 2 * difference
    s = difference.square().sum(1, keepdim=True)
    return difference * torch.where(s > 0, s, 1).rsqrt()


def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    """Every search operator starts with (points, queries, metric, squared)."""
    points, queries, ctx.metric, ctx.squared, *rest = inputs
    ctx.constants = 2 + len(rest)
    indices = output[1]
    ctx.save_for_backward(points, queries, indices, output[2] if indices.dim() == 1 else None)


def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    """The gradients of the points and the queries."""
    points, queries, indices, row_splits = ctx.saved_tensors
    origins = points if queries is None else queries
    if row_splits is None:
        rows = torch.arange(origins.shape[0], device=origins.device)
        query_rows = rows[:, None].expand_as(indices).reshape(-1)
    else:
        pairs = torch.arange(indices.shape[0], device=origins.device)
        query_rows = torch.searchsorted(row_splits, pairs, right=True) - 1

    # Missing neighbours go to one spare row, and add nothing.
    padded = torch.cat([points, points.new_zeros(1, points.shape[1])])
    found = indices.reshape(-1, 1) >= 0
    point_rows = torch.where(found[:, 0], indices.reshape(-1), points.shape[0])
    difference = torch.where(found, origins[query_rows] - padded[point_rows], 0)
    weight = torch.where(found, gradients[0].reshape(-1, 1), 0)
    pull = weight * _slope(difference, ctx.metric, ctx.squared)

    of_points = torch.zeros_like(padded).index_add(0, point_rows, -pull)[:-1]
    of_queries = torch.zeros_like(origins).index_add(0, query_rows, pull)
    both = (of_points + of_queries, None) if queries is None else (of_points, of_queries)
    return *both, *[None] * ctx.constants
