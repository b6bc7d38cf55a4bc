"""LAS and LAZ, through laspy."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from voxnear._core import FormatError
from voxnear._extras import need
from voxnear._files.readers.geometry import Floats, check_holds, check_nothing_left, stack_axes

# Memory follows the points that really decode, whatever the header claims.
_CHUNK_POINTS = 1 << 20
_RECORD_HEADER_BYTES = 54
# The table of chunks, and the offset to it.
_EMPTY_LAZ_BYTES = 16


def _check_records(path: Path, size: int) -> None:
    """laspy reads as many variable-length records as the header gives, even past the end."""
    with path.open("rb") as file:
        start = file.read(104)
    if len(start) < 104 or not start.startswith(b"LASF"):
        raise FormatError("the file is cut, or is not LAS: it has no header that starts with LASF")
    points_at, records = struct.unpack_from("<II", start, 96)
    check_holds(points_at, "bytes before the points", size)
    check_holds(records, "variable-length records", points_at // _RECORD_HEADER_BYTES)


def _check_points(path: Path, header: Any, size: int) -> None:
    later_records = header.start_of_first_evlr if header.number_of_evlrs else 0
    end = min(size, later_records or size)
    count, start, record = header.point_count, header.offset_to_point_data, header.point_format.size
    if not header.are_points_compressed:
        check_holds(count, "points", (end - start) // record)
    elif count > 0:
        return  # only decoding shows where they end
    else:
        start += _EMPTY_LAZ_BYTES
    # Converters leave this offset stale, so it never counts against the points.
    end = min(end, header.start_of_waveform_data_packet_record or end)
    with path.open("rb") as file:
        file.seek(start + count * record)
        check_nothing_left(file.read(max(0, end - file.tell())), record, count, "points")


def read_las(path: Path) -> Floats:
    laspy = need("laspy", "reading LAS")
    size = path.stat().st_size
    _check_records(path, size)
    chunks: list[Floats] = [np.empty((0, 3))]
    try:
        # The parallel decoder trusts the file's table of chunks when it allocates.
        with laspy.open(path, read_evlrs=False, laz_backend=laspy.LazBackend.Lazrs) as reader:
            header = reader.header
            if header.are_points_compressed:
                need("lazrs", "reading LAZ")
            _check_points(path, header, size)
            for chunk in reader.chunk_iterator(_CHUNK_POINTS):
                chunks.append(stack_axes([np.asarray(chunk[axis]) for axis in "xyz"]))
    except (FormatError, ImportError, MemoryError, OSError):
        raise
    except Exception as error:  # laspy and lazrs have no common base for a bad file
        done = sum(map(len, chunks))
        raise FormatError(f"the file is cut or corrupt after point {done}: {error}") from error
    return np.concatenate(chunks)
