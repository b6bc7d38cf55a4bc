"""A small sparse U-Net that tells a ball's voxels from a floor's. Its grids are rebuilt every step.

python examples/sparse_unet.py [--device cuda:0] [--steps 40]
"""

import argparse
from typing import NamedTuple

import torch
from torch import Tensor, nn

import voxnear


class Topology(NamedTuple):
    """The kernel maps of two levels, as `[output voxels, taps]` rows of the input."""

    fine: Tensor
    down: Tensor
    coarse: Tensor

    @staticmethod
    def of(grid: voxnear.GridBatch) -> "Topology":
        coarse = grid.conv_grid(2, 2)
        return Topology(
            grid.kernel_map(grid, 3, 1),
            grid.kernel_map(coarse, 2, 2),
            coarse.kernel_map(coarse, 3, 1),
        )


class SparseConv(nn.Linear):
    """Gathers each output voxel's taps. Row -1, a missing voxel, reads the appended zeros."""

    def __init__(self, inputs: int, outputs: int, taps: int) -> None:
        super().__init__(taps * inputs, outputs)

    def convolve(self, features: Tensor, kernel_map: Tensor) -> Tensor:
        padded = nn.functional.pad(features, (0, 0, 0, 1))
        return self(padded[kernel_map].flatten(1)).relu()


class SparseConvTranspose(nn.Linear):
    """Scatters each coarse voxel to its taps, through the map that came down."""

    def __init__(self, inputs: int, outputs: int, taps: int) -> None:
        super().__init__(inputs, taps * outputs)

    def convolve(self, features: Tensor, kernel_map: Tensor, rows: int) -> Tensor:
        sent = self(features).view(kernel_map.numel(), -1)
        padded = sent.new_zeros(rows + 1, sent.shape[1])
        return padded.index_add(0, kernel_map.flatten() % (rows + 1), sent)[:-1].relu()


class UNet(nn.Module):
    def __init__(self, width: int = 8) -> None:
        super().__init__()
        self.enter = SparseConv(1, width, 27)
        self.down = SparseConv(width, 2 * width, 8)
        self.middle = SparseConv(2 * width, 2 * width, 27)
        self.up = SparseConvTranspose(2 * width, width, 8)
        self.head = nn.Linear(2 * width, 2)

    def forward(self, features: Tensor, topology: Topology) -> Tensor:
        skip = self.enter.convolve(features, topology.fine)
        low = self.middle.convolve(self.down.convolve(skip, topology.down), topology.coarse)
        return self.head(torch.cat([skip, self.up.convolve(low, topology.down, len(skip))], 1))


def scenes(count: int, device: str, rows: int = 2000) -> tuple[Tensor, Tensor, Tensor]:
    """Points, their labels and row splits: in each scene, a floor and a ball above it."""
    floors = torch.rand(count, rows, 3) * torch.tensor([2.0, 2.0, 0.0])
    balls = (
        nn.functional.normalize(torch.randn(count, rows, 3), dim=2) / 2
        + 0.7
        + torch.rand(count, 1, 3)
    )
    points = torch.cat([floors, balls], 1).flatten(0, 1)
    labels = torch.arange(len(points)) // rows % 2
    return points.to(device), labels.to(device), torch.arange(count + 1) * 2 * rows


def train(device: str = "cpu", steps: int = 40) -> list[float]:
    """The loss at each step."""
    torch.manual_seed(0)
    model = UNet().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    losses = []
    for _ in range(steps):
        points, labels, row_splits = scenes(4, device)
        grid, voxel_of_point = voxnear.GridBatch.from_points(
            points, row_splits, voxel_size=0.1, return_inverse=True
        )
        scores = model(points.new_ones(grid.num_voxels, 1), Topology.of(grid))
        loss = nn.functional.cross_entropy(scores[voxel_of_point], labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Trains a small sparse U-Net.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args()
    for step, value in enumerate(train(options.device, options.steps)):
        print(f"step {step:3}  loss {value:.4f}")
