"""Times voxnear.dask on a generated survey.

library:  kNN and normals on Dask's local scheduler, beside the calls in memory.
workers:  normals on clusters of one-thread workers on this machine.
commands: denoise and normals from LAS files to LAS files, with each process's peak memory.
"""

import argparse
import json
import math
import os
import shutil
import sys
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.array as da
import distributed
import numpy as np
import psutil

import voxnear
import voxnear.dask as vd

K = 16
DENSITY = 20  # points on a square metre
CHUNK = 1_000_000


def square(number: int, count: int, total: int) -> np.ndarray:
    """One of `total` squares of hills with trees and a few birds, in UTM, scanned in lines."""
    random, side = np.random.default_rng(number), math.sqrt(count / DENSITY)
    row, column = divmod(number, math.ceil(math.sqrt(total)))
    x, y = (column + random.random(count)) * side, (row + np.arange(count) / count) * side
    tree = np.maximum(np.sin(x / 5) * np.sin(y / 7) - 0.7, 0) * 50
    z = 20 * np.sin(x / 90) * np.cos(y / 130) + tree * random.random(count) ** 0.3
    z += random.normal(0, 0.02, count) + 60 * (random.random(count) < 1e-4)
    return np.round(np.stack([x + 5e5, y + 5e6, z + 300], axis=1), 3)


def survey(points: int) -> da.Array:
    total = points // CHUNK
    parts = (dask.delayed(square)(number, CHUNK, total) for number in range(total))
    return da.concatenate([da.from_delayed(part, (CHUNK, 3), float) for part in parts])


def timed(call: Callable[[], Any], repeats: int) -> tuple[float, float, Any]:
    """The median seconds, those of this process on all cores, and the last result."""
    times, result = [], None
    for _ in range(repeats):
        result = None
        start = np.array([time.perf_counter(), time.process_time()])
        result = call()
        times.append([time.perf_counter(), time.process_time()] - start)
    return *np.median(times, axis=0).tolist(), result


def print_row(*cells: object) -> None:
    print(
        "|", " | ".join(f"{c:.1f}" if type(c) is float else str(c) for c in cells), "|", flush=True
    )


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def digest(arrays: Any) -> list[int]:
    return [zlib.crc32(array) for array in arrays]


def library(options: argparse.Namespace) -> None:
    calls = {
        "kNN": (
            lambda points: voxnear.NeighborIndex(points).knn(None, K, index_dtype="int64"),
            lambda points: dask.compute(*vd.knn(points, None, K)),
        ),
        "normals": (
            lambda points: voxnear.normals(points, K),
            lambda points: dask.compute(*vd.normals(points, K)),
        ),
    }
    print_header(
        "Call", "Rows", "In memory, s", "core-s", "Dask, s", "core-s", "Speed", "by core-s"
    )
    points = survey(options.points).compute()
    for order in sorted(options.rows):
        if order == "shuffled":
            points = points[np.random.default_rng(0).permutation(len(points))]
        for name, both in calls.items():
            seconds, digests = [], []
            for call in both:
                *medians, result = timed(partial(call, points), options.repeats)
                seconds += medians
                digests.append(digest(result))
                del result
                voxnear.release_memory("cpu")
            assert digests[0] == digests[1]
            speeds = (f"{seconds[at] / seconds[at + 2]:.2f} x" for at in (0, 1))
            print_row(name, order, *seconds, *speeds)


def checksums(points: da.Array) -> Any:
    """Of each chunk of normals, which stays on its worker."""
    normals = vd.normals(points, K).normals
    return normals.map_blocks(
        lambda block: np.array(digest([block])), drop_axis=1, chunks=(1,), meta=np.empty(0, int)
    ).compute()


def workers(options: argparse.Namespace) -> None:
    print_header("Workers", "Seconds", "Gain", "Tasks", "Bytes moved for each point")
    runs = []
    for count in options.workers:
        with (
            distributed.LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            ) as cluster,
            distributed.Client(cluster) as client,
        ):
            client.run(voxnear.set_num_threads, 1)
            checksums(survey(count * CHUNK)[::20])  # each worker imports what it needs
            points = survey(options.points).persist()
            distributed.wait(points)

            def counters(client: Any = client) -> np.ndarray:
                def own(dask_worker: Any) -> tuple[int, int]:
                    return (
                        dask_worker.state.executed_count,
                        dask_worker.transfer_outgoing_bytes_total,
                    )

                return np.sum(list(client.run(own).values()), axis=0)

            before = counters()
            runs.append(timed(partial(checksums, points), options.repeats))
            tasks, moved = (counters() - before) / options.repeats
        assert np.array_equal(runs[0][2], runs[-1][2])
        gain, each = runs[0][0] / runs[-1][0], moved / options.points
        print_row(count, runs[-1][0], f"{gain:.1f} x", round(tasks), round(each))


