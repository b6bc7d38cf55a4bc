"""The searches in `torch.ops.voxnear`. Like `torch.topk`, they give distances before indices."""

from collections.abc import Callable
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
    *limits: Any,
) -> tuple[Tensor, ...]:
    if queries is not None and queries.device != points.device:
        raise ValueError(f"queries are on {queries.device}, but points are on {points.device}")
    if queries is not None and batch is not None and query_batch is query_row_splits is None:
        raise ValueError("with batch and queries, give query_batch too")
    splits, query_splits = row_splits, query_row_splits
    if batch is not None or query_batch is not None:
        rows = len(points), len(points if queries is None else queries)
        splits, query_splits = to_splits(
            rows, (splits, query_splits), (batch, query_batch), batch_size, check
        )
    if method != "knn":  # a radius comes as (number, tensor or None)
        limits = (limits[0] if limits[1] is None else limits[1], *limits[2:])
    index = NeighborIndex(points, splits, metric, check=check)
    options = {"squared": squared, "exclude_self": exclude_self, "check": check}
    search = getattr(index, method)
    with splits_named("query_row_splits"):
        indices, distances, *rest = search(
            queries, *limits, query_splits, index_dtype="int64", **options
        )
    return distances, indices, *rest


def _query_count(points: Tensor, queries: Tensor | None) -> int:
    return (points if queries is None else queries).shape[0]


def _fake_knn(points: Tensor, queries: Tensor | None, *rest: Any) -> tuple[Tensor, ...]:
    shape = _query_count(points, queries), rest[-1]
    return points.new_empty(shape), points.new_empty(shape, dtype=torch.int64)


def _fake_hybrid(points: Tensor, queries: Tensor | None, *rest: Any) -> tuple[Tensor, ...]:
    counts = points.new_empty(_query_count(points, queries), dtype=torch.int64)
    return *_fake_knn(points, queries, *rest), counts


def _fake_radius(points: Tensor, queries: Tensor | None, *rest: Any) -> tuple[Tensor, ...]:
    pairs = torch.library.get_ctx().new_dynamic_size()
    splits = points.new_empty(_query_count(points, queries) + 1, dtype=torch.int64)
    return points.new_empty(pairs), points.new_empty(pairs, dtype=torch.int64), splits


def _register_search(method: str, limits: str, results: int, fake: Callable[..., Any]) -> Any:
    """An operator that may wait for the device, and one for the arguments with which it does not.

    Returns the two by whether they wait.
    """

    def run(*arguments: Any) -> tuple[Tensor, ...]:
        return _search(method, *arguments)

    schema = f"({_SEARCH}, {limits}) -> ({', '.join(['Tensor'] * results)})"
    names = {True: method} if method == "radius" else {True: method, False: f"{method}_capturable"}
    gradients: dict[str, Any] = {"backward": _gradients.backward, "save": _gradients.save}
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
) -> Tensor:
    splits, _ = to_splits((len(x), 0), (row_splits, None), (batch, None), batch_size, check=True)
    index = NeighborIndex(x, splits, metric)
    options: dict[str, Any] = {
        "exclude_self": not loop,
        "return_distances": False,
        "index_dtype": "int64",
    }
    if k is not None and k < 1:
        raise ValueError(
            f"{'k' if reach is None else 'max_num_neighbors'} must be at least 1, but is {k}"
        )
    if k is None or (reach is not None and k >= len(x)):
        neighbors, _, ends = index.radius(None, reach, **options)
        centres = torch.repeat_interleave(ends.diff(), output_size=len(neighbors))
    else:
        found = (
            index.knn(None, min(k, max(len(x), 1)), **options)
            if reach is None
            else index.hybrid(None, reach, k, **options)
        )
        centres, columns = (found.indices >= 0).nonzero(as_tuple=True)
        neighbors = found.indices[centres, columns]
    return torch.stack([neighbors, centres] if to_target else [centres, neighbors])


def _register_graph(name: str, limits: str, run: Callable[..., Tensor]) -> Any:
    def fake(x: Tensor, *rest: Any) -> Tensor:
        return x.new_empty((2, torch.library.get_ctx().new_dynamic_size()), dtype=torch.int64)

    return register(name, f"({_GRAPH}, {limits}) -> Tensor", run, fake, waits=True)


def _knn_graph(*arguments: Any) -> Tensor:
    return _graph(*arguments[:-1], reach=None, k=arguments[-1])  # type: ignore[misc]


knn_graph = _register_graph("knn_graph", "SymInt k", _knn_graph)
radius_graph = _register_graph("radius_graph", "float radius, SymInt? k", _graph)
