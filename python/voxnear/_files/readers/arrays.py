"""Bare arrays: NumPy's .npy and the .bin sweeps of KITTI and nuScenes."""

import tokenize
from pathlib import Path

import numpy as np

from voxnear._core import FormatError
from voxnear._files.readers.geometry import Floats, find_axes, stack_axes

# An array with more columns than rows, and more than this, is a transposed cloud or an image.
_MOST_ATTRIBUTES = 16


def read_npy(path: Path) -> Floats:
    try:
        # Mapping checks the header against the file's size, and never unpickles.
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise FormatError(f"the file is cut, or is not an array of numbers: {error}") from error
    if names := array.dtype.names:
        axes = [array[names[index]].reshape(-1) for index in find_axes(names)]
    elif array.ndim < 2 or array.shape[-1] < 3:
        raise FormatError(f"the array must be [N, 3] or wider, but is {list(array.shape)}")
    elif array.size > 0 and array.shape[-1] > max(array.shape[-2], _MOST_ATTRIBUTES):
        raise FormatError(f"the array must be [N, 3], but is {list(array.shape)}; transpose it")
    else:
        axes = [array[..., index].reshape(-1) for index in range(3)]
    if any(axis.dtype.kind not in "fiu" or len(axis) != len(axes[0]) for axis in axes):
        raise FormatError(f"the coordinates must be real numbers, but are {array.dtype}")
    return stack_axes(axes)


def read_kitti(path: Path) -> Floats:
    # nuScenes adds the laser's ring to x, y, z and intensity.
    width = 5 if path.name.lower().endswith(".pcd.bin") else 4
    data = path.read_bytes()
    if data.startswith(b"CCB"):
        raise FormatError("this is CloudCompare's own format; export it as PLY or LAS")
    if len(data) % (4 * width):
        raise FormatError(f"{len(data)} bytes are not a whole number of rows of {width} float32")
    rows = np.frombuffer(data, "<f4").reshape(-1, width)
    return stack_axes([rows[:, index] for index in range(3)])
