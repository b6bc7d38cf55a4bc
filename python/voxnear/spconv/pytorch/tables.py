"""Modules that fan a sparse tensor out to a list, and join such a list again."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from voxnear.spconv.pytorch.core import SparseConvTensor
from voxnear.spconv.pytorch.modules import SparseModule


def _features(tensors: Sequence[SparseConvTensor]) -> list[Tensor]:
    layouts = [(x.batch_size, list(x.spatial_shape), len(x.features)) for x in tensors]
    if any(layout != layouts[0] for layout in layouts):
        raise ValueError(
            f"the tensors must have the same sites, but their batch sizes, shapes and rows are "
            f"{layouts}; sparse_add sums tensors with different sites"
        )
    return [x.features for x in tensors]


class ConcatTable(SparseModule):
    """Applies each child to one input, and gives the list of results."""

    def add(self, module: nn.Module) -> "ConcatTable":
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: SparseConvTensor) -> list[SparseConvTensor]:
        return [module(input) for module in self._modules.values() if module is not None]


class AddTable(SparseModule):
    """Sums the features of a list of tensors that have the same sites."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        first, *others = _features(input)
        if any(other.shape != first.shape for other in others):
            raise ValueError(
                f"widths must be equal, but are {[x.features.shape[1] for x in input]}"
            )
        return input[0].replace_feature(sum(others, first))


class JoinTable(SparseModule):
    """Joins the channels of a list of tensors that have the same sites."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return input[0].replace_feature(torch.cat(_features(input), 1))
