"""Scenarios with several processes, run by test_torch.py. Each prints "agreed" if it passes."""

import gc
import os
import sys

import torch
import torch.distributed as distributed
import torch.multiprocessing as multiprocessing

import voxnear
import voxnear.torch


def cloud(seed, rows):
    return torch.rand(rows, 3, generator=torch.Generator().manual_seed(seed))


class Scans(torch.utils.data.Dataset):
    def __init__(self):
        self.index = voxnear.NeighborIndex(cloud(99, 50_000))

    def __len__(self):
        return 4

    def __getitem__(self, seed):
        points = cloud(seed, 50_000)
        grid = voxnear.GridBatch.from_points(points, voxel_size=0.02).dilate()
        return self.index.knn(points, 4).indices, voxnear.torch.knn_graph(points, 2), grid.coords()


def forked_workers(_folder):
    scans = Scans()
    expected = [
        scans[seed] for seed in range(len(scans))
    ]  # the parent's threads exist from here on
    loader = torch.utils.data.DataLoader(
        scans, batch_size=None, num_workers=2, multiprocessing_context="fork", timeout=120
    )
    for ours, theirs in zip(expected, loader, strict=True):
        assert all(torch.equal(a, b) for a, b in zip(ours, theirs, strict=True))


def loss(model, seed):
    return voxnear.torch.knn(model(cloud(seed, 200)), cloud(7, 100), 3).distances.mean()


def rank_main(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.manual_seed(0)
    model = torch.nn.Linear(3, 3)
    expected = torch.autograd.grad((loss(model, 0) + loss(model, 1)) / 2, model.weight)[0]
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    loss(parallel, rank).backward()
    torch.testing.assert_close(model.weight.grad, expected)
    # The wrapper keeps the group's threads alive, and one that outlives Python aborts the process.
    del parallel
    gc.collect()
    distributed.barrier()
    distributed.destroy_process_group()


def two_ranks(folder):
    multiprocessing.spawn(rank_main, (folder,), nprocs=2)


if __name__ == "__main__":
    {"forked_workers": forked_workers, "two_ranks": two_ranks}[sys.argv[1]](sys.argv[2])
    print("agreed")
