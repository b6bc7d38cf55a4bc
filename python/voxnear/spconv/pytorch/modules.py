"""Containers, and the small modules that act on a sparse tensor's features."""

from collections import OrderedDict
from typing import Any

from torch import Tensor, nn

from voxnear.spconv.pytorch.core import SparseConvTensor


class SparseModule(nn.Module):
    """The base of modules that `SparseSequential` hands the sparse tensor itself."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name
        self._sparse_unique_name = ""

    def _call_before(self, input: SparseConvTensor, following: list[Any]) -> Any:
        """Calls this module, which may do the work of the next ones and take them off the list."""
        return self(input)


class _OnFeatures(nn.Module):
    """Makes the next base class act on a sparse tensor's features."""

    def forward(self, input: Any) -> Any:
        if isinstance(input, SparseConvTensor):
            return input.replace_feature(super().forward(input.features))
        return super().forward(input)


class SparseBatchNorm(_OnFeatures, nn.BatchNorm1d):
    """`nn.BatchNorm1d` for sparse and plain tensors."""


class SparseReLU(_OnFeatures, nn.ReLU):
    """`nn.ReLU` for sparse and plain tensors."""


class SparseIdentity(_OnFeatures, nn.Identity):
    """`nn.Identity` for sparse and plain tensors."""


def is_spconv_module(module: nn.Module) -> bool:
    """Whether the module takes a sparse tensor, and not only its features."""
    return isinstance(module, (SparseModule, SparseBatchNorm, SparseReLU))


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    """Tells each sparse module inside `module` its path."""
    for path, child in module.named_modules():
        if isinstance(child, SparseModule):
            child._sparse_unique_name = path


class SparseSequential(SparseModule):
    """`nn.Sequential`, in which an ordinary module acts on a sparse tensor's features.

    Modules are given by position, as one `OrderedDict`, or by keyword.
    """

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        by_name = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in (*(args[0].items() if by_name else enumerate(args)), *kwargs.items()):
            self.add(module, str(name))

    def add(self, module: nn.Module, name: str | None = None) -> None:
        """Appends a module, by default under its position."""
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise KeyError(f"a module is called {name!r} already")
        self.add_module(name, module)

    def __len__(self) -> int:
        return len(self._modules)

    def __getitem__(self, index: int) -> nn.Module | None:
        return list(self._modules.values())[index]

    def forward(self, input: Any) -> Any:
        following: list[Any] = list(self._modules.values())
        while following:
            module = following.pop(0)
            if not isinstance(input, SparseConvTensor):
                input = module(input)
            elif isinstance(module, SparseModule):
                input = module._call_before(input, following)
            elif is_spconv_module(module):
                input = module(input)
            elif input.indices.shape[0] != 0:
                input = input.replace_feature(module(input._features))
        return input


class ToDense(SparseModule):
    """Gives a sparse tensor's `dense()`."""

    def forward(self, x: SparseConvTensor) -> Tensor:
        return x.dense()


class RemoveGrid(SparseModule):
    """Clears a sparse tensor's `grid`, which has no effect."""

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        x.grid = x.grid.new_empty(0)
        return x
