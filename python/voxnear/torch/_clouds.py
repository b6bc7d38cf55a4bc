"""Tensors of points as operators take them. The casts are PyTorch's, so gradients pass through."""

from collections.abc import Sequence

import torch
from torch import Tensor

Integers = Tensor | Sequence[int]

_FULL = (torch.float32, torch.float64)


def check_tensor(value: object, name: str) -> None:
    """Refuses what is not a tensor."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, but is a {type(value).__name__}")


def as_points(points: Tensor, name: str) -> Tensor:
    """Integers as float64, and the half types as float32. Other types are left to be refused."""
    check_tensor(points, name)
    if points.dtype in _FULL or points.dtype is torch.bool or points.is_complex():
        return points
    return points.float() if points.is_floating_point() else points.double()


def as_queries(queries: Tensor, name: str, points: Tensor) -> Tensor:
    """Narrower floats in the type of the points. The search converts integers, and checks them."""
    check_tensor(queries, name)
    if queries.dtype in (points.dtype, torch.float64) or not queries.is_floating_point():
        return queries
    return queries.to(points.dtype)


def as_tensors(*arrays: Integers | None) -> list[Tensor | None]:
    """Descriptions of a batch's members, which may be lists."""
    return [None if array is None else torch.as_tensor(array) for array in arrays]
