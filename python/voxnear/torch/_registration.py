"""Makes a Python function an operator in `torch.ops.voxnear`, and a cheap one to call.

Operators are registered from Python, so one build of voxnear serves every PyTorch from 2.4.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils import _pytree

import voxnear
from voxnear._arrays.arguments import integer

if not hasattr(torch.library, "custom_op"):
    raise ImportError(f"voxnear.torch needs PyTorch 2.4 or later, but this is {torch.__version__}")

_ORDINARY = (Tensor, torch.nn.Parameter)
_NOT_TENSORS = frozenset((type(None), bool, int, float, str))  # quicker to ask than `isinstance`
_C: Any = torch._C
is_profiled: Callable[[], bool] = _C._autograd._profiler_enabled
_unpack_dual: Callable[[Tensor], Any] = forward_ad.unpack_dual

# From PyTorch 2.8, this keeps an operator out of the CUDA graphs of `torch.compile`.
_WAITS = {"tags": (_C.Tag.cudagraph_unsafe,)} if hasattr(_C.Tag, "cudagraph_unsafe") else {}


def size(value: Any, name: str) -> int:
    """An integer argument. One that `torch.compile` holds as a symbol stays one."""
    return value if type(value) in (int, torch.SymInt) else integer(value, name)


def _is_intercepted() -> bool:
    """Whether a tracer, a transform or a mode needs to see each operator."""
    return bool(
        _C._len_torch_dispatch_stack()
        or _C._len_torch_function_stack()
        or _C._are_functorch_transforms_active()
        or _C._get_tracing_state()
    )


def is_plain_inference(*tensors: object) -> bool:
    """Whether these are ordinary tensors, and PyTorch has no interest in what is done with them."""
    if torch.is_grad_enabled() or torch.compiler.is_compiling() or forward_ad._current_level >= 0:
        return False
    return not _is_intercepted() and all(type(each) in _ORDINARY for each in tensors)


def _refuse_tangents(name: str, arguments: Sequence[Any]) -> None:
    """PyTorch would silently give an operator of ours a tangent of zero."""
    schema = getattr(torch.ops.voxnear, name).default._schema
    for each, parameter in zip(arguments, schema.arguments, strict=False):
        if isinstance(each, Tensor) and _unpack_dual(each).tangent is not None:
            raise NotImplementedError(
                f"{parameter.name} has a forward-mode tangent, but voxnear's operators have only "
                "backward derivatives"
            )


def register(
    name: str,
    schema: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    *,
    backward: Callable[..., Any] | None = None,
    save: Callable[..., None] | None = None,
    waits: bool = False,
) -> Callable[..., Any]:
    """Registers `run` as `torch.ops.voxnear.<name>`, and returns the function to call it by.

    `fake` gives the results' shapes. `save(ctx, inputs, output)` and `backward(ctx, *gradients)`
    are autograd's. An operator that `waits` for the device is kept out of CUDA graphs.

    The dispatcher's way to Python and back costs several times a kernel's launch, so the returned
    function, which takes every argument by position, goes that way only when something watches.
    """
    options: dict[str, Any] = {"mutates_args": (), "schema": schema} | (_WAITS if waits else {})
    operator = torch.library.custom_op(f"voxnear::{name}", run, **options)
    operator.register_fake(fake)
    if backward is not None:
        operator.register_autograd(backward, setup_context=save)

    def forward(ctx: Any, *arguments: Any) -> Any:
        output = run(*arguments)
        if save is not None:
            save(ctx, arguments, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": backward and staticmethod(backward)}
    function: Any = type(f"voxnear_{name}", (torch.autograd.Function,), methods)
    apply: Any = super(torch.autograd.Function, function).apply

    def call(*arguments: Any) -> Any:
        if torch.compiler.is_compiling():
            return operator(*arguments)
        if forward_ad._current_level >= 0:
            _refuse_tangents(name, arguments)
        if _is_intercepted() or is_profiled():
            return operator(*arguments)
        requires_grad = False
        for each in arguments:
            if type(each) in _NOT_TENSORS or not isinstance(each, Tensor):
                continue
            if type(each) not in _ORDINARY or each.is_meta:
                return operator(*arguments)
            requires_grad = requires_grad or each.requires_grad
        if requires_grad and torch.is_grad_enabled():
            return (operator if backward is None else apply)(*arguments)
        return run(*arguments)

    return call


def register_results() -> None:
    """Names voxnear's named tuples, so that `torch.export.save` takes a module that returns one."""
    for name in voxnear.__all__:
        if hasattr(result := getattr(voxnear, name), "_fields"):
            _pytree._register_namedtuple(result, serialized_type_name=f"voxnear.{name}")
