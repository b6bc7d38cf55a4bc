"""The voxel generator for tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from voxnear.spconv._voxels import Voxelizer

__all__ = ["PointToVoxel", "gather_features_by_pc_voxel_id"]


class PointToVoxel(Voxelizer):
    """Puts a cloud on `device` into the voxels of a bounded range.

    Voxels are numbered as they first appear, and each keeps its first points, on every device.
    """

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu",
    ) -> None:
        super().__init__(
            vsize_xyz, coors_range_xyz, num_point_features, max_num_voxels, max_num_points_per_voxel
        )
        self.device = torch.device(device)

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, ...]:
        """`[M, most points, F]` points, `[M, 3]` z, y, x, and `[M]` counts.

        The points are padded with zeros, or with `empty_mean` with their voxel's mean.
        """
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, ...]:
        """The same, and each point's voxel or -1."""
        if pc.device.type != self.device.type:
            raise ValueError(f"pc is on {pc.device}, but this generator is for {self.device}")
        return tuple(self._generate(pc.detach().float(), empty_mean))


def gather_features_by_pc_voxel_id(
    seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0
) -> Tensor:
    """Each point's row of its voxel's features, or `invalid_value` if it has no voxel."""
    invalid = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, invalid])[pc_voxel_id.to(invalid.device)]
