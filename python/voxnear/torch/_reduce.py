"""`reduce_rows` and its gradient as operators. Each is the other's derivative."""

from typing import Any

import torch
from torch import Tensor

from voxnear import _core
from voxnear._algorithms.reduce import REDUCTIONS
from voxnear._arrays.arguments import choice
from voxnear._arrays.call import Call
from voxnear.torch._registration import register, size


def _reduce(
    features: Tensor, rows: Tensor, count: int, reduce: str, for_gradient: bool
) -> tuple[Tensor, Tensor]:
    with Call.build(features, None, None) as call:
        reduced, saved = _core.reduce_rows(
            call.operand(features, "features"),
            call.operand(rows, "rows"),
            count,
            reduce,
            for_gradient,
            features.is_cpu,
            call.device,
            call.stream,
        )
        return call.result(reduced), call.result(saved)


def _fake_reduce(
    features: Tensor, rows: Tensor, count: int, reduce: str, for_gradient: bool
) -> tuple[Tensor, Tensor]:
    shape = (count, *features.shape[1:])
    saved = (
        (0,) if not for_gradient or reduce == "sum" else shape[:1] if reduce == "mean" else shape
    )
    return features.new_empty(shape), features.new_empty(saved, dtype=torch.int32)


def _save_reduce(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    _, rows, _, ctx.reduce, _ = inputs
    ctx.save_for_backward(rows, output[1])
    ctx.set_materialize_grads(False)  # or `saved` would get a gradient of zeros, as large as it is


def _reduce_backward(ctx: Any, gradient: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    if gradient is None:
        return (None,) * 5
    rows, saved = ctx.saved_tensors
    return _spread_operator(gradient, rows, ctx.reduce, saved), None, None, None, None


def _spread(gradient: Tensor, rows: Tensor, reduce: str, saved: Tensor | None) -> Tensor:
    with Call.build(gradient, None, None) as call:
        spread = _core.reduce_rows_gradient(
            call.operand(gradient, "gradient"),
            call.operand(rows, "rows"),
            reduce,
            None if saved is None else call.operand(saved, "saved"),
            call.stream,
        )
        result: Tensor = call.result(spread)
        return result


def _fake_spread(gradient: Tensor, rows: Tensor, reduce: str, saved: Tensor | None) -> Tensor:
    return gradient.new_empty((rows.shape[0], *gradient.shape[1:]))


def _save_spread(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    gradient, rows, ctx.reduce, saved = inputs
    ctx.count = gradient.shape[0]
    ctx.save_for_backward(rows, saved)


def _spread_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    rows, saved = ctx.saved_tensors
    if ctx.reduce in ("mean", "sum"):
        return reduce_rows(gradient, rows, ctx.count, ctx.reduce), None, None, None
    after_zeros = torch.cat([gradient.new_zeros(1, *gradient.shape[1:]), gradient])
    return after_zeros.gather(0, saved.long() + 1), None, None, None


_reduce_operator = register(
    "reduce_rows",
    "(Tensor features, Tensor rows, SymInt count, str reduce, bool for_gradient) "
    "-> (Tensor, Tensor)",
    _reduce,
    _fake_reduce,
    backward=_reduce_backward,
    save=_save_reduce,
)
_spread_operator = register(
    "reduce_rows_gradient",
    "(Tensor gradient, Tensor rows, str reduce, Tensor? saved) -> Tensor",
    _spread,
    _fake_spread,
    backward=_spread_backward,
    save=_save_spread,
)


def gather_rows(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, with 0 for row -1, and a gradient that has the same bytes in every run."""
    gathered: Tensor = _spread_operator(values, rows.reshape(-1), "sum", None)
    return gathered if rows.dim() == 1 else gathered.view(*rows.shape, *values.shape[1:])


def reduce_rows(features: Tensor, rows: Tensor, count: int, reduce: str = "mean") -> Tensor:
    """Row r of the result reduces the rows i of `features` for which `rows[i]` is r.

    It never waits for a GPU, and it and its gradient have the same bytes in every run. Like
    PyTorch's pooling, it keeps its input's type under autocast.

    Args:
        features: `[N, ...]` of a floating type. The 16-bit ones are summed in float32.
        rows: `[N]` int32 or int64, in any order. -1 skips a row. Any other entry that is out of
            range is an error on the CPU, and is skipped on a GPU.
        count: the number of rows of the result.
        reduce: "mean", "sum", "min" or "max". The gradient of the last two goes to the first row
            that has the result.

    Returns:
        `[count, ...]`, with 0 where no row arrives.

    Raises:
        ValueError, TypeError: an argument, which the message names, is not as described.
    """
    if not isinstance(features, Tensor) or not isinstance(rows, Tensor):
        given = f"{type(features).__name__} and {type(rows).__name__}"
        raise TypeError(f"features and rows must be tensors, but are {given}")
    if rows.device != features.device:
        raise ValueError(f"rows are on {rows.device}, but features are on {features.device}")
    # A program that is exported or traced without gradients may later run with them.
    for_gradient = (
        features.requires_grad
        or torch.compiler.is_compiling()
        or bool(torch._C._get_tracing_state())
    )
    reduced: Tensor = _reduce_operator(
        features, rows, size(count, "count"), choice(reduce, "reduce", REDUCTIONS), for_gradient
    )[0]
    return reduced
