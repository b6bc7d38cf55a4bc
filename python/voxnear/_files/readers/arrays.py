"""NumPy's .npy."""

import tokenize
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._files.cloud import Cloud
from voxnear._files.readers.geometry import stack_axes
from voxnear._files.readers.request import Request

# An array with more columns than rows, and more than this, is a transposed cloud or an image.
_MOST_ATTRIBUTES = 16


def cloud_of_columns(
    names: Sequence[str], columns: Sequence[NDArray[Any]], request: Request
) -> Cloud:
    axes = request.find_axes(names)
    for axis in (columns[index] for index in axes):
        if axis.dtype.kind not in "fiu" or axis.ndim != 1:
            raise FormatError(f"the coordinates must be real numbers, but are {axis.dtype}")
    others = [pair for i, pair in enumerate(zip(names, columns, strict=True)) if i not in axes]
    return Cloud(stack_axes([columns[index] for index in axes]), request.pick(others))


def column_names(width: int, request: Request) -> list[str]:
    """Names for the columns of a bare array, of which the first three are the default axes."""
    names = [f"column_{index}" for index in range(width)]
    return names if request.columns and request.columns[0] != "x" else ["x", "y", "z", *names[3:]]


def read_npy(path: Path, request: Request) -> Cloud:
    try:
        # Mapping checks the header against the file's size, and never unpickles.
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise FormatError(f"the file is cut, or is not an array of numbers: {error}") from error
    if names := array.dtype.names:
        rows = np.asarray(array).reshape(-1)
        return cloud_of_columns(names, [rows[name] for name in names], request)
    if array.ndim < 2 or array.shape[-1] < 3:
        raise FormatError(f"the array must be [N, 3] or wider, but is {list(array.shape)}")
    width = array.shape[-1]
    if width > max(array.shape[-2], _MOST_ATTRIBUTES) and array.size and not request.columns:
        raise FormatError(f"the array must be [N, 3], but is {list(array.shape)}; transpose it")
    width = width if array.size else min(width, _MOST_ATTRIBUTES)
    columns = [np.asarray(array)[..., index].reshape(-1) for index in range(width)]
    return cloud_of_columns(column_names(width, request), columns, request)
