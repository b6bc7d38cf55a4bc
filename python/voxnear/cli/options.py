"""Arguments that commands share, and the types of their values."""

import argparse
import math
import re
from collections.abc import Callable
from pathlib import Path, PosixPath
from typing import Any, NoReturn

import voxnear
from voxnear._arrays.device import to_device
from voxnear._files.readers.request import Request

FORMATS = "LAS, LAZ, E57, PTX, PLY, PCD, KITTI .bin, .npy, XYZ, CSV, OBJ, STL or OFF"
_LARGEST_INTEGER = (1 << 31) - 1


class UsageError(Exception):
    """The arguments are wrong."""


class Parser(argparse.ArgumentParser):
    """A parser whose errors are one line, and whose examples keep their layout."""

    def __init__(self, **options: Any) -> None:
        super().__init__(
            formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options
        )
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so -1,2,3 and -1e3 are values

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _value_type(parse: Callable[[str], Any], fits: Callable[[Any], bool], what: str) -> Any:
    def convert(text: str) -> Any:
        try:
            if fits(value := parse(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be {what}, but is {text!r}")

    return convert


def _three(text: str) -> list[float]:
    values = [float(part) for part in text.split(",")]
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise ValueError(text)
    return values * (3 // len(values))


length = _value_type(float, lambda x: x >= 0, "a number, 0 or more")
finite_length = _value_type(float, lambda x: 0 <= x < math.inf, "a finite number, 0 or more")
position = _value_type(_three, bool, "a number, or three as X,Y,Z")
size = _value_type(_three, lambda xs: min(xs) > 0, "a positive number, or three as X,Y,Z")


def at_least(least: int) -> Any:
    return _value_type(
        int, lambda n: least <= n <= _LARGEST_INTEGER, f"a whole number, {least} or more"
    )


count, positive_count = at_least(0), at_least(1)


def add_files(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help=what)


def add_voxels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--voxel-size",
        type=size,
        required=True,
        metavar="SIZE",
        help="in the files' units: one number, or X,Y,Z",
    )
    parser.add_argument(
        "--origin",
        type=position,
        default="0",
        metavar="X,Y,Z",
        help="the centre of voxel (0, 0, 0) (default: 0)",
    )


def _columns(text: str) -> list[str] | list[int]:
    parts = [part.strip() for part in text.split(",")]
    if all(part.isdecimal() for part in parts):
        return [int(part) for part in parts]
    return [part.strip("'") for part in parts]


def _is_reader_option(name: str) -> Callable[[Any], bool]:
    return lambda value: Request(**{name: value}) is not None  # or it raises a ValueError


def add_reading(parser: argparse.ArgumentParser) -> None:
    """What a file may leave open, as `read_points` takes it."""
    add = parser.add_argument_group("reading").add_argument
    add(
        "--columns",
        type=_value_type(_columns, _is_reader_option("columns"), "three names or positions"),
        metavar="X,Y,Z",
        help="the columns of x, y and z, by name or by position from 0",
    )
    add(
        "--delimiter",
        type=_value_type(
            lambda text: {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text),
            _is_reader_option("delimiter"),
            "one character, tab or space",
        ),
        metavar="C",
        help="what separates a table's cells: one character, tab or space",
    )
    add(
        "--encoding",
        type=_value_type(str, _is_reader_option("encoding"), "an encoding such as cp1252"),
        metavar="NAME",
        help="that of a text file, such as cp1252",
    )
    add(
        "--width",
        type=_value_type(int, _is_reader_option("width"), "a whole number, 3 or more"),
        metavar="N",
        help="the float32 values in a row of a .bin",
    )


def as_flags(message: str) -> str:
    """A reader's message, with its arguments spelled as the command line takes them."""
    message = re.sub(r"columns=\((\d+), (\d+), (\d+)\)", r"--columns \1,\2,\3", message)
    message = re.sub(r"columns=\(('.*?'), ('.*?'), ('.*?')\)", r'--columns "\1,\2,\3"', message)
    message = re.sub(r"\bwidth=(?=\d)", "--width ", message)
    return re.sub(r"\b(columns|delimiter|encoding|width)=(?![^ ,])", r"--\1", message)


def _file_path(text: str) -> Path:
    if text.endswith("/"):  # which Path would drop
        raise argparse.ArgumentTypeError(f"{text} names a folder, not a file")
    return Path(text)


class Folder(PosixPath):
    """A path that was given with a closing slash."""


def file_or_folder(text: str) -> Path:
    return Folder(text) if text.endswith("/") else Path(text)


def add_outputs(
    parser: argparse.ArgumentParser, suffix: str, picture: str, output: Any = _file_path
) -> None:
    parser.add_argument(
        "-o", "--output", type=output, metavar="OUT" + suffix, help="the file to write, if any"
    )
    parser.add_argument(
        "--plot", type=_file_path, metavar="OUT.png", help=f"draw {picture}, as PNG, PDF or SVG"
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", help="cpu, cuda:0, sycl:0, ... (default: the first GPU, else the CPU)"
    )
    parser.add_argument(
        "--threads", type=positive_count, metavar="N", help="the most CPU threads (default: all)"
    )


def best_device() -> str:
    """The first GPU, else the CPU. SYCL's CPU device is for testing, and slower than the CPU."""
    for name in ("cuda:0", "sycl:0"):  # SYCL lists its GPUs first
        try:
            if not voxnear.describe(name).endswith("(not a GPU)"):
                return name
        except voxnear.DeviceError:
            continue
    return "cpu"


def use_device(arguments: argparse.Namespace) -> str:
    """The name of the device to run on, which is usable."""
    if arguments.threads is not None:
        voxnear.set_num_threads(arguments.threads)
    if arguments.device is None:
        return best_device()
    try:
        name = to_device(arguments.device).name
    except ValueError as error:
        raise UsageError(f"argument --device: {error}") from None
    voxnear.Stream.default(name)
    return name
