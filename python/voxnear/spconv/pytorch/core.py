"""The sparse tensor."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from voxnear.spconv.core import ConvAlgo
from voxnear.spconv.pytorch._plans import KnownSites, StoredMap, check_indices

__all__ = ["ConvAlgo", "SparseConvTensor"]


class SparseConvTensor:
    """Features at the active sites of a batch of grids.

    Args:
        features: `[N, C]`.
        indices: `[N, 1 + ndim]` int32, in any order: each row's member, and its coordinates.
        spatial_shape: the extent of each axis. Coordinates run from 0 up to it.
        batch_size: the number of members.
        indice_dict: the maps that earlier layers stored, by their `indice_key`.

    The other arguments are kept under their names, and have no effect.
    """

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Sequence[int],
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[str | None, StoredMap] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        self.spatial_shape = [int(extent) for extent in spatial_shape]
        self.batch_size = int(batch_size)
        if features.ndim != 2:
            raise ValueError(f"features must have shape [N, C], but has {list(features.shape)}")
        if indices.dtype is not torch.int32:
            raise TypeError(f"indices must be int32, but is {indices.dtype}; pass indices.int()")
        check_indices(indices, self.spatial_shape)
        if self.batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, but is {batch_size}")
        self._features = features
        self.indices = indices
        self.indice_dict = {} if indice_dict is None else indice_dict
        self._sites: KnownSites | None = None

        self.grid = torch.empty(0) if grid is None else grid
        self.voxel_num = voxel_num
        self.benchmark = benchmark
        self.benchmark_record: dict[str, Any] = {}
        self.thrust_allocator = self._timer = self.int8_scale = None
        self.force_algo = force_algo

    @property
    def features(self) -> Tensor:
        """`[N, C]`. `replace_feature` gives a tensor with others."""
        return self._features

    @features.setter
    def features(self, value: Tensor) -> None:
        raise ValueError("features cannot be assigned; write x = x.replace_feature(features)")

    @property
    def spatial_size(self) -> int:
        """The sites of one member, active or not."""
        return math.prod(self.spatial_shape)

    def replace_feature(self, feature: Tensor) -> "SparseConvTensor":
        """A tensor with these features, and the same `indices` and `indice_dict`."""
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__.copy()
        other._features = feature
        return other

    def shadow_copy(self) -> "SparseConvTensor":
        """A tensor that shares everything with this one."""
        return self.replace_feature(self._features)

    def find_indice_pair(self, key: str | None) -> StoredMap | None:
        """The map that a layer stored under `key`, if any."""
        return self.indice_dict.get(key)

    def dense(self, channels_first: bool = True) -> Tensor:
        """`[B, C, *spatial_shape]` or `[B, *spatial_shape, C]`, with zeros at inactive sites."""
        channels = self._features.shape[1:]
        shape = (
            (*channels, *self.spatial_shape) if channels_first else (*self.spatial_shape, *channels)
        )
        out = self._features.new_zeros(self.batch_size, *shape)
        member, *coordinates = self.indices.to(out.device, torch.int64).unbind(1)
        between = [slice(None)] * len(channels) if channels_first else []
        place: Any = member, *between, *coordinates
        out[place] = self._features
        return out

    @classmethod
    def from_dense(cls, x: Tensor) -> "SparseConvTensor":
        """The sites of `[B, *spatial_shape, C]` at which any channel is not zero."""
        indices = (x != 0).any(-1).nonzero()
        return cls(x[indices.unbind(1)], indices.int().contiguous(), x.shape[1:-1], len(x))

    def minus(self) -> "SparseConvTensor":
        """The negated features."""
        return self.replace_feature(-self._features)

    def __add__(self, other: "SparseConvTensor | Tensor") -> "SparseConvTensor":
        rows = other.features if isinstance(other, SparseConvTensor) else other
        return self.replace_feature(self._features + rows)

    __radd__ = __add__

    __copy__ = shadow_copy

    def __getstate__(self) -> dict[str, Any]:
        """Maps have no stored form. Layers make them again from `indices`."""
        return self.__dict__ | {"_sites": None, "indice_dict": {}}

    def __deepcopy__(self, memo: dict[int, Any]) -> "SparseConvTensor":
        other = self.shadow_copy()
        other.__dict__ = copy.deepcopy(self.__getstate__(), memo)
        other.indice_dict = self.indice_dict.copy()  # whose maps never change
        return other

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self._features.shape}]"
