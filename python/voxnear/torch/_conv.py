"""Convolution and pooling as operators with gradients.

An operator takes a plan as two tensors and their shapes (`as_operands`), so that to PyTorch's
compiler it is a pure function of its arguments.
"""

from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from voxnear import _core
from voxnear._algorithms.conv import POOLINGS, ConvPlan, as_operands, maps_of
from voxnear._arrays.arguments import choice
from voxnear._arrays.call import Call, Source
from voxnear.torch._registration import is_profiled, register

Operands = tuple[Tensor, Tensor, list[int]]

_PLAN = "Tensor forward, Tensor reverse, SymInt[] numbers"
_HOW = f"{_PLAN}, bool out_first, bool allow_tf32"


class Finish(NamedTuple):
    """A batch norm in `eval()`, and perhaps a ReLU, for a convolution to apply to its result."""

    tensors: tuple[Tensor, Tensor, Tensor, Tensor]
    """The mean, the variance, the weight and the bias."""
    epsilon: float
    rectify: bool


def _call_on(rows: Tensor, name: str, forward: Tensor) -> Call:
    if rows.device != forward.device:
        raise ValueError(f"{name} is on {rows.device}, but the plan is on {forward.device}")
    source = Source.of(rows)
    return Call(source.device, source)


def _maps(call: Call, forward: Tensor, reverse: Tensor, numbers: list[int]) -> _core.PlanMaps:
    known: _core.PlanMaps | None = getattr(forward, "_voxnear_maps", None)
    return known or _core.PlanMaps.borrow(
        call.operand(forward, "forward"), call.operand(reverse, "reverse"), numbers
    )


def _conv(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    forward: Tensor,
    reverse: Tensor,
    numbers: list[int],
    out_first: bool,
    allow_tf32: bool,
    finish: Finish | None = None,
) -> Any:
    with _call_on(features, "features", forward) as call:
        norm: Any = finish and (
            *[call.operand(each, "norm") for each in finish.tensors],
            finish.epsilon,
        )
        if weight.device != features.device:
            raise ValueError(f"weight is on {weight.device}, but features on {features.device}")
        result = _core.conv(
            call.operand(features, "features"),
            call.operand(weight, "weight"),
            _maps(call, forward, reverse, numbers),
            None if bias is None else call.operand(bias, "bias"),
            call.stream,
            out_first=out_first,
            allow_tf32=allow_tf32,
            norm=norm,
            rectify=finish is not None and finish.rectify,
        )
        return call.result(result)


def _input_gradient(
    gradient: Tensor,
    weight: Tensor,
    forward: Tensor,
    reverse: Tensor,
    numbers: list[int],
    out_first: bool,
    allow_tf32: bool,
) -> Any:
    with _call_on(gradient, "gradient", forward) as call:
        result = _core.conv_input_gradient(
            call.operand(gradient, "gradient"),
            call.operand(weight, "weight"),
            _maps(call, forward, reverse, numbers),
            call.stream,
            out_first=out_first,
            allow_tf32=allow_tf32,
        )
        return call.result(result)


def _weight_gradient(
    gradient: Tensor,
    features: Tensor,
    weight: Tensor,
    forward: Tensor,
    reverse: Tensor,
    numbers: list[int],
    out_first: bool,
    allow_tf32: bool,
) -> Any:
    """Only the shape and the type of `weight` count."""
    with _call_on(gradient, "gradient", forward) as call:
        result = _core.conv_weight_gradient(
            call.operand(gradient, "gradient"),
            call.operand(features, "features"),
            call.operand(weight, "weight"),
            _maps(call, forward, reverse, numbers),
            call.stream,
            out_first=out_first,
            allow_tf32=allow_tf32,
        )
        return call.result(result)


