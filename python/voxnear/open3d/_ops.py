"""The neighbour operators of `open3d.ml.torch.ops`."""

from typing import Any, NamedTuple

import numpy as np

from voxnear._arrays.arguments import choice, splits_named
from voxnear._arrays.call import Array
from voxnear._structures.search import NeighborIndex
from voxnear.open3d._arrays import element_type, like, module_of, on_host, plain, require_positive


class Neighbors(NamedTuple):
    """Flat indices, int64 splits, and distances: squared for L2, empty if not asked for."""

    neighbors_index: Array
    neighbors_row_splits: Array
    neighbors_distance: Array


class SpatialHashTable(NamedTuple):
    """Points by bucket, each bucket's range of them, and each member's range of buckets."""

    hash_table_index: Array
    hash_table_cell_splits: Array
    hash_table_splits: Array


def _index(points: Array, splits: Array, metric: str, radius: float | None = None) -> NeighborIndex:
    name = choice(metric, "metric", ("L1", "L2", "Linf")).lower()
    with splits_named("points_row_splits"):
        return NeighborIndex(points, splits, name, radius=radius)


def _options(index_dtype: Any) -> dict[str, Any]:
    return {"squared": True, "index_dtype": element_type(index_dtype, "index_dtype")}


def _query_rows(found: Neighbors) -> Array:
    """The query of each pair."""
    splits = found.neighbors_row_splits
    module = module_of(splits)
    pairs = module.cumsum(module.ones_like(found.neighbors_index, dtype=splits.dtype), 0)
    return module.searchsorted(splits, pairs) - 1


def _keep(found: Neighbors, keep: Array) -> Neighbors:
    indices, splits, distances = found
    module = module_of(splits)
    kept_before = module.concatenate([splits[:1], module.cumsum(keep, 0)])
    return Neighbors(indices[keep], kept_before[splits], distances[keep])


def _finish(
    found: Neighbors, points: Array, queries: Array, ignore_query_point: bool, distances: bool
) -> Neighbors:
    if ignore_query_point:
        differs = points[found.neighbors_index] != queries[_query_rows(found)]
        found = _keep(found, differs.any(1))
    if distances:
        return found
    return found._replace(neighbors_distance=found.neighbors_distance[:0] * 0)  # not a view


def knn_search(
    points: Array,
    queries: Array,
    k: int,
    points_row_splits: Array,
    queries_row_splits: Array,
    index_dtype: Any = "int32",
    metric: str = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
) -> Neighbors:
    """The k nearest points, in ragged rows. `ignore_query_point` drops points that equal the query
    after the k are chosen."""
    require_positive(k, "k")
    points, queries = plain(points), plain(queries)
    index = _index(points, points_row_splits, metric)
    k = max(1, min(k, len(points)))
    with splits_named("queries_row_splits"):
        indices, distances = index.knn(queries, k, queries_row_splits, **_options(index_dtype))
    splits = like(np.arange(len(queries) + 1, dtype=np.int64) * k, indices)
    padded = Neighbors(indices.reshape(-1), splits, distances.reshape(-1))
    found = _keep(padded, padded.neighbors_index >= 0)
    return _finish(found, points, queries, ignore_query_point, return_distances)


def radius_search(
    points: Array,
    queries: Array,
    radii: Array,
    points_row_splits: Array,
    queries_row_splits: Array,
    index_dtype: Any = "int32",
    metric: str = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
    normalize_distances: bool = False,
) -> Neighbors:
    """All points within each query's radius. `normalize_distances` divides by the radius, which is
    squared for L2."""
    points, queries, radii = plain(points), plain(queries), plain(radii)
    index = _index(points, points_row_splits, metric)
    with splits_named("queries_row_splits"):
        indices, distances, splits = index.radius(
            queries, radii, queries_row_splits, **_options(index_dtype)
        )
    found = Neighbors(indices, splits, distances)
    if normalize_distances:
        scale = like(radii * radii if metric == "L2" else radii, distances)
        distances /= scale[_query_rows(found)] if scale.ndim > 0 else scale
    return _finish(found, points, queries, ignore_query_point, return_distances)


def build_spatial_hash_table(
    points: Array,
    radius: float,
    points_row_splits: Array,
    hash_table_size_factor: float,
    max_hash_table_size: int = 33554432,
) -> SpatialHashTable:
    """A table of Open3D's types and shapes, for code that passes one to `fixed_radius_search`.

    That function builds an index of its own, which cannot disagree with its radius. So nothing is
    hashed here: each member's points are all in its first bucket.
    """
    require_positive(radius, "radius")
    points, splits = plain(points), on_host(points_row_splits)
    buckets = np.clip(
        (np.diff(splits) * hash_table_size_factor).astype(np.int64), 1, max_hash_table_size
    )
    ends = np.concatenate([[0], np.repeat(splits[1:], buckets)]).astype(np.int32)
    members = np.concatenate([[0], np.cumsum(buckets)]).astype(np.int32)
    if hasattr(points, "cpu"):
        members = module_of(points).from_numpy(members)
    rows = np.arange(len(points), dtype=np.int32)
    return SpatialHashTable(like(rows, points), like(ends, points), members)


def fixed_radius_search(
    points: Array,
    queries: Array,
    radius: float,
    points_row_splits: Array,
    queries_row_splits: Array,
    hash_table_splits: Array = None,
    hash_table_index: Array = None,
    hash_table_cell_splits: Array = None,
    index_dtype: Any = "int32",
    metric: str = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
) -> Neighbors:
    """All points within one radius. The three table arguments are not read, and may be left out."""
    points, queries = plain(points), plain(queries)
    index = _index(points, points_row_splits, metric, radius)
    with splits_named("queries_row_splits"):
        indices, distances, splits = index.radius(
            queries, radius, queries_row_splits, **_options(index_dtype)
        )
    return _finish(
        Neighbors(indices, splits, distances), points, queries, ignore_query_point, return_distances
    )
