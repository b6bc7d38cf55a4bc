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


def save(ragged: bool, ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    """Every search operator starts with (points, queries, metric, squared). A `ragged` one gives
    row splits as its third result."""
    points, queries, ctx.metric, ctx.squared, *rest = inputs
    ctx.constants = 2 + len(rest)
    ctx.save_for_backward(points, queries, output[1], output[2] if ragged else None)


def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    """The gradients of the points and the queries."""
    given_points, queries, indices, row_splits = ctx.saved_tensors
    points = given_points.flatten(end_dim=-2)
    origins = points if queries is None else queries.reshape(-1, points.shape[1]).to(points.dtype)
    if row_splits is None:
        rows = torch.arange(origins.shape[0], device=origins.device)
        query_rows = rows[:, None].expand(-1, indices.shape[-1]).reshape(-1)
    else:
        pairs = torch.arange(indices.shape[0], device=origins.device)
        query_rows = torch.searchsorted(row_splits, pairs, right=True) - 1

    # Missing neighbours go to one spare row, and add nothing.
    padded = torch.cat([points, points.new_zeros(1, points.shape[1])])
    found = indices.reshape(-1, 1) >= 0
    point_rows = indices.reshape(-1)
    if given_points.dim() == 3:  # indices count within each member
        members, width = given_points.shape[:2]
        member = query_rows * members // max(origins.shape[0], 1)
        point_rows = point_rows + member * width
    point_rows = torch.where(found[:, 0], point_rows, points.shape[0])
    difference = torch.where(found, origins[query_rows] - padded[point_rows], 0)
    weight = torch.where(found, gradients[0].reshape(-1, 1), 0)
    pull = weight * _slope(difference, ctx.metric, ctx.squared)

    of_points = torch.zeros_like(padded).index_add(0, point_rows, -pull)[:-1]
    of_queries = torch.zeros_like(origins).index_add(0, query_rows, pull)
    constants = [None] * ctx.constants
    if queries is None:
        return (of_points + of_queries).view_as(given_points), None, *constants
    return of_points.view_as(given_points), of_queries.view(queries.shape), *constants
