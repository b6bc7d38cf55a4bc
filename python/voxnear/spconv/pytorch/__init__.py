"""The names of `spconv.pytorch`. docs/spconv.md lists what differs."""

from voxnear.spconv.pytorch import conv, core, functional, identity, modules, pool, tables, utils
from voxnear.spconv.pytorch.conv import SubMConv1d, SubMConv2d, SubMConv3d, SubMConv4d, SparseConv1d, SparseConv2d, SparseConv3d, SparseConv4d, SparseInverseConv1d, SparseInverseConv2d, SparseInverseConv3d, SparseInverseConv4d, SparseConvTranspose1d, SparseConvTranspose2d, SparseConvTranspose3d, SparseConvTranspose4d
from voxnear.spconv.pytorch.pool import SparseMaxPool1d, SparseMaxPool2d, SparseMaxPool3d, SparseMaxPool4d, SparseAvgPool1d, SparseAvgPool2d, SparseAvgPool3d, SparseGlobalMaxPool, SparseGlobalAvgPool
from voxnear.spconv.pytorch.modules import SparseModule, SparseSequential, ToDense, RemoveGrid, SparseBatchNorm, SparseReLU, SparseIdentity, assign_name_for_sparse_modules
from voxnear.spconv.pytorch.core import ConvAlgo, SparseConvTensor
from voxnear.spconv.pytorch.identity import Identity
from voxnear.spconv.pytorch.tables import AddTable, ConcatTable, JoinTable

__all__ = ['SubMConv1d', 'SubMConv2d', 'SubMConv3d', 'SubMConv4d', 'SparseConv1d', 'SparseConv2d', 'SparseConv3d', 'SparseConv4d', 'SparseInverseConv1d', 'SparseInverseConv2d', 'SparseInverseConv3d', 'SparseInverseConv4d', 'SparseConvTranspose1d', 'SparseConvTranspose2d', 'SparseConvTranspose3d', 'SparseConvTranspose4d', 'SparseMaxPool1d', 'SparseMaxPool2d', 'SparseMaxPool3d', 'SparseMaxPool4d', 'SparseAvgPool1d', 'SparseAvgPool2d', 'SparseAvgPool3d', 'SparseGlobalMaxPool', 'SparseGlobalAvgPool', 'SparseModule', 'SparseSequential', 'ToDense', 'RemoveGrid', 'SparseBatchNorm', 'SparseReLU', 'SparseIdentity', 'assign_name_for_sparse_modules', 'ConvAlgo', 'SparseConvTensor', 'Identity', 'AddTable', 'ConcatTable', 'JoinTable', 'conv', 'core', 'functional', 'identity', 'modules', 'pool', 'tables', 'utils']
