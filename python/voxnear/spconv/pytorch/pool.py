"""The pools."""

from torch import Tensor

import voxnear.torch
from voxnear.spconv.core import ConvAlgo
from voxnear.spconv.pytorch._layer import Size, WindowLayer
from voxnear.spconv.pytorch._plans import change_sites
from voxnear.spconv.pytorch.core import SparseConvTensor
from voxnear.spconv.pytorch.modules import SparseModule
from voxnear.torch._conv import pool_rows


class _Pool(WindowLayer):
    _NDIM: int
    _REDUCE: str

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        window = kernel_size, kernel_size if stride is None else stride, padding, dilation
        super().__init__(self._NDIM, window, indice_key, algo, record_voxel_count, name)
        self.subm = False

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        plan, out = change_sites(input, self._window(input), self.indice_key)
        self._count(out)
        pooled = pool_rows(input.features, *plan, self._REDUCE)
        # spconv's maximum starts from zero, and trained checkpoints depend on it.
        out._features = pooled.clamp_min(0) if self._REDUCE == "max" else pooled
        return out


class SparseMaxPool(_Pool):
    """The base of the pools that give the largest of zero and the active inputs."""

    _REDUCE = "max"


class SparseAvgPool(_Pool):
    """The base of the pools that give the mean of the active inputs."""

    _REDUCE = "mean"


class SparseGlobalMaxPool(SparseModule):
    """`[B, C]`: each member's largest features, or zeros if it has no rows."""

    def forward(self, input: SparseConvTensor) -> Tensor:
        return voxnear.torch.reduce_rows(
            input.features, input.indices[:, 0], input.batch_size, "max"
        )


class SparseGlobalAvgPool(SparseModule):
    """`[B, C]`: each member's mean features, or zeros if it has no rows."""

    def forward(self, input: SparseConvTensor) -> Tensor:
        return voxnear.torch.reduce_rows(
            input.features, input.indices[:, 0], input.batch_size, "mean"
        )


class SparseMaxPool1d(SparseMaxPool):
    """Max pooling, in 1D."""

    _NDIM = 1


class SparseMaxPool2d(SparseMaxPool):
    """Max pooling, in 2D."""

    _NDIM = 2


class SparseMaxPool3d(SparseMaxPool):
    """Max pooling, in 3D."""

    _NDIM = 3


class SparseMaxPool4d(SparseMaxPool):
    """Refuses to be made: voxnear has no fourth axis."""

    _NDIM = 4


class SparseAvgPool1d(SparseAvgPool):
    """Mean pooling, in 1D."""

    _NDIM = 1


class SparseAvgPool2d(SparseAvgPool):
    """Mean pooling, in 2D."""

    _NDIM = 2


class SparseAvgPool3d(SparseAvgPool):
    """Mean pooling, in 3D."""

    _NDIM = 3
