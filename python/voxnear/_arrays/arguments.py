"""Checks of scalar arguments, so that a wrong type gets a message that names the argument."""

import operator
import re
from collections.abc import Collection
from typing import Any

import numpy as np


def integer(value: Any, name: str, bits: int = 64) -> int:
    """The value as an int that fits a signed word of this size."""
    if type(value) is int and 0 <= value < 1 << 30:
        return value
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, but is {value!r}") from None
    if not -(1 << (bits - 1)) <= number < 1 << (bits - 1):
        raise ValueError(f"{name} must fit in int{bits}, but is {number}")
    return number


def number(value: Any, name: str) -> float:
    """The value as a float."""
    try:
        if isinstance(value, (str, bytes, bool)):
            raise TypeError
        return float(value)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{name} must be a number, but is {value!r}") from None
    except OverflowError:
        raise ValueError(f"{name} must fit in float64, but is larger") from None


def plain(value: Any) -> Any:
    """A small array of any library, which may be on a GPU, as Python's own numbers and lists."""
    return value.tolist() if hasattr(value, "tolist") else value


def choice(value: Any, name: str, choices: Collection[str]) -> str:
    """The value, which must be one of the strings in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, but is {value!r}")
    return value


def dtype_name(value: Any, name: str) -> str:
    """The name, such as "float32", of a string or a NumPy, CuPy or PyTorch element type."""
    text = str(value)
    if text.startswith("torch.") or text == "bfloat16":
        return text.removeprefix("torch.")
    try:
        if value is None:
            raise TypeError
        return str(np.dtype(value).name)
    except TypeError:
        raise TypeError(f"{name} must be an element type, but is {value!r}") from None


def index_dtype_name(value: Any) -> str:
    """The name of an `index_dtype` argument, which must be int32 or int64."""
    if type(value) is str and value in ("int32", "int64"):
        return value
    name = dtype_name(value, "index_dtype")
    if name not in ("int32", "int64"):
        raise TypeError(f"index_dtype must be int32 or int64, but is {name}")
    return name


def wide_rows(index_dtype: Any) -> bool:
    """Whether rows are asked for as int64."""
    return index_dtype_name(index_dtype) == "int64"


class splits_named:
    """For a call that passes arguments of these names on as `row_splits` and `lengths`: errors
    blame the caller's names."""

    __slots__ = ("_names",)

    def __init__(self, row_splits: str, lengths: str = "lengths") -> None:
        self._names = {"row_splits": row_splits, "lengths": lengths}

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, (ValueError, TypeError)):
            own_name = re.compile(r"\b(row_splits|lengths)\b")
            error.args = (own_name.sub(lambda found: self._names[found[0]], str(error)),)
