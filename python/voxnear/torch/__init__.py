"""PyTorch operators, for autograd, `torch.compile` and CUDA graphs.

Each search builds an index. To search one cloud many times, keep a `voxnear.NeighborIndex`, which
takes tensors too. Indices are int64. Distances are differentiable in the points and the queries.

These arguments mean the same wherever they appear:

- `points`: `[N, d]`, or `[B, N, d]`.
- `queries`: `[Q, d]` or `[B, Q, d]`. None searches the points themselves, and then `exclude_self`
  leaves out each one's own row.
- `row_splits`, `batch`, `lengths`: the members of the points, as in `voxnear`. `query_row_splits`,
  `query_batch` and `query_lengths` are those of the queries.
- `check`: whether to check members that lie on a GPU, which waits for it. Without the check, a
  `batch` vector needs `batch_size`, the number of members.
- `metric`: "l2", "l1" or "linf". `squared` gives squared L2 distances.

The errors are those of `voxnear`.
"""

from voxnear import _released_names
from voxnear.torch import _registration
from voxnear.torch._chamfer import chamfer
from voxnear.torch._conv import conv, pool
from voxnear.torch._farthest import farthest_points
from voxnear.torch._graphs import knn_graph, radius_graph
from voxnear.torch._interpolate import interpolate
from voxnear.torch._reduce import reduce_rows
from voxnear.torch._search import hybrid, knn, radius

__all__ = [
    "chamfer",
    "conv",
    "farthest_points",
    "hybrid",
    "interpolate",
    "knn",
    "knn_graph",
    "pool",
    "radius",
    "radius_graph",
    "reduce_rows",
]

_released_names.publish(__name__)
_registration.register_results()
