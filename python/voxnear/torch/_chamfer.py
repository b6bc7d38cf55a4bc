"""The Chamfer loss."""

import re
from typing import Any

import torch
from torch import Tensor

from voxnear._arrays.arguments import choice
from voxnear._structures.search import NeighborIndex
from voxnear.torch._clouds import Integers, check_tensor
from voxnear.torch._reduce import gather_rows, reduce_rows
from voxnear.torch._sides import Side


def _nearest(source: Side, target: Side, batch_size: int | None, check: bool) -> Tensor:
    """The search, with errors that name this operator's arguments rather than its own."""
    try:
        return target.nearest_to(source, 1, batch_size, check)
    except (ValueError, TypeError) as error:
        unmarked = target.name if target.index is None else source.name
        message = re.sub(
            r"\b(row_splits|batch|lengths)\b(?! already| vector)", rf"{unmarked}_\1", str(error)
        )
        message = re.sub(r"\bquer(ies\b|y(?=_))", source.name, message)
        error.args = (message.replace("the index", target.name),)
        raise


def _loss_and_slope(
    a: Tensor, b: Tensor, rows: Tensor, a_factor: float, b_factor: float
) -> tuple[Tensor, Tensor]:
    """Both directions at once, over a's points followed by b's. `rows` are their nearest."""
    both = torch.cat([a, b])
    offsets = (both - gather_rows(both, rows)) * (rows >= 0)[:, None]
    pulls = offsets * (2 * a_factor)
    if b_factor != a_factor:
        pulls[a.shape[0] :] *= b_factor / a_factor
    return (pulls * offsets).sum() / 2, pulls - reduce_rows(pulls, rows, both.shape[0], "sum")


class _PlainLoss(torch.autograd.Function):
    """The usual loss as one step of autograd. Otherwise a dozen small steps on the host take
    longer than the GPU's two searches, even among a million points."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, rows: Tensor, *factors: float) -> Tensor:
        loss, slope = _loss_and_slope(a, b, rows, *factors)
        ctx.save_for_backward(a, b, rows, slope)
        ctx.factors = factors
        return loss

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        a, b, rows, slope = ctx.saved_tensors
        if torch.is_grad_enabled():  # for a second derivative
            slope = _loss_and_slope(a, b, rows, *ctx.factors)[1]
        of_a, of_b = (slope * gradient).split_with_sizes([a.shape[0], b.shape[0]])
        return of_a, of_b, None, None, None


def _are_plain(sides: list[Side]) -> bool:
    """Whether eager autograd is recording two tensors whose members are alike and have points."""
    if torch.compiler.is_compiling() or not torch.is_grad_enabled():
        return False
    alike = all(side.is_uniform() and side.points.numel() > 0 for side in sides)
    return alike and any(side.points.requires_grad for side in sides)


def _plain_loss(sides: list[Side], divisors: list[int], check: bool) -> Tensor:
    a, b = (side.points.flatten(0, -2) for side in sides)
    in_b = _nearest(sides[0], sides[1], None, check)
    in_a = _nearest(sides[1], sides[0], None, check)
    rows = torch.cat([torch.add(in_b, in_b >= 0, alpha=a.shape[0]).view(-1), in_a.view(-1)])
    function: Any = _PlainLoss
    loss: Tensor = function.apply(a, b, rows, 1 / divisors[0], 1 / divisors[1])
    return loss


def _terms(source: Side, target: Side, batch_size: int | None, check: bool) -> Tensor:
    """What each point of `source` adds, in the shape of its leading axes."""
    rows = _nearest(source, target, batch_size, check)
    real = source.real()
    points = source.points if real is None else torch.where(real[..., None], source.points, 0)
    # A product rather than a choice, so that a point that is not finite shows in the loss.
    offsets = (points - target.at(rows.squeeze(-1))) * (rows >= 0)
    return (offsets.square() if source.metric == "l2" else offsets.abs()).sum(-1)


def _count_members(sides: list[Side], batch_size: int | None) -> int:
    for side in sides:
        if side.row_splits is not None:
            return side.row_splits.shape[0] - 1
    if sides[0].points.dim() == 3:
        return sides[0].points.shape[0]
    if sides[0].batch is None:
        return 1
    if batch_size is not None:
        return batch_size
    lasts = [side.batch[-1:].long().cpu() for side in sides if side.batch is not None]
    return max(torch.cat(lasts).tolist(), default=-1) + 1


def _member_of(side: Side) -> Tensor:
    """Each point's member, in the shape of the leading axes."""
    points = side.points
    if side.batch is not None:
        return side.batch.to(points.device)
    if points.dim() == 2 and side.row_splits is None:
        return points.new_zeros(points.shape[0], dtype=torch.int32)
    places = torch.arange(points.shape[0], device=points.device)
    if side.row_splits is None:
        return places[:, None].expand(points.shape[:2])
    return torch.searchsorted(side.row_splits.to(places)[1:].contiguous(), places, right=True)


