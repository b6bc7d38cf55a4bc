"""Any range of rows of a LAS or LAZ file."""

import io
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxnear._arrays.device import get_num_threads
from voxnear._core import FormatError
from voxnear._extras import need
from voxnear._files.checks import check_holds, check_nothing_left
from voxnear._files.cloud import Cloud
from voxnear._files.las.header import LASZIP, Header, read_header

# Records are read this many bytes at a time, which is several of LAZ's chunks.
_CHUNK_BYTES = 1 << 23
# lazrs's parallel decoder allocates a whole chunk of the size that the file claims.
_LARGEST_PARALLEL_CHUNK = 1 << 28
_EMPTY_LAZ_BYTES = 16  # the table of chunks, and the offset to it
_POINTWISE = 1  # the compressor of early LASzip, which has no chunks
_LAYERED = 3  # the compressor of LAS 1.4's point formats
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}  # by the type of an item; extra bytes have one each

_Fill = Callable[[Any], object]


@contextmanager
def _as_format_error(what: str) -> Iterator[None]:
    """The decoders have no common base for their errors, and a Rust panic is no `Exception`."""
    try:
        yield
    except (FormatError, ImportError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise FormatError(f"{what}: {' '.join(str(error).split())}") from error


def _has_chunk_table(file: BinaryIO, points_at: int, size: int) -> bool:
    """Whether the table is in the file and of a possible length. lazrs allocates that unchecked."""
    file.seek(points_at)
    at = int.from_bytes(file.read(8), "little", signed=True)
    if not points_at < at <= size - 8:
        return False
    file.seek(at)
    version, chunks = struct.unpack("<II", file.read(8))
    return bool(version == 0 and chunks <= at - points_at)


def _check_layers(
    file: BinaryIO, settings: bytes, chunks: list[tuple[int, int]], rows: range, record_bytes: int
) -> None:
    """Checks the chunks that hold these rows, since lazrs allocates what their layers claim.

    A chunk is a record, a count, the sizes of its layers, and the layers. The first comes next.
    """
    items = struct.iter_unpack("<HHH", settings[34 : 34 + 6 * settings[32]])
    sizes = struct.Struct(f"<{record_bytes + 4}x{sum(_LAYERS.get(k, n) for k, n, _ in items)}I")
    at, row = file.tell(), 0
    for count, size in chunks:
        if count and row + count > rows.start and row < rows.stop:
            file.seek(at)
            if sizes.size + sum(sizes.unpack(file.read(sizes.size))) != size:
                raise FormatError(f"byte {at}: the sizes in a chunk of LAZ are corrupt")
        at, row = at + size, row + count


def _decode_chunks(
    file: BinaryIO, settings: bytes, chunks: list[tuple[int, int]], skip: int, record_bytes: int
) -> Iterator[memoryview]:
    """The records after the first `skip` bytes. `chunks` has the rows and the bytes of each."""
    lazrs = need("lazrs", "reading LAZ")
    for rows, size in chunks:
        if skip >= rows * record_bytes:
            file.seek(size, io.SEEK_CUR)
        else:
            records = bytearray(rows * record_bytes)
            lazrs.decompress_points_with_chunk_table(
                file.read(size), settings, records, [(rows, size)]
            )
            yield memoryview(records)[skip:]
        skip = max(0, skip - rows * record_bytes)


def _fill_from(pieces: Iterator[memoryview]) -> _Fill:
    left = memoryview(b"")

    def fill(buffer: Any) -> None:
        nonlocal left
        room = memoryview(buffer)
        while room:
            left = left or next(pieces)
            size = min(len(room), len(left))
            room[:size], room, left = left[:size], room[size:], left[size:]

    return fill


class LasFile:
    """A LAS or LAZ file whose header is checked. It holds nothing open, and can be pickled.

    `note` is told of damage that leaves the points readable. Without it, the records after the
    points are not read, so the header may lack the CRS.
    """

    def __init__(self, path: Path, note: Callable[[str], None] | None = None) -> None:
        self.path = path
        with path.open("rb") as file:
            self.header: Header = read_header(file)
            self._size = file.seek(0, io.SEEK_END)
            self._check_points(file)
            if note is not None:
                self.header = self.header.with_extended_records(file, note)

    def __len__(self) -> int:
        return int(self.header.fixed.point_count)

    def _check_points(self, file: BinaryIO) -> None:
        fixed, record = self.header.fixed, self.header.dtype.itemsize
        later_records = fixed.start_of_first_evlr if fixed.number_of_evlrs else 0
        end = min(self._size, later_records or self._size)
        count, start = fixed.point_count, fixed.offset_to_point_data
        if not fixed.are_points_compressed:
            check_holds(count, "points", (end - start) // record)
        elif count > 0:
            return check_holds(count, "points", 1 << 62)  # only decoding shows where they end
        else:
            start += _EMPTY_LAZ_BYTES
        # Converters leave this offset stale, so it never counts against the points.
        end = min(end, fixed.start_of_waveform_data_packet_record or end)
        file.seek(start + count * record)
        return check_nothing_left(file.read(max(0, end - file.tell())), record, count, "points")

    def _lazrs(self, file: BinaryIO, settings: bytes, begin: int, end: int) -> _Fill | None:
        """The faster decoder, if it takes this file."""
        lazrs = need("lazrs", "reading LAZ")
        points_at, record = self.header.fixed.offset_to_point_data, self.header.dtype.itemsize
        if settings[0] == _POINTWISE or not _has_chunk_table(file, points_at, self._size):
            return None
        try:
            described = lazrs.LazVlr(settings)
            if (size := described.item_size()) != record:
                raise FormatError(f"points have {record} bytes, but LAZ gives {size}")
            file.seek(points_at)
            chunks = lazrs.read_chunk_table(file, described)
            file.seek(points_at)
            decoder = lazrs.LasZipDecompressor(file, settings)
        except lazrs.LazrsError:
            return None
        check_holds(len(self), "points", sum(rows for rows, _ in chunks))
        check_holds(sum(size for _, size in chunks), "compressed bytes", self._size - points_at)
        if settings[0] == _LAYERED:
            with self.path.open("rb") as other:  # the decoder keeps its place in `file`
                other.seek(points_at + 8)
                _check_layers(other, settings, chunks, range(begin, end), record)
        if described.uses_variable_size_chunks() and begin > 0:
            file.seek(points_at + 8)  # lazrs seeks to the wrong row in these, as COPC has them
            return _fill_from(_decode_chunks(file, settings, chunks, begin * record, record))
        if get_num_threads() > 1 and max(chunks)[0] * record <= _LARGEST_PARALLEL_CHUNK:
            file.seek(points_at)
            decoder = lazrs.ParLasZipDecompressor(file, settings)
        if begin > 0:
            decoder.seek(begin)
        fill: _Fill = decoder.decompress_many
        return fill

    @contextmanager
    def _laszip(self, begin: int, end: int) -> Iterator[_Fill]:
        need("laszip", "reading this kind of LAZ")
        program = Path(__file__).with_name("unzip.py")
        numbers = map(str, (begin, end, self.header.dtype.itemsize))
        command = [sys.executable, str(program), str(self.path), *numbers]
        with tempfile.TemporaryFile() as log, Popen(command, stdout=PIPE, stderr=log) as process:
            pipe: Any = process.stdout

            def fill(buffer: Any) -> None:
                if pipe.readinto(buffer) < len(buffer):
                    process.wait()
                    log.seek(0)
                    last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise RuntimeError(f"LASzip says {last}" if last else "LASzip fails on it")

            try:
                yield fill
            finally:
                process.kill()

    @contextmanager
    def _decoder(self, begin: int, end: int) -> Iterator[_Fill]:
        """A function that fills a buffer with the next records, from the row `begin` on."""
        fixed, settings = self.header.fixed, self.header.find(LASZIP)
        file: Any
        with self.path.open("rb") as file:
            if not fixed.are_points_compressed:
                file.seek(fixed.offset_to_point_data + begin * self.header.dtype.itemsize)
                yield lambda buffer: check_holds(len(buffer), "bytes", file.readinto(buffer))
                return
            if not settings:
                raise FormatError("the points are compressed, but no record says how")
            with _as_format_error("the LAZ data is corrupt"):
                fill = self._lazrs(file, settings, begin, end)
            with nullcontext(fill) if fill else self._laszip(begin, end) as either:
                yield either

    def records(
        self, begin: int = 0, end: int | None = None
    ) -> Iterator[tuple[slice, NDArray[Any]]]:
        """The rows from `begin` up to `end`, as chunks of records, each with its rows."""
        end = len(self) if end is None else min(end, len(self))
        if begin >= end:
            return
        dtype = self.header.dtype
        step = _CHUNK_BYTES // dtype.itemsize
        with self._decoder(begin, end) as fill:
            for at in range(begin, end, step):
                rows = slice(at, min(at + step, end))
                buffer = np.empty((rows.stop - at) * dtype.itemsize, np.uint8)
                with _as_format_error(f"the file is cut or corrupt after point {at}"):
                    fill(buffer)
                yield rows, buffer.view(dtype)

    def read(
        self,
        fields: Sequence[str] | None = None,
        begin: int = 0,
        end: int | None = None,
        advance: Callable[[int], object] = lambda _: None,
    ) -> Cloud:
        """These fields, or all, of the rows from `begin` up to `end`. `advance` counts rows."""
        header, points = self.header, np.empty((0, 3))
        none = np.empty(0, header.dtype)
        names = header.field_names if fields is None else fields
        values = {name: header.field_of(none, name).copy() for name in names}
        for rows, records in self.records(begin, end):
            # Memory follows the points that really decode. Large blocks grow without a copy.
            for array in (points, *values.values()):
                array.resize((rows.stop - begin, *array.shape[1:]), refcheck=False)
            points[rows.start - begin :] = header.points_of(records)
            for name, array in values.items():
                array[rows.start - begin :] = header.field_of(records, name)
            advance(len(records))
        return Cloud(points, values, header.crs, header)
