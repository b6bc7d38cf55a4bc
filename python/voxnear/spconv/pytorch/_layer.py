"""What convolutions and pools share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from voxnear._arrays.arguments import integer, plain
from voxnear.spconv.core import ConvAlgo
from voxnear.spconv.pytorch._plans import Window
from voxnear.spconv.pytorch.core import SparseConvTensor
from voxnear.spconv.pytorch.modules import SparseModule

Size = int | Sequence[int]

_COUNT = "max_num_voxels_during_training"


def _per_axis(value: Any, name: str, ndim: int, least: int = 1) -> list[int]:
    value = plain(value)
    given = value if isinstance(value, (list, tuple)) else [value] * ndim
    values = [integer(each, name) for each in given]
    if len(values) != ndim or min(values) < least:
        raise ValueError(f"{name} must be 1 or {ndim} integers from {least} up, but is {value}")
    return values


def _keep_count(module: torch.nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Lets a checkpoint lack the count of voxels."""
    state.setdefault(prefix + _COUNT, getattr(module, _COUNT))


class WindowLayer(SparseModule):
    """A layer that slides a kernel over one to three axes."""

    def __init__(
        self,
        ndim: int,
        window: tuple[Size, Size, Size, Size],
        indice_key: str | None,
        algo: ConvAlgo | None,
        record_voxel_count: bool,
        name: str | None,
    ) -> None:
        super().__init__(name)
        if ndim not in (1, 2, 3):
            raise NotImplementedError(
                f"{type(self).__name__} has {ndim} axes, but voxnear's grids have at most 3"
            )
        self.ndim = ndim
        self.kernel_size = _per_axis(window[0], "kernel_size", ndim)
        self.stride = _per_axis(window[1], "stride", ndim)
        self.padding = _per_axis(window[2], "padding", ndim, least=0)
        self.dilation = _per_axis(window[3], "dilation", ndim)
        self.indice_key = indice_key
        self.algo = ConvAlgo.MaskImplicitGemm if algo is None else algo
        self.record_voxel_count = record_voxel_count
        if record_voxel_count:
            self.register_buffer(_COUNT, torch.zeros(1, dtype=torch.int32))
            self._register_load_state_dict_pre_hook(_keep_count, with_module=True)  # type: ignore[no-untyped-call]

    def get_max_num_voxels(self) -> Tensor | None:
        """The most output rows seen in training, if `record_voxel_count` is set."""
        return getattr(self, _COUNT, None)

    def _window(self, x: SparseConvTensor) -> Window:
        if not isinstance(x, SparseConvTensor):
            raise TypeError(f"input must be a SparseConvTensor, but is a {type(x).__name__}")
        if len(x.spatial_shape) != self.ndim:
            raise ValueError(
                f"{type(self).__name__} has {self.ndim} axes, but the shape is {x.spatial_shape}"
            )
        return Window(self.kernel_size, self.stride, self.padding, self.dilation)

    def _count(self, out: SparseConvTensor) -> None:
        if self.record_voxel_count and self.training:
            getattr(self, _COUNT).clamp_(min=len(out.indices))

    def extra_repr(self) -> str:
        names = "kernel_size", "stride", "padding", "dilation", "indice_key"
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
