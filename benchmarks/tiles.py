"""Times voxnear.dask on a generated survey.

library:  kNN and normals on Dask's local scheduler, beside the calls in memory.
workers:  normals on clusters of one-thread workers on this machine.
commands: denoise and normals from LAS files to LAS files, with each process's peak memory.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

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


def timed(call: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The median seconds, and the last result."""
    times, result = [], None
    for _ in range(repeats):
        result, start = None, time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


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
    print("| Call | Rows | In memory, s | Dask, s | Speed |\n|---|---|---|---|---|")
    points = survey(options.points).compute()
    for order in ("as scanned", "shuffled"):
        for name, both in calls.items():
            seconds, digests = [], []
            for call in both:
                median, result = timed(partial(call, points), options.repeats)
                seconds.append(median)
                digests.append(digest(result))
                del result
                voxnear.release_memory("cpu")
            assert digests[0] == digests[1]
            cells = (f"{each:.1f}" for each in seconds)
            print(
                "|",
                name,
                "|",
                order,
                "|",
                " | ".join(cells),
                f"| {seconds[0] / seconds[1]:.2f} x |",
                flush=True,
            )
        points = points[np.random.default_rng(0).permutation(len(points))]


def checksums(points: da.Array) -> Any:
    """Of each chunk of normals, which stays on its worker."""
    normals = vd.normals(points, K).normals
    return normals.map_blocks(
        lambda block: np.array(digest([block])), drop_axis=1, chunks=(1,), meta=np.empty(0, int)
    ).compute()


def workers(options: argparse.Namespace) -> None:
    print(
        "| Workers | Seconds | Gain | Tasks | Bytes moved for each point |\n|---|---|---|---|---|"
    )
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
        assert np.array_equal(runs[0][1], runs[-1][1])
        gain, each = runs[0][0] / runs[-1][0], moved / options.points
        print(
            f"| {count} | {runs[-1][0]:.1f} | {gain:.1f} x | {tasks:.0f} | {each:.0f} |", flush=True
        )


def write_square(folder: Path, number: int, total: int) -> None:
    cloud = voxnear.Cloud(square(number, 2 * CHUNK, total))
    voxnear.write_cloud(folder / f"{number:04}.las", cloud)


def watch(command: list[str]) -> tuple[float, list[int], Any]:
    """A command's seconds, the peak resident bytes of it and then of its workers, and its JSON."""
    start, peaks = time.perf_counter(), {}
    with psutil.Popen(
        [sys.executable, "-m", "voxnear", *command], stdout=subprocess.PIPE
    ) as process:
        while process.poll() is None:
            for each in (process, *process.children(recursive=True)):
                try:
                    status = Path(f"/proc/{each.pid}/status").read_text()
                    peaks[each.pid] = 1024 * int(status.split("VmHWM:")[1].split()[0])
                except (OSError, IndexError):
                    continue  # it has just ended
            time.sleep(0.25)
        return time.perf_counter() - start, list(peaks.values()), json.load(process.stdout)


def commands(options: argparse.Namespace) -> None:
    print("| Command | Points | Seconds | Peak of a worker, MB | Of the command, MB | Stages |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        total = options.points // (2 * CHUNK)
        dask.compute(*(dask.delayed(write_square)(Path(name), at, total) for at in range(total)))
        for job in ("denoise", "normals"):
            flags = ["--memory", options.memory, "--threads", "2", "--device", "cpu", "--json"]
            seconds, peaks, report = watch([job, name, "-o", f"{name}/out", *flags])
            assert report["points"] == total * 2 * CHUNK
            stages = ", ".join(f"{stage} {took:.1f}" for stage, took in report["seconds"].items())
            cells = f"{seconds:.1f} | {max(peaks[1:]) / 1e6:.0f} | {peaks[0] / 1e6:.0f} | {stages}"
            print(f"| `{job}` | {report['points']:,} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = {part.__name__: part for part in (library, workers, commands)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--points", type=int, default=20_000_000, help="in whole millions")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--memory", default="4GB")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
