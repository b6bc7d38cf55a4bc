"""What the two voxel generators share."""

from collections.abc import Sequence

import numpy as np

from voxnear import _core
from voxnear._arrays.arguments import integer
from voxnear._arrays.call import Array, Call


class Voxelizer:
    """Puts points into the voxels of a bounded range.

    Voxels are numbered as they first appear, and each keeps its first points, on every device.

    Args:
        vsize_xyz: the size of a voxel.
        coors_range_xyz: the three lower bounds, and then the three upper ones.
        num_point_features: the columns of a cloud, of which the first are x, y and z.
        max_num_voxels: points in voxels after this many are dropped.
        max_num_points_per_voxel: the points that a voxel keeps.
    """

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        size, bounds = np.asarray(vsize_xyz, np.float32), np.asarray(coors_range_xyz, np.float32)
        if size.shape != (3,) or not (size > 0).all():
            raise ValueError(f"vsize_xyz must be three positive numbers, but is {vsize_xyz}")
        cells = (
            np.floor((bounds[3:] - bounds[:3]) / size + 0.5) if bounds.shape == (6,) else size * 0
        )
        if not ((cells >= 1) & (cells < 2**31)).all():
            raise ValueError(
                "coors_range_xyz must be three lower bounds and three upper ones, from 1 to 2^31 "
                f"voxels apart, but is {coors_range_xyz}"
            )
        # These three are in z, y, x order.
        self.vsize: list[float] = size[::-1].tolist()
        self.coors_range: list[float] = bounds[[2, 1, 0, 5, 4, 3]].tolist()
        self.grid_size = [int(count) for count in cells[::-1]]
        self.num_point_features = integer(num_point_features, "num_point_features")
        self.max_num_voxels = integer(max_num_voxels, "max_num_voxels")
        self.max_num_points_per_voxel = integer(
            max_num_points_per_voxel, "max_num_points_per_voxel"
        )

    def _generate(self, points: Array, empty_mean: bool) -> list[Array]:
        """The voxels' points, indices and counts, and each point's voxel."""
        if points.ndim != 2 or points.shape[1] != self.num_point_features:
            raise ValueError(
                f"points must have shape [N, {self.num_point_features}], "
                f"but has {list(points.shape)}"
            )
        with Call.build(points, None, None) as call:
            results = _core.bin_points(
                call.array(points, "points"),
                call.stream,
                lower=self.coors_range[2::-1],
                size=self.vsize[::-1],
                cells=self.grid_size[::-1],
                most_voxels=self.max_num_voxels,
                most_points=self.max_num_points_per_voxel,
                pad_with_mean=bool(empty_mean),
            )
            return [call.result(array) for array in results]
