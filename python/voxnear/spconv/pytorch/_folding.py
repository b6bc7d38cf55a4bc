"""In inference, a convolution also does the batch norm and the ReLU that follow it.

They cost it nothing. Alone, each is a pass over the features, and together they take the host
longer than the convolution does. Modules are folded only where no hook would miss their calls.
"""

from typing import Any

import torch
from torch import Tensor, nn

from voxnear.torch._conv import Finish
from voxnear.torch._registration import is_plain_inference

_ALL_MODULES: Any = nn.modules.module


def only_runs(module: object, *kinds: type[nn.Module]) -> bool:
    """Whether a call of the module runs the `forward` of one of `kinds`, and no hook of its own."""
    if not isinstance(module, kinds) or module._forward_hooks or module._forward_pre_hooks:
        return False
    return getattr(module.forward, "__func__", None) in [kind.forward for kind in kinds]


def take_finish(layer: nn.Module, features: Tensor, following: list[Any]) -> Finish | None:
    """What a convolution can do of the modules that follow it. Those leave the list."""
    norm: Any = following[0] if following else None
    if not only_runs(norm, nn.BatchNorm1d, nn.SyncBatchNorm) or norm.training:
        return None
    if _ALL_MODULES._global_forward_hooks or _ALL_MODULES._global_forward_pre_hooks:
        return None
    # A parametrized weight is not among these, and would be computed twice.
    weight, bias = layer._parameters.get("weight"), layer._parameters.get("bias", False)
    tensors = norm.running_mean, norm.running_var, norm.weight, norm.bias
    if not is_plain_inference(features, weight, weight if bias is None else bias, *tensors):
        return None
    # Anything else is a mistake, or a rare mixture of types, that the norm itself should meet.
    kind = tensors[0].dtype
    single = kind is torch.float32 and features.dtype is not torch.float64
    same = kind is features.dtype and not torch.is_autocast_enabled(features.device.type)
    alike = all(each.dtype is kind for each in tensors)
    if not (alike and (single or same)) or norm.num_features != layer.out_channels:
        return None
    rectify = len(following) > 1 and only_runs(following[1], nn.ReLU)
    del following[: 1 + rectify]
    return Finish(tensors, norm.eps, rectify)
