"""GridBatch's small arguments, in the forms that the bindings take."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from voxnear._arrays.arguments import integer, plain


def per_member(value: Any, name: str) -> object:
    """A voxel size or an origin: a tuple of three floats for all members, or a `[B, 3]` array."""
    if type(value) is float:
        return (value, value, value)
    forms = f"{name} must be a number, three numbers or have shape [B, 3]"
    try:
        array = np.asarray(value if isinstance(value, np.ndarray) else plain(value))
    except ValueError:
        raise ValueError(f"{forms}, but is ragged") from None
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{forms}, but is {value!r}")
    shape = tuple(value.shape if hasattr(value, "shape") else array.shape)  # [] has lost its axes
    if shape in ((), (3,)):
        return tuple(np.broadcast_to(array.astype(np.float64), 3).tolist())
    if len(shape) != 2 or shape[1] != 3:
        raise ValueError(f"{forms}, but has shape {list(shape)}")
    return np.ascontiguousarray(array.reshape(shape), dtype=np.float64)


def per_axis(value: Any, name: str) -> list[int]:
    """A factor, a kernel size or a stride, as three integers."""
    if type(value) is int and 0 <= value < 1 << 30:
        return [value, value, value]
    value = plain(value)
    if not isinstance(value, (list, tuple)):
        return [integer(value, name)] * 3
    if len(value) != 3:
        raise ValueError(f"{name} must be one integer or three, but has {len(value)}")
    return [integer(each, name) for each in value]


def member_index(value: Any, size: int) -> int:
    """A member's position, which may count from the end."""
    index = integer(value, "a member's index")
    if not -size <= index < size:
        raise IndexError(f"member {index} is not within a batch of {size}")
    return index % size


def encode_names(names: Iterable[str]) -> list[bytes]:
    """Names as UTF-8. Bytes that `decode_names` could not decode come back as they were."""
    if isinstance(names, (str, bytes)) or not isinstance(names, Iterable):
        raise TypeError(f"names must be a list of strings, but is {names!r}")
    encoded = []
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"names must be strings, but one is {name!r}")
        encoded.append(name.encode("utf-8", "surrogateescape"))
    return encoded


def decode_names(names: Iterable[bytes]) -> list[str]:
    """The inverse of `encode_names`."""
    return [name.decode("utf-8", "surrogateescape") for name in names]


def morphology(steps: int, connectivity: int) -> tuple[int, int]:
    return integer(steps, "steps"), integer(connectivity, "connectivity", bits=32)


Triple = list[int]


def kernel(
    kernel_size: Any, stride: Any, padding: Any, dilation: Any
) -> tuple[Triple, Triple, Triple | None, Triple]:
    """A convolution's four sizes."""
    return (
        per_axis(kernel_size, "kernel_size"),
        per_axis(stride, "stride"),
        None if padding is None else per_axis(padding, "padding"),
        per_axis(dilation, "dilation"),
    )


def extent(shape: Any) -> Triple | None:
    return None if shape is None else per_axis(shape, "shape")
