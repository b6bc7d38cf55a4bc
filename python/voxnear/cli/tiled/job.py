"""The reading, writing and reporting of a command that runs on Dask."""

import argparse
import os
import re
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import distributed
from dask.base import compute

from voxnear._files import writers
from voxnear._files.paths import noting
from voxnear.cli import options
from voxnear.cli.files import check_outputs, is_las, request_for, warn_of_degrees, write_bytes
from voxnear.cli.report import Report, Stages
from voxnear.cli.tiled import workers
from voxnear.cli.tiled.outputs import Changes, Parts, load_part, save_part, write_file
from voxnear.dask._arguments import device_name, no_rows
from voxnear.dask._graph import Graph, Piece
from voxnear.dask._reading import Survey, files_in

_MOST_DRAWN = 2_000_000  # a map has at most a million pixels


def _output_name(path: Path) -> str:
    """The input's name, unless that promises a format that is not written."""
    if path.suffix.lower() not in writers.SUFFIXES:
        return f"{path.stem}.laz"
    return re.sub(r"\.copc(?=\.laz$)", "", path.name, flags=re.I)


def _identity(path: Path) -> object:
    return (found.st_dev, found.st_ino) if path.exists() and (found := path.stat()) else path


def _outputs(folder: Path, files: Sequence[Path], inputs: Sequence[Path]) -> list[Path]:
    if folder.is_file() or (folder.suffix.lower() in writers.SUFFIXES and not folder.is_dir()):
        raise options.UsageError(
            f"argument -o: with --memory or --scheduler it is a folder, but {folder} names a file"
        )
    taken, sources = {_identity(path) for path in inputs}, dict[Path, Path]()
    for file in files:
        path = folder / _output_name(file)
        if path in sources:
            raise options.UsageError(f"{sources[path]} and {file} would both be written to {path}")
        if _identity(path) in taken:
            raise options.UsageError(f"{path} is an input, and writing it would destroy data")
        sources[path] = file
    return list(sources)


def _device(arguments: argparse.Namespace) -> str:
    """The workers' device. A GPU is never the default, as tiles leave no memory for its runtime."""
    try:
        name = device_name(arguments.device) or "cpu"
    except ValueError as error:
        raise options.UsageError(f"argument --device: {error}") from None
    if arguments.scheduler is not None:
        return name
    return options.use_device(argparse.Namespace(device=name, threads=arguments.threads))


def _remedy(inputs: Sequence[Path]) -> str:
    """What may help if the workers run out of memory."""
    whole = [path for path in inputs if path.is_file() and not is_las(path)]
    if not whole:
        return "give them more"
    largest = max(whole, key=lambda path: path.stat().st_size)
    return f"give them more, or convert {largest} to LAS or LAZ, which are read in parts"


def _load(folder: Path, array: int, chunk: int) -> Piece:
    return (load_part(folder, array, chunk),)


