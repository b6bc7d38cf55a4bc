"""Exact results on clouds that are larger than memory, or than one machine.

The calls take Dask arrays and give Dask arrays, whose bytes are those of the calls in memory
whatever the chunks and the order of rows. Before it returns, each call reads its points twice to
plan its tiles. The work itself waits for `compute`, on Dask's current scheduler.

An operator takes one cloud of `[N, d]` points. Its other arguments and its errors are those of its
namesake in `voxnear`. It also takes these two, of which neither changes a result:

- `tile_size`: about how many points a task holds. It is a million by default, and fewer for a large
  k.
- `device`: where the workers search. Only they need have it.

Examples:
    >>> points = np.arange(6.0).reshape(6, 1) ** 2
    >>> voxnear.dask.knn(points, None, 2, tile_size=2).indices[:, 1].compute().tolist()
    [1, 0, 1, 2, 3, 4]
"""

from voxnear import _extras, _released_names

_extras.need("dask.array", "voxnear.dask", extra="dask")

from voxnear.dask._cluster import dbscan  # noqa: E402
from voxnear.dask._count import count  # noqa: E402
from voxnear.dask._downsample import voxel_downsample  # noqa: E402
from voxnear.dask._nearest import knn, normals, outliers  # noqa: E402
from voxnear.dask._reading import read_points  # noqa: E402

__all__ = ["count", "dbscan", "knn", "normals", "outliers", "read_points", "voxel_downsample"]

_released_names.publish(__name__)
