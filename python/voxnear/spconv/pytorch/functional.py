"""Functions of sparse tensors."""

import torch

import voxnear.torch
from voxnear.spconv.pytorch.core import SparseConvTensor

__all__ = ["sparse_add"]


def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """The sum of tensors over the union of their sites.

    If one of them has all the sites, the result has its rows and its stored maps.
    """
    layouts = [(x.batch_size, list(x.spatial_shape), x.features.shape[1]) for x in tens]
    if not tens or any(layout != layouts[0] for layout in layouts):
        raise ValueError(f"batch sizes, shapes and widths must be equal, but are {layouts}")
    largest, *others = sorted(tens, key=lambda x: -len(x.indices))
    indices = torch.cat([x.indices for x in (largest, *others)])
    features = torch.cat([x.features for x in (largest, *others)])
    sites, rows = torch.unique(indices, dim=0, return_inverse=True)
    sums = voxnear.torch.reduce_rows(features, rows, len(sites), "sum")
    own = rows[: len(largest.indices)]
    if len(torch.unique(own)) == len(own) == len(sites):
        return largest.replace_feature(sums[own])
    return SparseConvTensor(sums, sites, largest.spatial_shape, largest.batch_size)


sparse_add_hash_based = sparse_add