def write_square(folder: Path, number: int, total: int) -> None:
    cloud = voxnear.Cloud(square(number, 2 * CHUNK, total))
    voxnear.write_cloud(folder / f"{number:04}.las", cloud)


def dask_teardown(scheduler: Any) -> None:
    """Saves the counters of a command's scheduler, which has this file as its preload."""
    counters = Counter(tasks=scheduler.n_tasks)
    for key, value in scheduler.cumulative_worker_metrics.items():
        if key[0] == "get-data" and key[-2:] in (("memory-read", "bytes"), ("disk-read", "bytes")):
            counters["moved"] += value
        elif key[-2:] == ("disk-write", "bytes"):
            counters["spilled"] += value
    Path(os.environ["TILES_COUNTERS"]).write_text(json.dumps(counters))


class Run(NamedTuple):
    """What a command took. Times are pairs of seconds and the core-seconds of all its processes."""

    report: dict[str, Any]
    total: list[float]
    stages: dict[str, tuple[float, float]]
    peaks: list[int]  # resident bytes of the command, and then of its children
    counters: Counter[str]


def watch(command: list[str], folder: Path) -> Run:
    output, counters = folder / "out", folder / "counters.json"
    preload = {
        "DASK_DISTRIBUTED__SCHEDULER__PRELOAD": repr([__file__]),
        "TILES_COUNTERS": str(counters),
    }
    start, samples, peaks, spent = time.perf_counter(), [], {}, {}
    line = [sys.executable, "-m", "voxnear", *command, "-o", str(output), "--json"]
    with (
        tempfile.TemporaryFile() as log,
        psutil.Popen(line, stdout=log, env=os.environ | preload) as process,
    ):
        while process.poll() is None:
            for each in (process, *process.children(recursive=True)):
                try:
                    status = Path(f"/proc/{each.pid}/status").read_text()
                    peaks[each.pid] = 1024 * int(status.split("VmHWM:")[1].split()[0])
                    spent[each.pid] = sum(each.cpu_times()[:2])
                except (OSError, IndexError, psutil.Error):
                    continue  # it has just ended
            samples.append([time.perf_counter() - start, sum(spent.values()), output.exists()])
            time.sleep(0.2)
        log.seek(0)
        report = json.load(log)
    shutil.rmtree(output)
    # The stages follow each other from the moment at which the output folder is made.
    clock, cores, has_begun = np.transpose(samples)
    ends = np.cumsum([clock[has_begun.argmax()], *report["seconds"].values()])
    shares = zip(report["seconds"].values(), np.diff(np.interp(ends, clock, cores)), strict=True)
    stages = dict(zip(report["seconds"], shares, strict=True))
    counted = Counter(json.loads(counters.read_text()))
    return Run(report, samples[-1][:2], stages, list(peaks.values()), counted)


def commands(options: argparse.Namespace) -> None:
    peaks = "Peak of each worker, MB", "Of the command, MB"
    work = "Tasks", "Bytes moved for each point", "Spilled"
    print_header("Command", "Points", "Seconds", "core-s", *peaks, *work, "Stages, s and core-s")
    with tempfile.TemporaryDirectory() as name:
        total = options.points // (2 * CHUNK)
        points = total * 2 * CHUNK
        dask.compute(*(dask.delayed(write_square)(Path(name), at, total) for at in range(total)))
        for job in ("denoise", "normals"):
            run = watch([job, name, "--memory", options.memory, "--threads", "2"], Path(name))
            assert run.report["points"] == points
            of_workers = sorted(run.peaks[1:], reverse=True)[: run.report["workers"]]
            print_row(
                f"`{job}`",
                f"{points:,}",
                *run.total,
                ", ".join(f"{peak / 1e6:.0f}" for peak in of_workers),
                round(run.peaks[0] / 1e6),
                run.counters["tasks"],
                *(round(run.counters[kind] / points) for kind in ("moved", "spilled")),
                ", ".join(
                    f"{stage} {s:.1f} {cores:.1f}" for stage, (s, cores) in run.stages.items()
                ),
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = {part.__name__: part for part in (library, workers, commands)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--points", type=int, default=20_000_000, help="in whole millions")
    parser.add_argument("--repeats", type=int, default=3)
    orders = ["scanned", "shuffled"]
    parser.add_argument("--rows", choices=orders, nargs="+", default=orders, help="for library")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--memory", default="4GB")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
