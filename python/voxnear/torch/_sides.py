"""The two clouds of an operator that goes from each point of one to its nearest in the other."""

import torch
from torch import Tensor

from voxnear._structures.search import NeighborIndex
from voxnear.torch._clouds import Integers, as_points, as_tensors
from voxnear.torch._reduce import gather_rows
from voxnear.torch._search import knn


def _of_index(array: object, device: torch.device) -> Tensor:
    return array.to(device) if isinstance(array, Tensor) else torch.tensor(array, device=device)


class Side:
    """A tensor of points with its members, or an index, which has its own and needs no gradient."""

    def __init__(
        self,
        given: Tensor | NeighborIndex,
        name: str,
        device: torch.device,
        metric: str,
        members: tuple[Integers | None, Integers | None, Integers | None],
    ) -> None:
        """`members` is the row splits, the batch vector and the lengths, of which one at most."""
        self.row_splits, self.batch, self.lengths = as_tensors(*members)
        self.index = given if isinstance(given, NeighborIndex) else None
        self.name, self.metric = name, metric
        if isinstance(given, NeighborIndex):
            self._take_index(given, name, device, any(each is not None for each in members))
            return
        self.points = as_points(given, name)
        if self.points.dim() not in (2, 3):
            shape = list(self.points.shape)
            raise ValueError(f"{name} must have shape [N, d] or [B, N, d], but has {shape}")
        if self.points.device != device:
            raise ValueError(f"{name} must be on {device}, but is on {self.points.device}")

    def _take_index(
        self, index: NeighborIndex, name: str, device: torch.device, has_members: bool
    ) -> None:
        if has_members:
            raise ValueError(f"{name} is an index, which has its own members")
        if index.metric != self.metric:
            raise ValueError(f"{name} must have the metric {self.metric!r}, not {index.metric!r}")
        if index._needs_gradient and torch.is_grad_enabled():
            raise ValueError(
                f"{name} is an index of a tensor that requires a gradient, which it would not get; "
                "pass the tensor, or build the index from tensor.detach()"
            )
        self.points = _of_index(index.points, device)
        if index._leading is not None:
            self.points = self.points.view(*index._leading, self.points.shape[1])
        elif index.num_members != 1:
            self.row_splits = _of_index(index.row_splits, device)

    def is_uniform(self) -> bool:
        """Whether the shape alone tells the members, and no point is padding."""
        return all(each is None for each in (self.index, self.row_splits, self.batch, self.lengths))

    def real(self) -> Tensor | None:
        """Which points are not padding; None if all. That of an index is what is not finite."""
        if self.index is not None:
            return self.points.isfinite().all(-1)
        if self.lengths is None:
            return None
        places = torch.arange(self.points.shape[1], device=self.points.device)
        return places < self.lengths.to(places.device)[:, None]

    def nearest_to(self, queries: "Side", k: int, batch_size: int | None, check: bool) -> Tensor:
        """For each query, k rows of the flattened points, or -1."""
        if self.points.dim() != queries.points.dim() and self.points.dim() == 3:
            raise ValueError("[B, N, d] points need a batch of that shape on the other side too")
        if self.index is None:
            clouds = [self.points.detach(), queries.points.detach()]
            if clouds[0].dtype != clouds[1].dtype:
                clouds = [each.double() for each in clouds]
            found = knn(
                clouds[0],
                clouds[1],
                k,
                row_splits=self.row_splits,
                query_row_splits=queries.row_splits,
                batch=self.batch,
                query_batch=queries.batch,
                lengths=self.lengths,
                query_lengths=queries.lengths,
                batch_size=batch_size,
                metric=self.metric,
                check=check,
            )
        else:
            found = self.index.knn(
                queries.points.detach(),
                k,
                queries.row_splits,
                batch=queries.batch,
                lengths=queries.lengths,
                return_distances=False,
                index_dtype="int64",
                check=check,
            )
        rows: Tensor = found.indices
        if self.points.dim() == 2:
            return rows
        members, size = self.points.shape[:2]
        firsts = torch.arange(members, device=rows.device)[:, None, None] * size
        return torch.where(rows >= 0, rows + firsts, -1)

    def at(self, rows: Tensor) -> Tensor:
        """The points at `rows`. A missing one stands at the origin."""
        return gather_rows(self.points.flatten(0, -2), rows)
