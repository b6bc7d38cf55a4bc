"""kNN, radius and hybrid search, whose distances have gradients."""

from torch import Tensor

from voxnear._arrays.arguments import number
from voxnear._structures.search import HybridResult, KnnResult, RadiusResult
from voxnear.torch import _operators
from voxnear.torch._clouds import Integers, as_points, as_queries, as_tensors
from voxnear.torch._registration import size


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
