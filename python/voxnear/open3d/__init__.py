"""Open3D's neighbour search and hash containers, over NumPy, PyTorch or CuPy arrays.

Names, argument order, shapes, padding and squared distances are Open3D's. The deliberate
differences are listed in docs/migrating.md.
"""

from voxnear import _released_names
from voxnear.open3d._hash import HashMap, HashSet
from voxnear.open3d._nns import NearestNeighborSearch
from voxnear.open3d._ops import (
    Neighbors,
    SpatialHashTable,
    build_spatial_hash_table,
    fixed_radius_search,
    knn_search,
    radius_search,
)

__all__ = [
    "HashMap",
    "HashSet",
    "NearestNeighborSearch",
    "Neighbors",
    "SpatialHashTable",
    "build_spatial_hash_table",
    "fixed_radius_search",
    "knn_search",
    "radius_search",
]

_released_names.publish(__name__)
