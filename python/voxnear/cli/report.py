"""What a command prints: a report on standard output, and progress on a terminal."""

import json
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TextIO

from voxnear._extras import need

_QUIET_SECONDS = 0.5  # shorter work shows no bar
_TICK_SECONDS = 0.2


class Report(NamedTuple):
    """A command's result for programs and for people."""

    facts: dict[str, Any]
    lines: list[str]


def printable(text: str) -> str:
    """Text from users or files, with whatever would act on a terminal written as an escape."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    """Aligned lines: counts to the right, text to the left."""
    cells = [[f"{c:,}" if isinstance(c, int) else printable(str(c)) for c in row] for row in rows]
    columns = []
    for index, title in enumerate(header):
        column = [title, *(row[index] for row in cells)]
        align = str.rjust if any(isinstance(row[index], int) for row in rows) else str.ljust
        width = max(map(len, column))
        columns.append([align(cell, width) for cell in column])
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]


def triple(values: Sequence[float]) -> str:
    return "(" + ", ".join(f"{value:.10g}" for value in values) + ")"


def _without_infinities(value: Any) -> Any:
    """JSON has no infinity or NaN, so those become null."""
    if isinstance(value, dict):
        return {key: _without_infinities(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_without_infinities(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_report(report: Report, as_json: bool, file: TextIO) -> None:
    if as_json:
        text = json.dumps(_without_infinities(report.facts), indent=2)
    else:
        text = "\n".join(map(printable, report.lines))
    encoding = file.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)


@contextmanager
def _progress(name: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    try:
        tqdm = need("tqdm", "a progress bar").tqdm if sys.stderr.isatty() else None
    except ImportError:
        tqdm = None
    if tqdm is None:
        yield lambda _: None
        return
    layout = None if total else "{desc}: {elapsed}"
    finished = threading.Event()
    with tqdm(
        desc=name,
        total=total,
        unit=unit,
        unit_scale=True,
        bar_format=layout,
        delay=_QUIET_SECONDS,
        miniters=0,
        smoothing=0,
        leave=False,
    ) as bar:

        def tick() -> None:  # keeps the clock going through one long call
            while not finished.wait(_TICK_SECONDS):
                bar.update(0)

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield bar.update
        finally:
            finished.set()
            ticker.join()


class Stages:
    """Times a command's stages, and shows the progress of long ones."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(
        self, name: str, total: int | None = None, unit: str = ""
    ) -> Iterator[Callable[[int], object]]:
        """A stage, with a function that counts work towards its `total`."""
        with _progress(name, total, unit) as advance:
            start = time.perf_counter()
            yield advance
            self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start

    def __str__(self) -> str:
        return ", ".join(
            f"{name} {1000 * seconds:.1f} ms" if seconds < 1 else f"{name} {seconds:.2f} s"
            for name, seconds in self.seconds.items()
        )
