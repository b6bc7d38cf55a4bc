"""`open3d.core.nns.NearestNeighborSearch`."""

from typing import Any

from voxnear._arrays.arguments import choice
from voxnear._arrays.call import Array
from voxnear._arrays.libraries import OPEN3D, library_of
from voxnear._structures.search import NeighborIndex
from voxnear.open3d._arrays import (
    answers_in_kind,
    cast,
    device_name,
    element_type,
    module_of,
    plain,
    require_positive,
)


class NearestNeighborSearch:
    """Euclidean search over `[N, d]` points. Distances are squared, and radii are not.

    Any of the four `*_index` methods enables every kind of search, on every device.
    """

    _device: str | None = None

    def __init__(self, dataset_points: Array, index_dtype: Any = "int64") -> None:
        self._points = plain(dataset_points)
        is_tensor = library_of(dataset_points) is OPEN3D  # which `plain` brings to the host
        self._device = device_name(dataset_points.device) if is_tensor else None
        self._dtype = choice(
            element_type(index_dtype, "index_dtype"), "index_dtype", ("int32", "int64")
        )
        self._options: dict[str, Any] = {"squared": True, "index_dtype": self._dtype}
        self._index: NeighborIndex | None = None

    def knn_index(self) -> bool:
        """Builds the index."""
        return self.fixed_radius_index()

    def multi_radius_index(self) -> bool:
        """Builds the index."""
        return self.fixed_radius_index()

    def hybrid_index(self, radius: float | None = None) -> bool:
        """Builds the index. The radius is a hint, and any other can be searched."""
        return self.fixed_radius_index(radius)

    def fixed_radius_index(self, radius: float | None = None) -> bool:
        """Builds the index. The radius is a hint, and any other can be searched."""
        self._index = NeighborIndex(self._points, radius=radius, device=self._device)
        return True

    def _built(self) -> NeighborIndex:
        if self._index is None:
            raise RuntimeError(
                "the index is not built; call knn_index() or another *_index() first"
            )
        return self._index

    @answers_in_kind
    def knn_search(self, query_points: Array, knn: int) -> tuple[Array, Array]:
        """Indices and squared distances, each `[Q, min(knn, N)]`."""
        require_positive(knn, "knn")
        columns = min(knn, len(self._points))
        indices, distances = self._built().knn(
            plain(query_points), max(columns, 1), **self._options
        )
        return indices[:, :columns], distances[:, :columns]

    @answers_in_kind
    def fixed_radius_search(
        self, query_points: Array, radius: float, sort: bool | None = None
    ) -> tuple[Array, Array, Array]:
        """Indices `[M]`, squared distances `[M]` and row splits `[Q + 1]`."""
        require_positive(radius, "radius")
        return self._within(query_points, radius, sort is None or sort)

    @answers_in_kind
    def multi_radius_search(self, query_points: Array, radii: Array) -> tuple[Array, Array, Array]:
        """Like `fixed_radius_search`, with a radius for each query."""
        require_positive(plain(radii), "radii")
        return self._within(query_points, plain(radii), sort=True)

    def _within(self, queries: Array, radius: Any, sort: bool) -> tuple[Array, Array, Array]:
        indices, distances, splits = self._built().radius(
            plain(queries), radius, sort=sort, **self._options
        )
        if self._dtype == "int32" and len(indices) >= 2**31:
            raise ValueError(f"int32 row splits cannot count {len(indices)} pairs; use int64")
        return indices, distances, cast(splits, self._dtype)

    @answers_in_kind
    def hybrid_search(
        self, query_points: Array, radius: float, max_knn: int
    ) -> tuple[Array, Array, Array]:
        """Indices and squared distances `[Q, max_knn]`, padded with -1 and 0, and counts `[Q]`."""
        require_positive(radius, "radius")
        require_positive(max_knn, "max_knn")
        indices, distances, counts = self._built().hybrid(
            plain(query_points), radius, max_knn, **self._options
        )
        return (
            indices,
            module_of(indices).where(indices < 0, 0, distances),
            cast(counts, self._dtype),
        )
