"""Sparse convolution, operators on points, exact neighbour search, voxel grids and a hash map.

Arrays may be NumPy's, PyTorch's, CuPy's or any others that speak DLPack. Results come back in the
library and the memory of a call's first array.

These arguments mean the same wherever they appear:

- `row_splits`: `[B + 1]` offsets that cut `[N, ...]` rows into a batch. Its clouds or grids are
  called members, and member g is rows `row_splits[g]` up to `row_splits[g + 1]`.
- `batch`: in place of `row_splits`, each row's member, sorted. `batch_size` is the number of
  members, which `batch` cannot tell if the last ones are empty.
- `lengths`: for `[B, N, ...]` arrays, how many rows of each member are not padding.
- `device`: where to work, such as "cpu", "cuda:0" or "sycl:0". None is where the data is.
- `stream`: the CUDA stream or SYCL queue that orders the work: a `Stream`, one of PyTorch or CuPy,
  or a handle. None is the current stream of the arrays' library.
- `index_dtype`: "int32" or "int64", the type of the rows in a result.
- `check`: whether to check members and other arguments that lie on a GPU, which waits for it.

Any call may raise these errors, and then leaves its objects as they were:

- `ValueError` or `TypeError`: an argument, which the message names, is not as described.
- `MemoryError`: the result does not fit.
- `DeviceError`: the device is absent or lost.
"""

# In a conda environment NumPy loads the newer libstdc++, which PyTorch needs. Our library would
# load the system's if it came first.
import numpy as _numpy  # noqa: F401

from voxnear import _released_names
from voxnear._algorithms.cluster import dbscan
from voxnear._algorithms.conv import ConvPlan, Sites, conv, pool
from voxnear._algorithms.downsample import Downsampled, voxel_downsample
from voxnear._algorithms.farthest import Samples, farthest_points
from voxnear._algorithms.normals import Normals, normals
from voxnear._algorithms.outliers import outliers
from voxnear._algorithms.periodic import PeriodicPairs, periodic_pairs
from voxnear._algorithms.reduce import reduce_rows
from voxnear._arrays.call import _restore_source
from voxnear._arrays.device import (
    Stream,
    describe,
    devices,
    get_num_threads,
    release_memory,
    set_num_threads,
)
from voxnear._arrays.device_array import DeviceArray
from voxnear._core import DeviceError, FormatError
from voxnear._core import version as __version__
from voxnear._files.cloud import Cloud, FileWarning
from voxnear._files.nvdb import NvdbContents, NvdbGridInfo, inspect_nvdb, load_nvdb, save_nvdb
from voxnear._files.readers import Mesh, read_cloud, read_mesh, read_points
from voxnear._files.writers import write_cloud
from voxnear._structures.grid import GridBatch, KernelPairs, Leaves
from voxnear._structures.hash import HashItems, HashMap, HashSet, Insertion, _Views
from voxnear._structures.search import (
    HybridResult,
    KnnResult,
    NeighborIndex,
    RadiusChunk,
    RadiusResult,
)

__all__ = [
    "Cloud",
    "ConvPlan",
    "DeviceArray",
    "DeviceError",
    "Downsampled",
    "FileWarning",
    "FormatError",
    "GridBatch",
    "HashItems",
    "HashMap",
    "HashSet",
    "HybridResult",
    "Insertion",
    "KernelPairs",
    "KnnResult",
    "Leaves",
    "Mesh",
    "NeighborIndex",
    "Normals",
    "NvdbContents",
    "NvdbGridInfo",
    "PeriodicPairs",
    "RadiusChunk",
    "RadiusResult",
    "Samples",
    "Sites",
    "Stream",
    "__version__",
    "conv",
    "dbscan",
    "describe",
    "devices",
    "farthest_points",
    "get_num_threads",
    "inspect_nvdb",
    "load_nvdb",
    "normals",
    "outliers",
    "periodic_pairs",
    "pool",
    "read_cloud",
    "read_mesh",
    "read_points",
    "reduce_rows",
    "release_memory",
    "save_nvdb",
    "set_num_threads",
    "voxel_downsample",
    "write_cloud",
]

_released_names.publish(__name__, _restore_source, _Views)
_released_names.register(globals() | {"restore_source": _restore_source})
