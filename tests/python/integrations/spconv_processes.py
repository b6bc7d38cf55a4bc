"""Jobs of test_spconv.py that need a process of their own: python spconv_processes.py JOB [...]"""

import sys

import numpy as np


def install():
    """What detection and segmentation frameworks do as they import and use spconv."""
    import importlib.util

    import voxnear.spconv

    voxnear.spconv.install()
    voxnear.spconv.install()
    import cumm.tensorview as tv
    import spconv
    import spconv.pytorch
    import torch
    from spconv.core import ConvAlgo
    from spconv.pytorch import SparseConv4d, SparseModule, SubMConv4d  # noqa: F401
    from spconv.pytorch.modules import is_spconv_module
    from spconv.utils import Point2VoxelCPU3d

    assert all(map(importlib.util.find_spec, ["spconv.pytorch", "cumm"]))
    assert spconv.pytorch is voxnear.spconv.pytorch
    assert spconv.pytorch.ConvAlgo is ConvAlgo
    assert float(spconv.__version__[2:]) >= 2.2
    assert spconv.__version__ >= "2.0.0"
    spconv.constants.SPCONV_USE_DIRECT_TABLE = False
    assert not hasattr(spconv.utils, "VoxelGenerator")
    assert not hasattr(spconv.utils, "VoxelGeneratorV2")

    generator = Point2VoxelCPU3d(
        vsize_xyz=[1, 1, 2],
        coors_range_xyz=np.array([0, 0, 0, 4, 4, 4], np.float32),
        num_point_features=4,
        max_num_points_per_voxel=2,
        max_num_voxels=5,
    )
    points = np.array([[3.5, 1, 2, 7], [0, 0, 0, 8], [3, 1.5, 3, 9], [4, 0, 0, 1]], np.float32)

    def voxelize(cloud):
        return [each.numpy() for each in generator.point_to_voxel(tv.from_numpy(cloud))]

    loader = torch.utils.data.DataLoader(
        [points], None, num_workers=1, collate_fn=voxelize, multiprocessing_context="fork"
    )
    voxels, indices, counts = next(iter(loader))
    assert voxels[..., 3].tolist() == [[7, 9], [8, 0]]
    assert (indices.tolist(), counts.tolist()) == ([[1, 1, 3], [0, 0, 0]], [2, 1])

    # A framework converts old checkpoints by replacing this method on the base class.
    def load_old_layout(self, state, prefix, *rest):
        state[prefix + "weight"] = state[prefix + "weight"].movedim(-1, 0)
        torch.nn.Module._load_from_state_dict(self, state, prefix, *rest)

    SparseModule._version, SparseModule._load_from_state_dict = 2, load_old_layout
    layer = spconv.pytorch.SparseConv3d(2, 5, 3, stride=2, bias=False, record_voxel_count=True)
    old = torch.randn(3, 3, 3, 2, 5)
    layer.load_state_dict({"weight": old})
    assert torch.equal(layer.weight, old.movedim(-1, 0))
    assert is_spconv_module(layer)
    assert isinstance(layer, spconv.pytorch.conv.SparseConvolution)


def train(rank, rendezvous):
    """Two ranks with different scenes end with the mean of their own gradients."""
    import gc

    import torch
    import torch.distributed as dist

    import voxnear.spconv.pytorch as sp

    dist.init_process_group("gloo", f"file://{rendezvous}", rank=int(rank), world_size=2)
    torch.manual_seed(0)
    model = sp.SparseSequential(
        sp.SubMConv3d(3, 8, 3),
        torch.nn.ReLU(),
        sp.SparseConv3d(8, 8, 2, 2, indice_key="down"),
        sp.SparseInverseConv3d(8, 2, 2, "down"),
        sp.ToDense(),
    )

    def loss(network, seed):
        torch.manual_seed(seed)
        dense = torch.randn(1, 6, 6, 6, 3) * (torch.rand(1, 6, 6, 6, 1) < 0.2 + 0.3 * seed)
        return network(sp.SparseConvTensor.from_dense(dense)).square().sum()

    expected = torch.autograd.grad((loss(model, 0) + loss(model, 1)) / 2, [*model.parameters()])
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    for _ in range(2):
        model.zero_grad()
        loss(parallel, int(rank)).backward()
        torch.testing.assert_close([each.grad for each in model.parameters()], list(expected))
    # The wrapper keeps the group's threads alive, and one that outlives Python aborts the process.
    del parallel
    gc.collect()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
