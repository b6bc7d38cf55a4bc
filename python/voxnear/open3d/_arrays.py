"""The few array operations that reshape our results into Open3D's, in the caller's library."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from voxnear._arrays.arguments import dtype_name
from voxnear._arrays.call import Array
from voxnear._arrays.device import to_device
from voxnear._arrays.device_array import DeviceArray
from voxnear._arrays.libraries import CUPY, DLPACK, OPEN3D, TORCH, library_of

_P = ParamSpec("_P")
_R = TypeVar("_R")


def module_of(array: Array) -> Any:
    """`numpy`, `torch` or `cupy`."""
    library = library_of(array)
    return (
        sys.modules["torch"] if library is TORCH else sys.modules["cupy"] if library is CUPY else np
    )


def plain(array: Array) -> Array:
    """The array in one of those three libraries, outside autograd."""
    if library_of(array) is TORCH:
        return array.detach()
    return array if library_of(array) is CUPY else on_host(array)


def cast(array: Array, dtype: str) -> Array:
    """The array with another element type."""
    module = module_of(array)
    return module.asarray(array, dtype=getattr(module, dtype))


def like(values: Array, model: Array) -> Array:
    """The values in the library and on the device of `model`."""
    module = module_of(model)
    if library_of(model) is TORCH:
        return module.as_tensor(values, device=model.device)
    return module.asarray(values)


def on_host(array: Array) -> Array:
    """The array as NumPy's."""
    library = library_of(array)
    if library is TORCH:
        return array.detach().cpu().numpy()
    if library is OPEN3D:
        return array.cpu().numpy()
    if library is DLPACK and not hasattr(array, "__array__"):
        return np.from_dlpack(array)
    return array.get() if library is CUPY else np.asarray(array)


def _as_tensors(result: Any, device: Any) -> Any:
    if isinstance(result, (tuple, list)):
        return type(result)(_as_tensors(each, device) for each in result)
    if isinstance(result, DeviceArray):
        return OPEN3D.give(result._array)
    if not result.flags.writeable:  # a view that Open3D could not protect
        result = result.copy()
    return sys.modules["open3d"].core.Tensor.from_numpy(np.asarray(result, order="C")).to(device)


def answers_in_kind(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Makes a method answer in Open3D's tensors if its first array is one. A method without arrays
    does so once its object has been given one."""

    @wraps(method)
    def call(*arguments: _P.args, **options: _P.kwargs) -> _R:
        owner, given = arguments[0], [*arguments[1:], *options.values()]
        arrays: list[Array] = [each for each in given if hasattr(each, "__len__")]
        if arrays and library_of(arrays[0]) is not OPEN3D:
            return method(*arguments, **options)
        if arrays:
            vars(owner)["_tensor_device"] = str(arrays[0].device)
        result = method(*arguments, **options)
        device = vars(owner).get("_tensor_device")
        if device is None or "open3d" not in sys.modules:
            return result
        tensors: _R = _as_tensors(result, sys.modules["open3d"].core.Device(device))
        return tensors

    return call


def element_type(dtype: Any, name: str) -> str:
    """The name of an element type, which may be one of Open3D's, such as `Int32`."""
    from_open3d = type(dtype).__name__ == "Dtype" or isinstance(dtype, str)
    return dtype_name(str(dtype).lower() if from_open3d else dtype, name)


def device_name(device: Any) -> str:
    """Our name for a device of Open3D's, such as "CPU:0"."""
    return to_device(str(device).lower()).name


def require_positive(value: Any, name: str) -> None:
    """Open3D refuses a count or a radius of 0, which voxnear itself allows."""
    try:
        refused = value <= 0
    except TypeError:
        raise TypeError(f"{name} must be a number, but is {value!r}") from None
    if getattr(refused, "ndim", 0) > 0:
        if refused.any():
            raise ValueError(f"{name} must be positive, but holds {float(value[refused][0])}")
    elif refused:
        raise ValueError(f"{name} must be positive, but is {value}")
