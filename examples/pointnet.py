"""A PointNet++ layer that packs clouds into a few centres, trained with a Chamfer loss.

python examples/pointnet.py [--device cuda:0] [--steps 100]
"""

import argparse

import torch
from torch import Tensor, nn

import voxnear.torch


class SetAbstraction(nn.Module):
    """Picks centres far apart, and describes the points around each."""

    def __init__(self, centres: int, radius: float, k: int, width: int) -> None:
        super().__init__()
        self.centres, self.radius, self.k = centres, radius, k
        self.describe = nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """From `[B, N, 3]` points to `[B, M, 3]` centres and their `[B, M, width]` features."""
        members = torch.arange(len(points), device=points.device)[:, None]
        centres = points[members, voxnear.torch.farthest_points(points, self.centres).indices]
        near = voxnear.torch.hybrid(points, centres, self.radius, self.k).indices
        # A short list ends in -1. Repeating its nearest point does not change the maximum.
        near = torch.where(near >= 0, near, near[..., :1])
        offsets = (points[members[..., None], near] - centres[:, :, None]) / self.radius
        return centres, self.describe(offsets).amax(2)


class Autoencoder(nn.Module):
    """Grows a patch of points around each centre, from its features alone."""

    def __init__(self, patch: int = 16, width: int = 32) -> None:
        super().__init__()
        self.encode = SetAbstraction(centres=32, radius=0.5, k=32, width=width)
        self.decode = nn.Sequential(nn.ReLU(), nn.Linear(width, 3 * patch))

    def forward(self, points: Tensor) -> Tensor:
        centres, features = self.encode(points)
        return (centres[:, :, None] + self.decode(features).unflatten(2, (-1, 3))).flatten(1, 2)


def ellipsoids(members: int, size: int, device: str) -> Tensor:
    on_sphere = nn.functional.normalize(torch.randn(members, size, 3, device=device), dim=2)
    return on_sphere * (0.5 + torch.rand(members, 1, 3, device=device))


def train(device: str = "cpu", steps: int = 100) -> list[float]:
    """Returns the loss of each step, which sees new shapes."""
    torch.manual_seed(0)
    model = Autoencoder().to(device)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    losses = []
    for _ in range(steps):
        points = ellipsoids(8, 1024, device)
        loss = voxnear.torch.chamfer(model(points), points)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Trains a PointNet++ layer with a Chamfer loss.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    for step, value in enumerate(train(options.device, options.steps)):
        print(f"step {step:3}  loss {value:.4f}")