def _fake_conv(features: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    numbers, out_first, _ = rest[-3:]
    return features.new_empty(numbers[1], weight.shape[0 if out_first else -1])


def _fake_input_gradient(gradient: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    numbers, out_first, _ = rest[-3:]
    return gradient.new_empty(numbers[0], weight.shape[-1 if out_first else 1])


def _fake_weight_gradient(gradient: Tensor, features: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    return weight.new_empty(weight.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    """Each of the three operators is linear in its first two arguments, which are all it needs."""
    ctx.save_for_backward(*inputs[:2], *inputs[-5:-3])
    ctx.options = inputs[-3:]


_NOT_DIFFERENTIABLE = (None,) * 5


def _conv_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    features, weight, *maps = ctx.saved_tensors
    how, needs = (*maps, *ctx.options), ctx.needs_input_grad
    gradient = gradient.contiguous()
    return (
        input_gradient(gradient, weight, *how) if needs[0] else None,
        weight_gradient(gradient, features, weight, *how) if needs[1] else None,
        gradient.sum(0, dtype=torch.promote_types(gradient.dtype, torch.float32))
        if needs[2]
        else None,
        *_NOT_DIFFERENTIABLE,
    )


def _input_gradient_backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
    gradient, weight, *maps = ctx.saved_tensors
    how, needs = (*maps, *ctx.options), ctx.needs_input_grad
    return (
        convolve(outer, weight, None, *how) if needs[0] else None,
        weight_gradient(gradient, outer, weight, *how) if needs[1] else None,
        *_NOT_DIFFERENTIABLE,
    )


def _weight_gradient_backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
    gradient, features, *maps = ctx.saved_tensors
    how, needs = (*maps, *ctx.options), ctx.needs_input_grad
    return (
        convolve(features, outer, None, *how) if needs[0] else None,
        input_gradient(gradient, outer, *how) if needs[1] else None,
        None,
        *_NOT_DIFFERENTIABLE,
    )


convolve = register(
    "conv",
    f"(Tensor features, Tensor weight, Tensor? bias, {_HOW}) -> Tensor",
    _conv,
    _fake_conv,
    backward=_conv_backward,
    save=_save,
)
input_gradient = register(
    "conv_input_gradient",
    f"(Tensor gradient, Tensor weight, {_HOW}) -> Tensor",
    _input_gradient,
    _fake_input_gradient,
    backward=_input_gradient_backward,
    save=_save,
)
weight_gradient = register(
    "conv_weight_gradient",
    f"(Tensor gradient, Tensor features, Tensor weight, {_HOW}) -> Tensor",
    _weight_gradient,
    _fake_weight_gradient,
    backward=_weight_gradient_backward,
    save=_save,
)


def _pool(
    features: Tensor, forward: Tensor, reverse: Tensor, numbers: list[int], reduce: str
) -> Any:
    with _call_on(features, "features", forward) as call:
        maps = _maps(call, forward, reverse, numbers)
        return call.result(
            _core.pool(call.operand(features, "features"), maps, reduce, call.stream)
        )


def _pool_gradient(
    gradient: Tensor,
    features: Tensor | None,
    result: Tensor | None,
    forward: Tensor,
    reverse: Tensor,
    numbers: list[int],
    reduce: str,
) -> Any:
    with _call_on(gradient, "gradient", forward) as call:
        spread = _core.pool_gradient(
            call.operand(gradient, "gradient"),
            call.optional(features, "features"),
            call.optional(result, "result"),
            _maps(call, forward, reverse, numbers),
            reduce,
            call.stream,
        )
        return call.result(spread)


def _save_pool(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    compared = (inputs[0], output) if inputs[-1] == "max" else (None, None)
    ctx.save_for_backward(*compared, *inputs[1:3])
    ctx.options = inputs[3:]


pool_gradient = register(
    "pool_gradient",
    f"(Tensor gradient, Tensor? features, Tensor? result, {_PLAN}, str reduce) -> Tensor",
    _pool_gradient,
    lambda gradient, *rest: gradient.new_empty(rest[-2][0], gradient.shape[1]),
)
pool_rows = register(
    "pool",
    f"(Tensor features, {_PLAN}, str reduce) -> Tensor",
    _pool,
    lambda features, *rest: features.new_empty(rest[2][1], features.shape[1]),
    backward=lambda ctx, gradient: (
        pool_gradient(gradient, *ctx.saved_tensors, *ctx.options),
        *(None,) * 4,
    ),
    save=_save_pool,
)


def autocast_conv(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    plan: Operands,
    out_first: bool,
    allow_tf32: bool,
    finish: Finish | None = None,
) -> Tensor:
    """The operator under autocast's rule. Float32 parameters stay as they are: the kernels round
    them as they pack them, and give their gradients in float32. `finish` is for plain inference."""
    kind = "cuda" if features.is_cuda else features.device.type
    if torch.is_autocast_enabled(kind) and features.dtype is not torch.float64:
        dtype = torch.get_autocast_dtype(kind)
        if features.dtype is not dtype and features.is_floating_point():
            features = features.to(dtype)
        if weight.dtype is not torch.float32:
            weight = weight.to(dtype)
        if bias is not None and bias.dtype is not torch.float32:
            bias = bias.to(dtype)
    arguments = features, weight, bias, *plan, out_first, allow_tf32
    if finish is None:
        result: Tensor = convolve(*arguments)
        return result
    with torch.profiler.record_function("voxnear::conv") if is_profiled() else nullcontext():
        folded: Tensor = _conv(*arguments, finish)
    return folded


def _operands(plan: ConvPlan, **tensors: object) -> Operands:
    for name, value in tensors.items():
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a tensor, but is a {type(value).__name__}")
    if not isinstance(plan, ConvPlan) or plan._operands is None:
        maps, features = maps_of(plan), Source.of(tensors["features"])
        if maps.device != features.device:
            raise ValueError(
                f"features is on {features.device.name}, but the plan is on {plan.device}"
            )
        plan._operands = as_operands(maps)
    return plan._operands


def conv(
    features: Tensor,
    weight: Tensor,
    plan: ConvPlan,
    bias: Tensor | None = None,
    *,
    allow_tf32: bool = False,
) -> Tensor:
    """`voxnear.conv` with gradients, to any order, for the features, the weight and the bias.

    It follows autocast, never waits for the GPU, and gives the same bytes on every run, as do its
    gradients. With a plan that was made beforehand it compiles with `fullgraph=True`. `allow_tf32`
    applies to the gradients too.
    """
    given = {"features": features, "weight": weight, **({} if bias is None else {"bias": bias})}
    return autocast_conv(features, weight, bias, _operands(plan, **given), False, allow_tf32)


def pool(features: Tensor, plan: ConvPlan, reduce: str = "max") -> Tensor:
    """`voxnear.pool` with a gradient. Every input that equals a maximum gets its whole gradient.

    `plan` and `reduce` are as there. As PyTorch's own pooling does, it keeps the features' type
    under autocast.
    """
    operands = _operands(plan, features=features)
    result: Tensor = pool_rows(features, *operands, choice(reduce, "reduce", POOLINGS))
    return result
