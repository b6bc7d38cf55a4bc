"""A real scheduler with two worker processes on loopback, and the commands that use one."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import voxnear
from voxnear import Cloud, read_cloud, write_cloud
from voxnear.cli import main

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
laspy = pytest.importorskip("laspy")
vd = pytest.importorskip("voxnear.dask")

RANDOM = np.random.default_rng(0)
LOCAL = RANDOM.random((4000, 3)) * [30, 20, 0.3]
LOCAL[::200, 2] += 9
POINTS = np.round(LOCAL + np.array([5e5, 5e6, 100]), 3)
FIELDS = {
    "intensity": RANDOM.integers(0, 60_000, 4000, "u2"),
    "classification": RANDOM.choice(np.uint8([2, 5, 200]), 4000),
    "return_number": RANDOM.integers(1, 4, 4000, "u1"),
    "height": RANDOM.random(4000, "f4"),
}
# They overlap, and one is empty.
FILES = {"a.las": slice(0, 2300), "b.laz": slice(2300, 4000), "c.las": slice(0, 0)}


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )


@pytest.fixture(scope="module")
def address():
    with local_cluster(2) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(autouse=True)
def survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("voxnear.cli.tiled.workers.DEFAULT_ROWS", 1000)
    write_cloud("all.las", Cloud(POINTS, FIELDS, "EPSG:25832"))
    whole = read_cloud("all.las")
    Path("in").mkdir()
    for name, rows in FILES.items():
        write_cloud(f"in/{name}", whole.select(rows))
    write_cloud("old.laz", Cloud(POINTS[::3] + 0.25, crs="EPSG:25832"))


def report_of(line, capsys):
    assert main([*line.split(), "--json", "--device", "cpu"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


def assert_same_report(found, wanted):
    for name in wanted.keys() - {"file", "output", "seconds", "warnings", "added"}:
        is_a_sum = name in ("mean", "rms")
        assert found[name] == (pytest.approx(wanted[name], 1e-12) if is_a_sum else wanted[name])


COMMANDS = [
    "downsample --voxel-size 1",
    "downsample --voxel-size 1 --origin 0.3 --keep lowest",
    "downsample --voxel-size 1 --keep mean",
    "denoise -k 8",
    "normals --features --radius 0.7 --toward 0,0,0",
    "cluster --radius 0.4 --min-points 4",
    "distance --to old.laz",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_many_files_give_the_records_of_one_in_memory(command, address, capsys):
    wanted = report_of(f"{command} all.las -o whole.las", capsys)
    found = report_of(f"{command} in -o out/ --scheduler {address} --plot out/map.svg", capsys)
    assert_same_report(found, wanted)
    assert (found["workers"], found["tile_size"]) == (2, 1000)
    assert sorted(os.listdir("out")) == [*FILES, "map.svg"]
    records = np.concatenate([laspy.read(path).points.array for path in found["outputs"]])
    assert records.dtype == laspy.read("whole.las").points.array.dtype
    assert records.tobytes() == laspy.read("whole.las").points.array.tobytes()
    assert read_cloud("out/b.laz").crs == read_cloud("all.las").crs
    assert "<svg" in Path("out/map.svg").read_text()


@pytest.mark.parametrize("command", [COMMANDS[2], "denoise", "normals", "distance --to all.ply"])
def test_other_formats_and_points_that_are_not_finite(command, address, capsys):
    points = LOCAL[:1500].astype("f4")
    points[5] = np.nan
    write_cloud("all.ply", Cloud(points, {name: v[:1500] for name, v in FIELDS.items()}))
    wanted = report_of(f"{command} all.ply -o whole.ply", capsys)
    assert_same_report(report_of(f"{command} all.ply -o out --scheduler {address}", capsys), wanted)
    assert Path("out/all.ply").read_bytes() == Path("whole.ply").read_bytes()


@pytest.mark.parametrize("command", ["denoise", "normals", "distance --to old.laz"])
def test_one_point_beside_an_empty_file(command, address, capsys):
    write_cloud("one.las", read_cloud("all.las").select(slice(1)))
    wanted = report_of(f"{command} one.las -o whole.las", capsys)
    found = report_of(f"{command} in/c.las one.las -o out --scheduler {address}", capsys)
    assert_same_report(found, wanted)
    assert [len(read_cloud(path)) for path in found["outputs"]] == [0, 1]


def test_a_report_alone(address, capsys):
    line = "cluster --radius 0.4 --min-points 4"
    found = report_of(f"{line} in/a.las in/b.laz --scheduler {address}", capsys)
    assert_same_report(found, report_of(f"{line} all.las", capsys))


def test_memory_starts_workers_and_a_terminal_shows_progress():
    reader, terminal = os.openpty()
    line = "denoise in -o out --memory 300MB"
    with subprocess.Popen(
        [sys.executable, "-m", "voxnear", *line.split()], stdout=subprocess.PIPE, stderr=terminal
    ) as process:
        os.close(terminal)
        shown = b""
        with (
            open(reader, "rb", buffering=0) as screen,
            suppress(OSError),
        ):
            while more := screen.read(4096):
                shown += more
        printed = process.stdout.read().decode()
    assert process.returncode == 0, shown
    assert b"% Completed" in shown
    assert b"distributed" not in shown
    removed = voxnear.outliers(read_cloud("all.las").points).sum()
    assert printed.startswith(f"removed {removed} of 4,000 points")
    assert "on 1 worker, cpu" in printed
    assert printed.endswith("wrote 3 files in out\n")


def fails(line, status, capsys):
    """The one line of a command that leaves nothing behind."""
    before = sorted(Path().rglob("*"))
    assert main(line.split()) == status
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert sorted(Path().rglob("*")) == before
    return error


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("in -o out --memory 100MB", 1, "--memory 100MB is too small for any tile; this job needs"),
        ("in -o out --memory lots", 2, "--memory: must be a size such as 8GB"),
        ("in -o out --memory 1GB --device quantum", 2, "argument --device: "),
        ("in -o out --memory 1GB --plot out/map.gif", 2, "out/map.gif must end in"),
        ("in -o out.las --memory 1GB", 2, "it is a folder, but out.las names a file"),
        ("in -o in --memory 1GB", 2, "in/a.las is an input"),
        ("in in/a.las -o out --memory 1GB", 2, "would both be written to out/a.las"),
        ("in/a.las in/b.laz -o out.las", 2, "only with --memory"),
        ("all.las -o out.las/", 2, "names a folder, not a file"),
    ],
)
def test_refusals(line, status, message, capsys):
    assert message in fails(f"denoise {line}", status, capsys)


def test_a_corrupt_tile(address, capsys):
    data = bytearray(Path("in/b.laz").read_bytes())
    Path("in/b.laz").write_bytes(data[: len(data) - 5000])
    assert "in/b.laz: " in fails(f"normals in -o out --scheduler {address}", 1, capsys)


def test_workers_too_small_for_a_tile(address, capsys):
    error = fails(f"normals in -k 5000 -o out --scheduler {address}", 1, capsys)
    assert "the memory of the worker tcp://127.0.0.1" in error


def test_a_cluster_with_another_voxnear_or_none(address, capsys):
    line = f"denoise in -o out --scheduler {address}"
    with distributed.Client(address) as client:
        first = [min(client.nthreads())]
        try:
            client.run(exec, "import voxnear; voxnear.__version__ = '0.0.1'", {}, workers=first)
            assert f"but the worker {first[0]} has 0.0.1" in fails(line, 1, capsys)
            client.run(exec, "import sys; sys.modules['voxnear'] = None", {}, workers=first)
            assert f"but the worker {first[0]} says: import of voxnear" in fails(line, 1, capsys)
        finally:
            client.restart_workers(first)


def test_a_large_file_that_is_read_whole_is_named(address, monkeypatch, capsys):
    def die(*_):
        raise distributed.KilledWorker("describe", None, 3)

    monkeypatch.setattr("voxnear.cli.tiled.job.Survey", die)
    write_cloud("all.ply", Cloud(POINTS))
    error = fails(f"denoise in all.ply -o out --scheduler {address}", 1, capsys)
    assert "lack of memory; give them more, or convert all.ply to LAS or LAZ" in error


def test_a_scheduler_that_is_absent_or_has_no_workers(capsys):
    with socket.socket() as reserved, local_cluster(0) as empty:
        reserved.bind(("127.0.0.1", 0))  # and does not listen
        absent = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
            error = fails(f"denoise in -o out --scheduler {absent}", 1, capsys)
        assert f"no Dask scheduler answers at {absent}" in error
        with dask.config.set({"distributed.comm.timeouts.connect": "10s"}):
            error = fails(f"denoise in -o out --scheduler {empty.scheduler_address}", 1, capsys)
        assert "has no workers" in error


def test_running_out_of_memory_suggests_tiles(monkeypatch, capsys):
    def refuse(*_):
        raise MemoryError

    monkeypatch.setattr("voxnear.cli.survey.denoise.compute", refuse)
    error = fails("denoise all.las -o out.las", 1, capsys)
    assert "all.las does not fit in memory; give --memory SIZE" in error
    monkeypatch.setattr("voxnear.cli.tiled._MOST_POINTS", 3999)
    assert "(4,000 points are too many); give --memory" in fails("normals all.las", 1, capsys)


def test_a_worker_that_is_killed_midway_changes_nothing(address, tmp_path):
    def die_once(block):
        """Kills the worker that has the first finished chunk, and all that it holds."""
        try:
            (tmp_path / "killed").touch(exist_ok=False)
        except FileExistsError:
            return block
        return os.kill(os.getpid(), signal.SIGKILL)

    points = read_cloud("all.las").points
    with distributed.Client(address) as client:
        before = set(client.run(os.getpid).values())
        lazy = vd.read_points("in", chunk_size=500)
        normals = vd.normals(lazy, tile_size=500).normals
        found = dask.compute(
            normals.map_blocks(die_once, meta=points[:0]), vd.dbscan(lazy, 0.4, 4, tile_size=500)
        )
        client.wait_for_workers(2, 60)
        assert len(before - set(client.run(os.getpid).values())) == 1
    assert found[0].tobytes() == voxnear.normals(points).normals.tobytes()
    assert found[1].tobytes() == voxnear.dbscan(points, 0.4, 4).tobytes()
