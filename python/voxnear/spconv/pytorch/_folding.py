"""In inference, a convolution also does the batch norm and the ReLU that follow it.

They cost it nothing. Alone, each is a pass over the features, and together they take the host
longer than the convolution does. Modules are folded only where no hook would miss their calls.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from voxnear.torch._conv import Finish
from voxnear.torch._registration import is_plain_inference

_ALL_MODULES: Any = nn.modules.module
_NORMS = (nn.BatchNorm1d.forward, nn.SyncBatchNorm.forward)


def only_runs(module: nn.Module, *forwards: Callable[..., Any]) -> bool:
    """Whether a call of the module runs one of `forwards`, and no hook of its own."""
    hooked = module._forward_hooks or module._forward_pre_hooks
    return not hooked and getattr(module.forward, "__func__", None) in forwards


def take_finish(features: Tensor, weight: Tensor, following: list[Any]) -> Finish | None:
    """What a convolution can do of the modules that follow it. Those leave the list."""
    if not following or following[0].training or not only_runs(following[0], *_NORMS):
        return None
    if _ALL_MODULES._global_forward_hooks or _ALL_MODULES._global_forward_pre_hooks:
        return None
    norm = following[0]
    tensors = norm.running_mean, norm.running_var, norm.weight, norm.bias
    if not is_plain_inference(features, weight, *tensors):
        return None
    # Anything else is a mistake, or a rare mixture of types, that the norm itself should meet.
    kind = tensors[0].dtype
    single = kind is torch.float32 and features.dtype is not torch.float64
    same = kind is features.dtype and not torch.is_autocast_enabled(features.device.type)
    if not (single or same) or norm.num_features != len(weight):
        return None
    rectify = len(following) > 1 and only_runs(following[1], nn.ReLU.forward)
    del following[: 1 + rectify]
    return Finish(tensors, norm.eps, rectify)
