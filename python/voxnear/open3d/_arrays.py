"""The few array operations that reshape our results into Open3D's, in the caller's library."""

import sys
from typing import Any

import numpy as np

from voxnear._arrays.arguments import dtype_name
from voxnear._arrays.call import Array
from voxnear._arrays.device import to_device
from voxnear._arrays.libraries import CUPY, TORCH, library_of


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
    return array if library_of(array) is CUPY else np.asarray(array)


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
    return array.get() if library is CUPY else np.asarray(array)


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
