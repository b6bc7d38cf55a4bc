"""Tables as `.npz` archives: Open3D's arrays, and three more that it ignores."""

import errno
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from voxnear._arrays.stored import check_version
from voxnear._atomic import replacing
from voxnear._core import FormatError

# Of files and pickles.
VERSION = 1

_Path = str | os.PathLike[str]


class Contents(NamedTuple):
    """A table's keys and values on the host, by ascending slot."""

    slots: npt.NDArray[Any]
    keys: npt.NDArray[Any]
    values: dict[str, npt.NDArray[Any]]


@contextmanager
def blaming(path: _Path) -> Iterator[None]:
    """Turns the errors that bad contents cause into a `FormatError` that names the file."""
    try:
        yield
    except (
        ValueError,
        TypeError,
        KeyError,
        EOFError,
        NotImplementedError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        reason = error.args[0] if isinstance(error, KeyError) else error
        raise FormatError(f"cannot load a table from {os.fspath(path)!r}: {reason}") from None
    except OSError as error:
        if error.errno != errno.EINVAL:  # which zipfile gets by seeking to a corrupt offset
            raise
        raise FormatError(f"cannot load a table from {os.fspath(path)!r}: it is corrupt") from None


def _value_name(number: int) -> str:
    return f"value_{number:03d}"


def write(path: _Path, contents: Contents) -> None:
    """Replaces the file only once the new one is whole."""
    arrays: dict[str, Any] = {
        "key": contents.keys,
        "n_values": np.array([len(contents.values)], np.int64),
        **{_value_name(i): array for i, array in enumerate(contents.values.values())},
        "voxnear_version": np.array([VERSION], np.int64),
        "voxnear_slots": contents.slots,
        # As bytes, because Open3D refuses an archive that holds strings.
        "voxnear_names": np.frombuffer(json.dumps(list(contents.values)).encode(), np.uint8),
    }
    with replacing(path) as file:
        np.savez(file, **arrays)


def _names(archive: Any, count: int) -> list[str]:
    if "voxnear_version" not in archive:
        return [_value_name(i) for i in range(count)]
    names = json.loads(archive["voxnear_names"].tobytes())
    if not isinstance(names, list) or len(set(names)) != count or len(names) != count:
        raise ValueError(f"it must name {count} value arrays, but names {names!r}")
    return names


def read(path: _Path) -> Contents:
    """Open3D stores no slots, so its keys are numbered in the file's order."""
    with Path(path).open("rb") as file, blaming(path):
        if not zipfile.is_zipfile(file):
            raise ValueError("it is not an .npz archive, or is cut short")
        file.seek(0)
        archive = np.load(file, allow_pickle=False)
        ours = "voxnear_version" in archive
        if ours:
            check_version(np.asarray(archive["voxnear_version"]).item(), VERSION, "it")
        keys, count = np.asarray(archive["key"]), np.asarray(archive["n_values"]).item()
        if keys.ndim == 0:
            raise ValueError("its keys have no rows")
        if not 0 <= count < len(archive):
            raise ValueError(
                f"it counts {count} value arrays, but has {len(archive)} arrays in all"
            )
        names = _names(archive, count)
        return Contents(
            archive["voxnear_slots"] if ours else np.arange(len(keys)),
            keys.reshape(len(keys), int(np.prod(keys.shape[1:]))),
            {name: np.asarray(archive[_value_name(i)]) for i, name in enumerate(names)},
        )
