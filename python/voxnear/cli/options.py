"""Arguments that commands share, and the types of their values."""

import argparse
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import voxnear
from voxnear._arrays.device import to_device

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


count = _value_type(int, lambda n: 0 <= n <= _LARGEST_INTEGER, "a whole number, 0 or more")
positive_count = _value_type(int, lambda n: 1 <= n <= _LARGEST_INTEGER, "a whole number, 1 or more")
length = _value_type(float, lambda x: x >= 0, "a number, 0 or more")
position = _value_type(_three, bool, "a number, or three as X,Y,Z")
size = _value_type(_three, lambda xs: min(xs) > 0, "a positive number, or three as X,Y,Z")


def add_files(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help=what)


def _file_path(text: str) -> Path:
    if text.endswith("/"):  # which Path would drop
        raise argparse.ArgumentTypeError(f"{text} names a folder, not a file")
    return Path(text)


def add_outputs(parser: argparse.ArgumentParser, suffix: str, picture: str) -> None:
    parser.add_argument(
        "-o", "--output", type=_file_path, metavar="OUT" + suffix, help="the file to write, if any"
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
