"""Writing records a chunk at a time, and copying a file with rows dropped and fields added."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxnear._arrays.device import get_num_threads
from voxnear._atomic import replacing
from voxnear._core import version
from voxnear._extras import need
from voxnear._files.cloud import Fields
from voxnear._files.las.header import (
    ENTRY,
    EXTENDED_RECORD,
    EXTRA_BYTES,
    LASZIP,
    WAVEFORMS,
    Extra,
    Header,
    Record,
)
from voxnear._files.las.reader import LasFile

MOST_EXTRAS = 0xFFFF // ENTRY.itemsize  # what one record can describe

Edit = Callable[[slice], tuple[NDArray[np.bool_] | None, Fields]]
"""For some rows of a file: which to keep, or None for all, and each row's added fields."""


class _Sink:
    """A file that remembers why it failed, which lazrs does not pass on."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.failure: BaseException | None = None

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._file, name)

        def call(*arguments: Any) -> Any:
            try:
                return method(*arguments)
            except BaseException as error:
                self.failure = error
                raise

        return call


def _is_about_layout(record: Record) -> bool:
    """Whether a record describes how the old file lay: its compression, or a spatial index."""
    return record.key in (LASZIP, EXTRA_BYTES, ("LAStools", 30)) or record.key[0] == "copc"


def _laspy_header(header: Header, note: Callable[[str], None]) -> tuple[Any, Any]:
    """The header with its records, and the records that follow the points."""
    laspy = need("laspy", "writing LAS")
    fixed = copy.deepcopy(header.fixed)
    standard = fixed.point_format
    lowest = laspy.point.dims.preferred_file_version_for_point_format(standard.id)
    if not laspy.point.dims.is_point_fmt_compatible_with_version(
        standard.id, str(fixed.version) if fixed.version.minor in range(1, 6) else "1.5"
    ) or not (1, 1) <= tuple(fixed.version) <= (1, 5):
        fixed.version = laspy.header.Version.from_str(lowest)  # laspy writes no LAS 1.0
    fixed.generating_software = f"voxnear {version}"
    records = [record for record in header.records if not _is_about_layout(record)]
    if header.extras:
        entries = b"".join(extra.entry for extra in header.extras)
        records.append(Record(EXTRA_BYTES, b"Extra bytes", entries))
        size = header.dtype.itemsize - standard.size
        standard.add_extra_dimension(laspy.ExtraBytesParams("extra", f"({size},)u1"))
    fixed.start_of_waveform_data_packet_record = 0
    if fixed.global_encoding.waveform_data_packets_internal and not header.find(WAVEFORMS):
        fixed.global_encoding.waveform_data_packets_internal = False
        note("the waveforms that the points refer to are not written")
    later = laspy.vlrs.vlrlist.VLRList()
    for record in records:
        description = record.description.decode("ascii", "ignore")
        (later if record.extended else fixed.vlrs).append(
            laspy.VLR(*record.key, description, record.data)
        )
    return fixed, later


def _write_later_records(writer: Any, later: Any) -> None:
    writer.write_evlrs(later)
    at = writer.header.start_of_first_evlr
    for record in later:
        if (record.user_id, record.record_id) == WAVEFORMS:
            writer.header.start_of_waveform_data_packet_record = at
        at += EXTENDED_RECORD.size + len(record.record_data)


def _compressor(fixed: Any, later: Any) -> Any:
    backends = need("laspy", "writing LAS").LazBackend
    if not fixed.point_format.has_waveform_packet:
        need("lazrs", "writing LAZ")
        return backends.LazrsParallel if get_num_threads() > 1 else backends.Lazrs
    # lazrs 0.8 changes the wave packets of formats 9 and 10, and LASzip cannot read its 4 and 5.
    if later:  # for which LASzip's writer would have to read the new file
        raise ValueError("wave packets and records after the points do not go in LAZ; write .las")
    need("laszip", "writing LAZ with wave packets")
    return backends.Laszip


def write_records(
    path: Path, header: Header, chunks: Iterable[NDArray[Any]], note: Callable[[str], None]
) -> None:
    """Writes records of `header.dtype`, compressed if the name ends in .laz, all or nothing."""
    laspy = need("laspy", "writing LAS")
    fixed, later = _laspy_header(header, note)
    backend = _compressor(fixed, later) if path.suffix.lower() == ".laz" else None
    dtype = fixed.point_format.dtype()
    with replacing(path) as file:
        if not file.seekable():
            raise ValueError(f"{os.fspath(path)}: LAS cannot go to a pipe; its header comes last")
        sink = _Sink(file)
        try:
            writer = laspy.LasWriter(
                sink, fixed, laz_backend=backend, closefd=False, encoding_errors="ignore"
            )
            for records in chunks:
                writer.write_points(
                    laspy.PackedPointRecord(records.view(dtype), fixed.point_format)
                )
            if later:
                _write_later_records(writer, later)
            writer.close()
        finally:
            if sink.failure is not None:
                raise sink.failure from None


def _bytes_of(records: NDArray[Any]) -> NDArray[np.uint8]:
    return records.view(np.uint8).reshape(len(records), records.itemsize)


def copy_las(
    source: LasFile,
    path: Path,
    added: Mapping[str, Any],
    edit: Edit,
    note: Callable[[str], None],
) -> None:
    """Copies a file's records as they are, in bounded memory, but for the `edit` of each chunk.

    `added` gives the types of the fields that `edit` returns. They become extra bytes, and
    replace extra bytes of the same name. `edit` is called with the rows in order.
    """
    old = source.header
    kept = [extra for extra in old.extras if extra.name not in added]
    new = [Extra.new(name, np.dtype(dtype)) for name, dtype in added.items()]
    header = replace(old, extras=kept + new)
    dtype = header.dtype
    same_bytes = old.dtype.itemsize if len(kept) == len(old.extras) else old.fixed.point_format.size
    moved = [] if len(kept) == len(old.extras) else [extra.name for extra in kept]

    def chunks() -> Iterator[NDArray[Any]]:
        for rows, records in source.records():
            keep, fields = edit(rows)
            if added:
                wider = np.empty(len(records), dtype)
                _bytes_of(wider)[:, :same_bytes] = _bytes_of(records)[:, :same_bytes]
                for name, values in {**{name: records[name] for name in moved}, **fields}.items():
                    wider[name] = values
                records = wider
            yield records if keep is None else records.view(f"V{dtype.itemsize}")[keep].view(dtype)

    write_records(path, header, chunks(), note)
