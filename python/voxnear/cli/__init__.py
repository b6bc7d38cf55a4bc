"""The `voxnear` command."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

import voxnear
from voxnear.cli import devices, info, neighbors, tiled, voxelize
from voxnear.cli.files import is_standard_output
from voxnear.cli.options import Parser, UsageError, as_flags
from voxnear.cli.report import Report, printable, write_report
from voxnear.cli.survey import cluster, denoise, distance, downsample, normals

__all__ = ["main"]

_EXAMPLES = """\
examples:
  voxnear denoise scan.laz -o clean.laz --plot removed.png
  voxnear distance 2025.laz --to 2019.laz -o change.laz
  voxnear voxelize a.ply b.las --voxel-size 0.1 --dilate 1 -o grids.nvdb
  voxnear neighbors a.ply b.las -k 16 -o neighbors.npz
  voxnear info grids.nvdb

`voxnear COMMAND --help` lists a command's options."""


def _parser() -> Parser:
    parser = Parser(
        prog="voxnear",
        description="Cleans and compares point clouds, makes voxel grids, and finds neighbours.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"voxnear {voxnear.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (
        downsample,
        denoise,
        normals,
        cluster,
        distance,
        voxelize,
        neighbors,
        info,
        devices,
    ):
        command = commands.add_parser(
            module.__name__.rpartition(".")[2],
            help=module.__doc__,
            description=module.__doc__,
            epilog=module.EXAMPLES,
        )
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print the report as JSON")
        command.set_defaults(run=module.run)
        if module in (downsample, denoise, normals, cluster, distance):
            tiled.attach(command, module.__name__.rpartition(".")[2], module.run)
    return parser


def _fail(message: str, status: int) -> int:
    print(f"voxnear: {printable(message)}", file=sys.stderr)
    return status


def _run(arguments: argparse.Namespace) -> Report:
    """Runs a command. What was skipped or lost goes to standard error, and into the report."""
    with warnings.catch_warnings():
        notes: list[str] = []

        def show(message: Warning | str, *_: object, **__: object) -> None:
            notes.append(str(message))
            print(f"voxnear: warning: {printable(notes[-1])}", file=sys.stderr)

        warnings.simplefilter("always", voxnear.FileWarning)
        warnings.showwarning = show
        facts, lines = arguments.run(arguments)
    return Report({**facts, "warnings": notes}, lines)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command in `argv`, by default the process's own, and returns its exit status."""
    try:
        arguments = _parser().parse_args(argv)
        to_stdout = is_standard_output(getattr(arguments, "output", None))
        write_report(_run(arguments), arguments.json, sys.stderr if to_stdout else sys.stdout)
    except UsageError as error:
        return _fail(str(error), 2)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python must not flush to it again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = "" if error.filename is None else f"{error.filename}: "
        return _fail(place + (error.strerror or str(error)), 1)
    except voxnear.FormatError as error:
        return _fail(as_flags(str(error)), 1)
    except (ValueError, TypeError, MemoryError, ImportError, voxnear.DeviceError) as error:
        return _fail(str(error) or "out of memory", 1)
    return 0
