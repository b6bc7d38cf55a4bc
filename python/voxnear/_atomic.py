"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from voxnear import _core


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends without an error."""
    pending = _core.AtomicFile(os.fsencode(path))
    try:
        with open(pending.descriptor, "wb", closefd=False) as file:
            yield file
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from error
    else:
        pending.commit()
    finally:
        del pending  # now, though a traceback may keep this frame
