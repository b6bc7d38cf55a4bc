"""NanoVDB's .nvdb files."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from voxnear import _core
from voxnear._arrays.arguments import choice
from voxnear._arrays.call import HOST, Array
from voxnear._structures.grid import GridBatch, _core_of
from voxnear._structures.grid_arguments import decode_names, encode_names

_CODECS = _core.NvdbCodec.__members__


class NvdbContents(NamedTuple):
    """A file's grids, and their per-voxel data by name."""

    grid: GridBatch
    channels: dict[str, Array]


class NvdbGridInfo(NamedTuple):
    """What a file says of one of its grids."""

    name: str
    type: str
    """NanoVDB's name, such as "float" or "OnIndex"."""
    version: str
    codec: str
    has_checksum: bool
    num_voxels: int
    num_leaves: int
    num_bytes: int
    """Once decoded."""
    bounds: list[list[int]] | None
    """The least and the greatest active coordinates."""
    voxel_size: list[float]
    origin: list[float]
    channels: dict[str, tuple[str, tuple[int, ...]]]
    """The element type and the shape of each."""
    unsupported: str
    """Why `load_nvdb` would refuse the grid, if it would."""


def _encode_path(path: Any) -> bytes:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"path must be a string or a path, but is {path!r}")
    return os.fsencode(path)


def save_nvdb(
    path: str | os.PathLike[str],
    grid: GridBatch,
    channels: Mapping[str, Array] | None = None,
    codec: str = "zip",
    *,
    stream: Any = None,
) -> None:
    """Writes a batch as NanoVDB's index grids, with their names.

    Args:
        path: the file, which appears whole or not at all.
        grid: a batch with at least one member.
        channels: arrays by name, each with one row for each voxel.
        codec: "none", "zip" or "blosc" for NanoVDB's container, or "raw" for the grids alone.

    Raises:
        OSError: the system refuses the file.
    """
    core = _core_of(grid, "grid")
    stored = _CODECS[choice(codec, "codec", _CODECS)]
    channels = {} if channels is None else channels
    if not isinstance(channels, Mapping) or not all(isinstance(name, str) for name in channels):
        raise TypeError("channels must be a dictionary from strings to arrays")
    with grid._call(stream) as call:
        arrays = [call.array(array, f"the channel {name!r}") for name, array in channels.items()]
        named = list(zip(encode_names(channels), arrays, strict=True))
        _core.save_nvdb(_encode_path(path), core, named, stored, call.stream)


def load_nvdb(
    path: str | os.PathLike[str],
    device: Any = None,
    *,
    names: Iterable[str] | None = None,
    channels: bool = True,
    stream: Any = None,
) -> NvdbContents:
    """A file's grids as one batch on `device`, and their channels as NumPy arrays.

    Args:
        path: a container or a raw file of NanoVDB 32.
        names: the grids to load, which keep the file's order. By default all are loaded.
        channels: whether to load the channels, which must then be the same in all those grids. The
            values of a value grid, or of an fVDB tensor, are the channel "values".

    Raises:
        FormatError: the file is cut, corrupt or unsupported. The message names the place.
        OSError: the system refuses the file.
    """
    if not isinstance(channels, (bool, int, np.bool_)):
        raise TypeError(f"channels must be True or False, but is {channels!r}")
    wanted = None if names is None else encode_names(names)
    core, keys, arrays = _core.load_nvdb(_encode_path(path), wanted, bool(channels))
    grid = GridBatch._of(core, HOST).to("cpu" if device is None else device, stream=stream)
    values = [HOST.library.give(array) for array in arrays]
    return NvdbContents(grid, dict(zip(decode_names(keys), values, strict=True)))


def inspect_nvdb(path: str | os.PathLike[str]) -> list[NvdbGridInfo]:
    """Describes the grids in the file at `path`, and verifies their checksums.

    It has the errors of `load_nvdb`, but describes unsupported grids too.
    """
    return [
        NvdbGridInfo(
            decode_names([info.name])[0],
            info.type,
            info.version,
            info.codec.name,
            info.has_checksum,
            info.num_voxels,
            info.num_leaves,
            info.num_bytes,
            info.bounds,
            info.voxel_size,
            info.origin,
            {
                decode_names([name])[0]: (dtype, tuple(shape))
                for name, dtype, shape in info.channels
            },
            info.unsupported,
        )
        for info in _core.inspect_nvdb(_encode_path(path))
    ]
