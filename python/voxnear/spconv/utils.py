"""The voxel generator for NumPy arrays, as data loaders use it. It needs no PyTorch.

Nothing here may be called `VoxelGenerator`: models take that name as a sign of spconv 1.
"""

import numpy as np

from voxnear.spconv._voxels import Voxelizer
from voxnear.spconv.tensorview import Tensor

__all__ = ["Point2VoxelCPU3d"]


class Point2VoxelCPU3d(Voxelizer):
    """Puts points into the voxels of a bounded range. The arguments are those of `PointToVoxel`."""

    def point_to_voxel(self, points: Tensor, clear_voxels: bool = True) -> tuple[Tensor, ...]:
        """`[M, most points, F]` points padded with zeros, `[M, 3]` z, y, x, and `[M]` counts."""
        return self._wrapped(points, empty_mean=False)

    def point_to_voxel_empty_mean(
        self, points: Tensor, clear_voxels: bool = True
    ) -> tuple[Tensor, ...]:
        """The same, padded with each voxel's mean."""
        return self._wrapped(points, empty_mean=True)

    def _wrapped(self, points: Tensor, empty_mean: bool) -> tuple[Tensor, ...]:
        cloud = np.asarray(points.numpy_view(), np.float32)
        return tuple(map(Tensor, self._generate(cloud, empty_mean)[:3]))
