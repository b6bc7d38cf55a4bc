"""The Chamfer loss with its gradient, beside its two searches alone."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from algorithms.street import sweeps, takes_tensors
from harness import Case, Entry
from scipy.spatial import KDTree

import voxnear

SIZE = 1_000_000


def prepare(device: str, searches_alone: bool) -> Case:
    import torch

    from voxnear.torch import chamfer

    clouds = [sweeps(1, SIZE, seed) for seed in (1, 2)]
    a, b = (torch.from_numpy(cloud).to(device) for cloud in clouds)

    def run() -> Any:
        if searches_alone:
            return [voxnear.NeighborIndex(x).knn(y, 1).distances for x, y in ((a, b), (b, a))]
        loss = chamfer(a.requires_grad_(), b.requires_grad_())
        torch.autograd.grad(loss, (a, b))
        return loss.detach()

    def check(found: Any) -> None:
        loss = sum(each.square().mean() for each in found) if searches_alone else found
        distances = [KDTree(x).query(y, workers=-1)[0] for x, y in (clouds, clouds[::-1])]
        assert abs(float(loss) / sum((each**2).mean() for each in distances) - 1) < 1e-4

    return Case(run, check)


def cases(device: str) -> Iterator[Entry]:
    if takes_tensors(device):
        workload = "chamfer with backward, street 1M and 1M"
        yield Entry(workload, "voxnear", partial(prepare, device, False))
        yield Entry(workload, "our two searches", partial(prepare, device, True))