def _by_member(terms: Tensor, side: Side, members: int, reduction: str) -> Tensor:
    if side.is_uniform() and terms.shape[-1] > 0 and reduction != "max":
        return (torch.mean if reduction == "mean" else torch.sum)(terms, -1, terms.dim() == 1)
    rows, real = _member_of(side), side.real()
    rows = rows if real is None else torch.where(real, rows, -1)
    return reduce_rows(terms.flatten(), rows.flatten(), members, reduction)


def chamfer(
    a: Tensor | NeighborIndex,
    b: Tensor | NeighborIndex,
    *,
    a_lengths: Integers | None = None,
    b_lengths: Integers | None = None,
    a_row_splits: Integers | None = None,
    b_row_splits: Integers | None = None,
    a_batch: Integers | None = None,
    b_batch: Integers | None = None,
    batch_size: int | None = None,
    weights: Tensor | None = None,
    batch_reduction: str | None = "mean",
    point_reduction: str | None = "mean",
    norm: int = 2,
    single_directional: bool = False,
    check: bool = True,
) -> Tensor | tuple[Tensor, Tensor]:
    """The mean squared distance from each point of `a` to the nearest of `b`, plus the reverse.

    The reductions and their defaults are PyTorch3D's. The gradients have the same bytes in every
    run. A point that is not finite makes its own term NaN, and is no other point's nearest. A point
    whose other cloud is empty adds 0.

    Args:
        a, b: `[N, d]` or `[B, N, d]` points. A side that needs no gradient and does not change may
            be a `NeighborIndex`, whose points that are not finite are left out.
        a_lengths, a_row_splits, a_batch: the clouds of `a`, as for `knn`.
        b_lengths, b_row_splits, b_batch: those of `b`.
        batch_size: the number of clouds of the batch vectors, which spares a wait.
        weights: `[B]` factors of the clouds' losses. The mean then divides by their sum.
        batch_reduction: "mean", "sum", or None for a loss for each cloud.
        point_reduction: "mean", "sum", "max" (the greater of the two directions' greatest), or None
            for each point's term, which needs `batch_reduction=None`.
        norm: 2 for squared Euclidean distances, or 1 for L1 distances.
        single_directional: leaves out the direction from `b` to `a`.
        check: whether to check the clouds' descriptions that are on a GPU, which waits for it.

    Returns:
        The loss. Without a point reduction, the terms of `a` and of `b`, or those of `a` alone.

    Raises:
        ValueError, TypeError: an argument, which the message names, is not as described.
    """
    if batch_reduction is not None:
        choice(batch_reduction, "batch_reduction", ("mean", "sum"))
        choice(point_reduction, "point_reduction, with a batch_reduction,", ("mean", "sum", "max"))
    elif point_reduction is not None:
        choice(point_reduction, "point_reduction", ("mean", "sum", "max"))
    if norm not in (1, 2):
        raise ValueError(f"norm must be 1 or 2, but is {norm!r}")
    tensor = b if isinstance(a, NeighborIndex) else a
    check_tensor(tensor, "a or b")
    place = torch.device(tensor.device), f"l{int(norm)}"
    sides = [
        Side(a, "a", *place, (a_row_splits, a_batch, a_lengths)),
        Side(b, "b", *place, (b_row_splits, b_batch, b_lengths)),
    ]
    shapes = [list(side.points.shape) for side in sides]
    if (
        len(shapes[0]) != len(shapes[1])
        or shapes[0][:-2] + shapes[0][-1:] != shapes[1][:-2] + shapes[1][-1:]
    ):
        raise ValueError(
            f"a and b may differ only in N, but have shapes {shapes[0]} and {shapes[1]}"
        )
    usual = weights is None and norm == 2 and not single_directional and point_reduction != "max"
    if usual and batch_reduction is not None and _are_plain(sides):
        clouds = shapes[0][0] if len(shapes[0]) == 3 and batch_reduction == "mean" else 1
        divisors = [clouds * (shape[-2] if point_reduction == "mean" else 1) for shape in shapes]
        return _plain_loss(sides, divisors, check)
    directions = [sides] if single_directional else [sides, sides[::-1]]
    terms = [(_terms(source, target, batch_size, check), source) for source, target in directions]

    members = _count_members(sides, batch_size)
    if weights is not None:
        check_tensor(weights, "weights")
        if weights.shape != (members,):
            raise ValueError(f"weights must have shape [{members}], but has {list(weights.shape)}")
    if point_reduction is None:
        each = [own if weights is None else own * weights[_member_of(side)] for own, side in terms]
        return each[0] if single_directional else (each[0], each[1])
    loss, *other = [_by_member(own, side, members, point_reduction) for own, side in terms]
    if other:
        loss = torch.maximum(loss, other[0]) if point_reduction == "max" else loss + other[0]
    loss = loss if weights is None else loss * weights
    if batch_reduction != "mean":
        return loss if batch_reduction is None else loss.sum()
    if weights is None:
        return loss.mean() if members > 0 else loss.sum()
    return loss.sum() / torch.where(weights.sum() != 0, weights.sum(), 1)
