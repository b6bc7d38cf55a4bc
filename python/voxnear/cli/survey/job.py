"""The reading, writing and reporting that these commands share."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear import NeighborIndex
from voxnear._files import writers
from voxnear._files.cloud import Cloud, Fields
from voxnear._files.las.reader import LasFile
from voxnear._files.las.writer import copy_las
from voxnear._files.paths import naming, noting
from voxnear._files.readers import LAS, read_file
from voxnear.cli import options
from voxnear.cli.files import (
    check_outputs,
    is_las,
    open_las,
    request_for,
    warn_of_degrees,
    write_bytes,
)
from voxnear.cli.report import Report, Stages
from voxnear.cli.survey.tiles import index_cloud


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="IN", help=options.FORMATS)


def add_shared(parser: argparse.ArgumentParser, picture: str) -> None:
    options.add_outputs(parser, ".{las,laz,ply,pcd,csv}", picture, options.file_or_folder)
    options.add_device(parser)
    options.add_reading(parser)


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} points ({part / max(whole, 1):.2%})"


class Job:
    """One run of a command. Making it checks the outputs and the device, before any work.

    From LAS to LAS only the coordinates are held: the records are copied when it is time to write.
    """

    def __init__(self, arguments: argparse.Namespace, references: Sequence[Path] = ()) -> None:
        self.arguments = arguments
        self._inputs = [arguments.file, *references]
        self._output: Path | None = arguments.output
        if self._output is not None and self._output.suffix.lower() not in writers.SUFFIXES:
            raise options.UsageError(
                f"argument -o: {self._output} must end in {', '.join(writers.SUFFIXES)}"
            )
        check_outputs(self._output, arguments.plot, self._inputs)
        self.device = options.use_device(arguments)
        self.stages = Stages()
        self._source: LasFile | None = None

    def _read(self, path: Path, with_fields: bool, may_copy: bool) -> tuple[Cloud, LasFile | None]:
        request = request_for(
            path, self.arguments, self._inputs, fields=None if with_fields else ()
        )
        if not is_las(path) or request.columns is not None:
            with self.stages("read"):
                return read_file(path, request)[0], None
        las = open_las(path)
        with naming(path), self.stages("read", len(las), " points") as advance:
            cloud = las.read(() if may_copy else request.fields, advance=advance)
        return cloud, las if may_copy else None

    def read_reference(self, path: Path) -> Cloud:
        """The points and the CRS of another input."""
        return self._read(path, with_fields=False, may_copy=False)[0]

    def read_header(self) -> Cloud:
        """A LAS input with none of its points. Harmless damage is left for `read` to report."""
        with naming(self.arguments.file):
            return LasFile(self.arguments.file, lambda _: None).read((), end=0)

    def read(self, changes_rows: bool = False) -> Cloud:
        """The input, with its fields if `write` will need them or the command changes rows."""
        path, output = self.arguments.file, self._output
        may_copy = output is not None and output.suffix.lower() in LAS and not changes_rows
        cloud, self._source = self._read(path, output is not None, may_copy)
        if _may_be_degrees(cloud.points):
            warn_of_degrees(path, cloud.crs)
        return cloud

    def index(self, cloud: Cloud) -> NeighborIndex:
        with self.stages("index"):
            return index_cloud(cloud, self.device)

    def plot(self, draw: Callable[[str], bytes]) -> None:
        """Writes the picture, if one is wanted. `draw` is given its suffix."""
        if self.arguments.plot:
            with self.stages("plot"):
                write_bytes(self.arguments.plot, draw(self.arguments.plot.suffix))

    def write(
        self, cloud: Cloud, keep: NDArray[np.bool_] | None = None, added: Fields | None = None
    ) -> None:
        """Writes the rows of the input that are kept, with the added fields, if that is wanted."""
        if self._output is None:
            return
        fields = added or {}
        if self._source is None:
            result = Cloud(cloud.points, cloud.fields | fields, cloud.crs, cloud.header)
            with self.stages("write"):
                writers.write_cloud(self._output, result if keep is None else result.select(keep))
            return
        with naming(self._source.path), self.stages("write", len(cloud), " points") as advance:

            def edit(rows: slice) -> tuple[NDArray[np.bool_] | None, Fields]:
                advance(rows.stop - rows.start)
                return None if keep is None else keep[rows], {n: v[rows] for n, v in fields.items()}

            types = {name: values.dtype for name, values in fields.items()}
            copy_las(self._source, self._output, types, edit, noting(self._output))

    def report(self, settings: Sequence[str], summary: Report) -> Report:
        """The command's summary, with these of its arguments and what all commands say."""
        facts: dict[str, Any] = {
            "file": str(self.arguments.file),
            "device": self.device,
            **{name: getattr(self.arguments, name) for name in settings},
            **summary.facts,
            "output": self._output and str(self._output),
            "seconds": self.stages.seconds,
        }
        written = [f"wrote {path}" for path in (self._output, self.arguments.plot) if path]
        return Report(facts, [*summary.lines, f"on {self.device}: {self.stages}", *written])


def _may_be_degrees(points: NDArray[Any]) -> bool:
    """Spares most files the loading of PROJ."""
    return not (np.abs(points[:1000, :2]) > 360).any()
