"""A sparse U-Net, written as for spconv, that learns to tell the ground from everything else.

python examples/sparse_unet.py [scan.las] [--voxel-size 2] [--device cuda:0] [--steps 100]

It trains on the file's own classes, or on a generated landscape, and is scored on a strip of the
scene that it has never seen.
"""

import argparse
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, nn

import voxnear
import voxnear.spconv.pytorch as spconv

GROUND = 2  # in a LAS file's classes
CROP = 64  # the side of a training crop, in voxels


def normed(layer: spconv.conv.SparseConvolution) -> nn.Module:
    return spconv.SparseSequential(layer, nn.BatchNorm1d(layer.out_channels), nn.ReLU())


class Level(spconv.SparseModule):
    """One resolution of the U, with all coarser ones inside it."""

    def __init__(self, width: int, *coarser: int) -> None:
        super().__init__()
        same, down = f"same{len(coarser)}", f"down{len(coarser)}"
        self.encode = normed(spconv.SubMConv3d(width, width, 3, bias=False, indice_key=same))
        self.inner = None
        if coarser:
            self.inner = spconv.SparseSequential(
                normed(spconv.SparseConv3d(width, coarser[0], 2, 2, bias=False, indice_key=down)),
                Level(*coarser),
                normed(spconv.SparseInverseConv3d(coarser[0], width, 2, down, bias=False)),
            )
            self.decode = normed(
                spconv.SubMConv3d(2 * width, width, 3, bias=False, indice_key=same)
            )

    def forward(self, x: spconv.SparseConvTensor) -> spconv.SparseConvTensor:
        x = self.encode(x)
        if self.inner is None:
            return x
        return self.decode(x.replace_feature(torch.cat([x.features, self.inner(x).features], 1)))


class Voxels(NamedTuple):
    ijk: Tensor
    features: Tensor
    is_ground: Tensor

    def where(self, keep: Tensor) -> "Voxels":
        return Voxels(*(each[keep] for each in self))


def landscape(rng: np.random.Generator) -> tuple[npt.NDArray[np.float64], npt.NDArray[np.bool_]]:
    """Hills with flat roofs and round trees on them, as seen from above."""
    xy = rng.uniform(0, 400, (120_000, 2))
    above = np.zeros(len(xy))
    for centre in rng.uniform(0, 400, (90, 2)):
        offset, size = xy - centre, rng.uniform(6, 12)
        if rng.random() < 0.5:
            above[(abs(offset) < size).all(1)] = size
        else:
            crown = (np.hypot(*offset.T) < size) & (rng.random(len(xy)) < 0.8)
            above[crown] = rng.uniform(0.4, 1.5, crown.sum()) * size
    z = 8 * np.sin(xy[:, 0] / 40) * np.cos(xy[:, 1] / 55) + above + rng.normal(0, 0.1, len(xy))
    return np.column_stack([xy, z]), above == 0


def voxelize(path: str | None, size: float, device: str) -> Voxels:
    """A voxel is ground if any of its points is. Its features are 1 and its lowest height."""
    if path is None:
        points, is_ground = landscape(np.random.default_rng(0))
    else:
        cloud = voxnear.read_cloud(path, ["classification"])
        points, is_ground = cloud.points, cloud.fields["classification"] == GROUND
    scaled = (points - points.min(0)) / size
    fields = {"z": scaled[:, 2], "ground": is_ground}
    found = voxnear.voxel_downsample(
        scaled, 1.0, features=fields, reduce={"z": "min", "ground": "max"}
    )
    ijk = np.floor(found.points + 0.5)
    features = np.column_stack([np.ones(len(ijk)), 4 * (found.features["z"] - ijk[:, 2])])
    arrays = ijk.astype(np.int32), features.astype(np.float32), found.features["ground"]
    return Voxels(*(torch.as_tensor(each, device=device) for each in arrays))


def as_batch(members: list[Voxels]) -> tuple[spconv.SparseConvTensor, Tensor]:
    ijk, features, is_ground = (torch.cat(each) for each in zip(*members, strict=True))
    member = torch.cat([torch.full_like(each.ijk[:, :1], i) for i, each in enumerate(members)])
    shape = (ijk.amax(0) + 16).tolist()  # with room to spare, so that no stride drops the edge
    indices = torch.cat([member, ijk], 1)
    return spconv.SparseConvTensor(features, indices, shape, len(members)), is_ground


def random_crop(scene: Voxels) -> Voxels:
    centre = scene.ijk[torch.randint(len(scene.ijk), ()), :2]
    return scene.where(((scene.ijk[:, :2] - centre).abs() < CROP // 2).all(1))


def train(
    path: str | None = None, voxel_size: float = 2.0, device: str = "cpu", steps: int = 100
) -> tuple[float, float]:
    """The accuracy on the held-out strip, and that of always naming its commoner class."""
    torch.manual_seed(0)
    scene = voxelize(path, voxel_size, device)
    held_out = scene.ijk[:, 1] > scene.ijk[:, 1].float().quantile(0.75)
    seen = scene.where(~held_out)
    stem, head = normed(spconv.SubMConv3d(2, 16, 5, bias=False)), spconv.SubMConv3d(16, 1, 1)
    model = spconv.SparseSequential(stem, Level(16, 32, 32, 64), head).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    on_tensor_cores = torch.autocast("cuda", torch.bfloat16, enabled=device != "cpu")

    for step in range(steps):
        x, is_ground = as_batch([random_crop(seen) for _ in range(2)])
        with on_tensor_cores:
            scores = model(x).features[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(scores.float(), is_ground.float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")

    x, is_ground = as_batch([scene.where(held_out)])
    with torch.inference_mode(), on_tensor_cores:
        right = (model.eval()(x).features[:, 0] > 0) == is_ground
    share = is_ground.float().mean().item()
    return right.float().mean().item(), max(share, 1 - share)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a LAS or LAZ file in which the ground has class 2")
    parser.add_argument("--voxel-size", type=float, default=2.0, help="in the file's units")
    parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=100)
    accuracy, guessing = train(**vars(parser.parse_args()))
    print(f"Held-out voxels: {accuracy:.1%} right, where the commoner class gives {guessing:.1%}.")