class Job:
    """One run of a command. Making it checks the outputs, and then connects until `stack` ends."""

    def __init__(self, stack: ExitStack, arguments: argparse.Namespace, point_bytes: int) -> None:
        self.arguments, self.stages = arguments, Stages()
        self._files = files_in([arguments.file, *arguments.more])
        self.references = files_in(arguments.to) if "to" in arguments else []
        self._inputs = [*self._files, *self.references]
        self.device = _device(arguments)
        self._outputs: list[Path] = []
        self._parts: Path | None = None
        if (folder := arguments.output) is not None:
            self._outputs = _outputs(Path(folder), self._files, self._inputs)
            if not folder.is_dir():
                folder.mkdir()
                stack.callback(_remove_if_empty, folder)
            for path in self._outputs:
                check_outputs(path, None, ())
            parts = tempfile.TemporaryDirectory(
                prefix=".voxnear-", dir=folder.absolute(), ignore_cleanup_errors=True
            )
            self._parts = Path(stack.enter_context(parts))
            os.chmod(self._parts, folder.stat().st_mode & 0o7777)  # workers may be other users
        check_outputs(None, arguments.plot, self._inputs)  # which may lie in the new folder
        with self.stages("start"):
            connection = workers.connect(arguments, point_bytes, _remedy(self._inputs))
            self._client, self.tile_size = stack.enter_context(connection)
        self.tiles: dict[str, Any] = {"tile_size": self.tile_size, "device": self.device}
        self.survey = self.open(self._files)

    def open(self, files: Sequence[Path]) -> Survey:
        """Some inputs as one cloud."""
        bare = {path.suffix.lower(): path for path in self._inputs}.values()

        def reading(path: Path) -> dict[str, Any]:
            request = request_for(path, self.arguments, [path, *bare])
            names = ("columns", "delimiter", "encoding", "width")
            return {name: getattr(request, name) for name in names}

        with self.stages("open"):
            survey = Survey(files, reading, self.tile_size)
        if not vars(self.arguments).get("ignore_crs"):
            warn_of_degrees(*survey.crs())
        return survey

    def compute(self, name: str, arrays: Sequence[Any]) -> list[Any]:
        """Does the work behind arrays in the survey's chunks. Gives them back, cheap to read."""
        start, folder = time.perf_counter(), self._parts
        if folder is None:
            held = self._client.persist(list(arrays))
        else:
            graph = Graph()
            saved = [
                graph.add(save_part, folder, at, chunk, block)
                for at, array in enumerate(arrays)
                for chunk, block in enumerate(graph.blocks(array))
            ]
            held = [self._client.compute(graph.delayed(saved))]
        if sys.stderr.isatty():
            with redirect_stdout(sys.stderr):
                distributed.progress(held, notebook=False)
        for future in distributed.as_completed(distributed.futures_of(held)):
            if future.status != "finished":
                future.result()
        self.stages.seconds[name] = time.perf_counter() - start
        return held if folder is None else [_saved(folder, *each) for each in enumerate(arrays)]

    def plot(self, draw: Callable[..., bytes], *arrays: Any) -> None:
        """`draw` gets an even sample of each array's rows, a name for those, and the suffix."""
        if not self.arguments.plot:
            return
        step = -(-len(arrays[0]) // _MOST_DRAWN) or 1
        name = self._files[0].name if len(self._files) == 1 else f"{len(self._files):,} files"
        name += f", one point in {step:,}" * (step > 1)
        with self.stages("plot"):
            samples = compute(*(array[::step] for array in arrays))
            write_bytes(self.arguments.plot, draw(*samples, name, self.arguments.plot.suffix))

    def write(self, changes: Changes) -> None:
        """Writes each input with the changes, whose numbers count the arrays of `compute`."""
        if self._parts is None:
            return
        chunks, sources = defaultdict(list), self.survey.sources
        for chunk, (file, begin, end) in enumerate(self.survey.chunks):
            chunks[file].append((chunk, begin, end))
        futures = {
            self._client.submit(
                write_file,
                source,
                path.absolute(),
                Parts(self._parts, chunks[at] or [(0, 0, 0)]),  # an empty file needs the types
                changes,
                pure=False,
            ): at
            for at, (source, path) in enumerate(zip(sources, self._outputs, strict=True))
        }
        with self.stages("write", sum(each.rows for each in sources), " points") as advance:
            for future in distributed.as_completed(futures):
                for note in future.result():
                    noting(self._outputs[futures[future]])(note)
                advance(sources[futures[future]].rows)

    def report(self, settings: Sequence[str], summary: Report) -> Report:
        """The command's summary, with these of its arguments and what all commands say."""
        count = len(self._client.nthreads())
        facts = {
            "files": list(map(str, self._files)),
            "device": self.device,
            "workers": count,
            "tile_size": self.tile_size,
            **{name: getattr(self.arguments, name) for name in settings},
            **summary.facts,
            "outputs": list(map(str, self._outputs)),
            "seconds": self.stages.seconds,
        }
        lines = [*summary.lines, f"on {_some(count, 'worker')}, {self.device}: {self.stages}"]
        if self._outputs:
            lines.append(f"wrote {_some(len(self._outputs), 'file')} in {self.arguments.output}")
        return Report(facts, lines + [f"wrote {self.arguments.plot}"] * bool(self.arguments.plot))


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _saved(folder: Path, number: int, array: Any) -> Any:
    graph = Graph()
    blocks = [graph.add(_load, folder, number, chunk) for chunk in range(array.numblocks[0])]
    return graph.arrays(blocks, array.chunks[0], [no_rows(array)])[0]
