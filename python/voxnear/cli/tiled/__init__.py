"""`--memory` and `--scheduler`, with which the survey commands run on Dask.

This file alone is imported without them, and needs no Dask.
"""

import argparse
import importlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from voxnear._extras import need
from voxnear._files.las.reader import LasFile
from voxnear._files.paths import naming
from voxnear.cli.files import is_las
from voxnear.cli.options import Folder, UsageError
from voxnear.cli.report import Report

_Run = Callable[[argparse.Namespace], Report]

_LEAST_BYTES_FOR_POINT = 48  # its coordinates, and the least that a command adds
_MOST_POINTS = (1 << 31) - 1


def attach(parser: argparse.ArgumentParser, name: str, in_memory: _Run) -> None:
    """Gives the command `name` the flags, and a `run` that heeds them."""
    add = parser.add_argument_group(
        "larger than memory",
        "With either flag, the inputs are one survey, and -o is a folder that gets a file\n"
        "for each. IN may then be a folder of LAS and LAZ files too. The workers use\n"
        "their CPUs, unless --device names another.",
    ).add_argument
    add("more", nargs="*", default=[], type=Path, metavar="IN", help="more files of the survey")
    add("--memory", metavar="SIZE", help="work in tiles, with workers that share this: 8GB")
    add("--scheduler", metavar="ADDRESS", help="work on the Dask cluster at tcp://HOST:PORT")
    parser.set_defaults(run=partial(_run, name, in_memory))


def _check_size(path: Path) -> None:
    """Refuses a file that cannot fit, as the system would kill the process rather than tell it."""
    if not is_las(path):
        return
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with naming(path):
        las = LasFile(path)
        if len(las) > min(memory // _LEAST_BYTES_FOR_POINT, _MOST_POINTS):
            las.read((), 0, 1)  # the count may be corrupt
            raise MemoryError(f"{len(las):,} points are too many")


def _run(name: str, in_memory: _Run, arguments: argparse.Namespace) -> Report:
    if arguments.memory is not None or arguments.scheduler is not None:
        need("distributed", "working in tiles", extra="dask")
        report: Report = importlib.import_module(f"{__name__}.commands").run(name, arguments)
        return report
    if arguments.more or arguments.file.is_dir():
        raise UsageError("several files are one survey only with --memory SIZE or --scheduler")
    if isinstance(arguments.output, Folder):
        raise UsageError(f"argument -o: {arguments.output}/ names a folder, not a file")
    try:
        _check_size(arguments.file)
        return in_memory(arguments)
    except MemoryError as error:
        files = " with ".join(map(str, filter(None, [arguments.file, vars(arguments).get("to")])))
        cause = f" ({error})" if str(error) else ""
        raise MemoryError(
            f"{files} does not fit in memory{cause}; give --memory SIZE, such as --memory 4GB,"
            " to work in tiles"
        ) from error
