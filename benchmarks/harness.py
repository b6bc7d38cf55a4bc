"""Timing for the benchmarks whose peers are Python packages.

Each module in a folder below this one defines `cases(device)`, which yields `Entry`s.
`run.py` finds them. Names and method are those of the C++ programs (support/harness.h).
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import voxnear


@dataclass(frozen=True)
class Case:
    """`run` makes the whole public call; `check` raises if its result is wrong."""

    run: Callable[[], Any]
    check: Callable[[Any], None]


@dataclass(frozen=True)
class Entry:
    """`prepare` makes the input. It raises `ImportError` if the peer is not installed."""

    workload: str
    implementation: str
    prepare: Callable[[], Case]


def median_ms(case: Case, device: str, repeats: int) -> float:
    """The median time of the call and a wait for the device's default stream, after warming up."""
    stream = voxnear.Stream.default(device)
    warm_ups = 1 if device == "cpu" else 3
    times = []
    for _ in range(warm_ups + repeats):
        result = None
        stream.synchronize()
        start = time.perf_counter()
        result = case.run()
        stream.synchronize()
        times.append(time.perf_counter() - start)
    case.check(result)
    return 1000 * statistics.median(times[warm_ups:])
