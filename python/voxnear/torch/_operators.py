"""The searches in `torch.ops.voxnear`. Like `torch.topk`, they give distances before indices."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from voxnear._arrays.arguments import splits_named
from voxnear._structures.search import NeighborIndex
from voxnear.torch import _gradients
from voxnear.torch._batches import to_splits
from voxnear.torch._registration import register

_SEARCH = (
    "Tensor points, Tensor? queries, str metric, bool squared, bool exclude_self, "
    "Tensor? row_splits, Tensor? query_row_splits, Tensor? batch, Tensor? query_batch, "
    "SymInt? batch_size, bool check"
)
_SHARED = _SEARCH.count(",") + 1
_LENGTHS = "Tensor? lengths=None, Tensor? query_lengths=None"
_OF_QUERIES = splits_named("query_row_splits", lengths="query_lengths")
_GRAPH = (
    "Tensor x, str metric, bool loop, bool to_target, "
    "Tensor? row_splits, Tensor? batch, SymInt? batch_size"
)


def _search(
    method: str,
    points: Tensor,
    queries: Tensor | None,
    metric: str,
    squared: bool,
    exclude_self: bool,
    row_splits: Tensor | None,
    query_row_splits: Tensor | None,
    batch: Tensor | None,
    query_batch: Tensor | None,
    batch_size: int | None,
    check: bool,
    *rest: Any,
) -> tuple[Tensor, ...]:
    if queries is not None:
        _check_pair(points, queries)
        if batch is not None and query_batch is query_row_splits is None and queries.dim() == 2:
            raise ValueError("with batch and queries, give query_batch too")
    splits, query_splits = row_splits, query_row_splits
    if batch is not None or query_batch is not None:
        rows = len(points), len(points if queries is None else queries)
        splits, query_splits = to_splits(
            rows, (splits, query_splits), (batch, query_batch), batch_size, check
        )
    if method != "knn":  # a radius comes as (number, tensor or None)
        rest = (rest[0] if rest[1] is None else rest[1], *rest[2:])
    limits = 2 if method == "hybrid" else 1
    lengths, query_lengths, *_ = *rest[limits:], None, None  # the dispatcher drops defaults
    index = NeighborIndex(points, splits, metric, lengths=lengths, check=check)
    with _OF_QUERIES:
        indices, distances, *more = getattr(index, method)(
            queries,
            *rest[:limits],
            query_splits,
            lengths=query_lengths,
            squared=squared,
            exclude_self=exclude_self,
            index_dtype="int64",
            check=check,
        )
    return distances, indices, *more


def _check_pair(points: Tensor, queries: Tensor) -> None:
    if queries.device != points.device:
        raise ValueError(f"queries are on {queries.device}, but points are on {points.device}")
    if points.dim() == 3 and len(points) > 1 and queries.dim() < 3:
        raise ValueError(
            f"queries must have shape [{len(points)}, Q, d] like the points, but has "
            f"{list(queries.shape)}; pad them, and give query_lengths"
        )


def _leading(points: Tensor, queries: Tensor | None) -> torch.Size:
    return (points if queries is None else queries).shape[:-1]


def _fake_nearest(points: Tensor, queries: Tensor | None, k: int) -> tuple[Tensor, ...]:
    shape = *_leading(points, queries), k
    return points.new_empty(shape), points.new_empty(shape, dtype=torch.int64)


def _fake_knn(*arguments: Any) -> tuple[Tensor, ...]:
    return _fake_nearest(arguments[0], arguments[1], arguments[_SHARED])


def _fake_hybrid(*arguments: Any) -> tuple[Tensor, ...]:
    distances, indices = _fake_nearest(arguments[0], arguments[1], arguments[_SHARED + 2])
    return distances, indices, indices.new_empty(indices.shape[:-1])


def _fake_radius(points: Tensor, queries: Tensor | None, *rest: Any) -> tuple[Tensor, ...]:
    pairs = torch.library.get_ctx().new_dynamic_size()
    splits = points.new_empty(math.prod(_leading(points, queries)) + 1, dtype=torch.int64)
    return points.new_empty(pairs), points.new_empty(pairs, dtype=torch.int64), splits


def _register_search(method: str, limits: str, results: int, fake: Callable[..., Any]) -> Any:
    """An operator that may wait for the device, and one for the arguments with which it does not.

    Returns the two by whether they wait.
    """

    def run(*arguments: Any) -> tuple[Tensor, ...]:
        return _search(method, *arguments)

    schema = f"({_SEARCH}, {limits}, {_LENGTHS}) -> ({', '.join(['Tensor'] * results)})"
    names = {True: method} if method == "radius" else {True: method, False: f"{method}_capturable"}
    gradients: dict[str, Any] = {
        "backward": _gradients.backward,
        "save": partial(_gradients.save, method == "radius"),
    }
    return {
        waits: register(name, schema, run, fake, waits=waits, **gradients)
        for waits, name in names.items()
    }


knn = _register_search("knn", "SymInt k", 2, _fake_knn)
radius = _register_search("radius", "float radius, Tensor? radii", 3, _fake_radius)
hybrid = _register_search("hybrid", "float radius, Tensor? radii, SymInt k", 3, _fake_hybrid)


def _graph(
    x: Tensor,
    metric: str,
    loop: bool,
    to_target: bool,
    row_splits: Tensor | None,
    batch: Tensor | None,
    batch_size: int | None,
    reach: float | None,
    k: int | None,
    lengths: Tensor | None = None,
) -> Tensor:
    splits, _ = to_splits((len(x), 0), (row_splits, None), (batch, None), batch_size, check=True)
    index = NeighborIndex(x, splits, metric, lengths=lengths)
    options: dict[str, Any] = {
        "exclude_self": not loop,
        "return_distances": False,
        "index_dtype": "int64",
    }
    if k is not None and k < 1:
        raise ValueError(
            f"{'k' if reach is None else 'max_num_neighbors'} must be at least 1, but is {k}"
        )
    if k is None or (reach is not None and k >= x.shape[-2]):
        neighbors, _, ends = index.radius(None, reach, **options)
        centres = torch.repeat_interleave(ends.diff(), output_size=len(neighbors))
    else:
        found = (
            index.knn(None, min(k, max(x.shape[-2], 1)), **options)
            if reach is None
            else index.hybrid(None, reach, k, **options)
        )
        lists = found.indices.flatten(end_dim=-2)
        centres, columns = (lists >= 0).nonzero(as_tuple=True)
        neighbors = lists[centres, columns]
    if x.dim() == 3:  # a graph numbers its nodes through the whole batch
        neighbors += centres - centres % x.shape[1]
    return torch.stack([neighbors, centres] if to_target else [centres, neighbors])


def _register_graph(name: str, limits: str, run: Callable[..., Tensor]) -> Any:
    def fake(x: Tensor, *rest: Any) -> Tensor:
        return x.new_empty((2, torch.library.get_ctx().new_dynamic_size()), dtype=torch.int64)

    return register(
        name, f"({_GRAPH}, {limits}, Tensor? lengths=None) -> Tensor", run, fake, waits=True
    )


def _knn_graph(*arguments: Any) -> Tensor:
    shared = _GRAPH.count(",") + 1
    without_reach: tuple[Any, ...] = (*arguments[:shared], None, *arguments[shared:])
    return _graph(*without_reach)


knn_graph = _register_graph("knn_graph", "SymInt k", _knn_graph)
radius_graph = _register_graph("radius_graph", "float radius, SymInt? k", _graph)
