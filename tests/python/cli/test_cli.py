"""The command line."""

import contextlib
import json
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import voxnear
from voxnear import GridBatch, NeighborIndex
from voxnear.cli import main, neighbors, options, report

A = np.random.default_rng(0).random((40, 3)).astype(np.float32)
B = np.random.default_rng(1).random((7, 3)) + 5e5
TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0.5\nf 1 2 3\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", A)
    np.savetxt("b.csv", B, delimiter=",", header="x,y,z")
    Path("c.obj").write_text(TRIANGLE)


@pytest.fixture
def run(capsys):
    def run(line, *more):
        status = main([*line.split(), *more])
        out, error = capsys.readouterr()
        assert (status, error) == (0, "")
        return json.loads(out) if "--json" in line else out

    return run


def test_voxelize_keeps_the_order_of_clouds_and_meshes(run, device):
    facts = run(
        "voxelize a.npy c.obj b.csv --voxel-size 0.1 --origin -1,0,.5 --dilate 1 --connectivity 6"
        f" --band 1 --codec blosc -o grids.nvdb --json --device {device}"
    )
    place = {"voxel_size": 0.1, "origin": (-1, 0, 0.5)}
    mesh = GridBatch.from_mesh(*voxnear.read_mesh("c.obj"), band=1, **place)
    parts = [GridBatch.from_points(A, **place), mesh, GridBatch.from_points(B, **place)]
    expected = GridBatch.concat(parts).dilate(1, 6).with_names(["a.npy", "c.obj", "b.csv"])
    assert np.array_equal(voxnear.load_nvdb("grids.nvdb").grid.to_nanovdb(), expected.to_nanovdb())
    assert [member["voxels"] for member in facts["members"]] == np.diff(
        expected.row_splits
    ).tolist()
    assert facts["device"] == device
    assert list(facts["seconds"]) == ["read", "voxelize", "dilate", "write"]


def test_voxelize_can_take_only_a_meshs_vertices(run):
    assert "3 voxels on" in run("voxelize c.obj --voxel-size 0.1 --points")


@pytest.mark.parametrize(
    ("flags", "search"),
    [
        ("", lambda index: index.knn(None, 16)),
        ("-k 3 --exclude-self", lambda index: index.knn(None, 3, exclude_self=True)),
        ("--radius 0.4", lambda index: index.radius(None, 0.4)),
        ("--radius 0.4 -k 2", lambda index: index.hybrid(None, 0.4, 2)),
        ("--queries b.csv a.npy -k 1", lambda index: index.knn(np.vstack([B, A]), 1, [0, 7, 47])),
    ],
)
def test_neighbors_writes_what_the_library_finds(run, monkeypatch, flags, search):
    monkeypatch.setattr(neighbors, "_PAIRS_PER_CHUNK", 50)
    facts = run(f"neighbors a.npy b.csv {flags} -o found --json")
    expected = search(NeighborIndex(np.vstack([A, B]), [0, 40, 47]))
    found = np.load("found")
    for name, array in expected._asdict().items():
        np.testing.assert_array_equal(found[name], array, strict=True)
    assert (found["format_version"], found["point_splits"].tolist()) == (1, [0, 40, 47])
    assert facts["neighbors"] == (expected.indices >= 0).sum()


def test_neighbors_only_counts_if_nothing_is_written(run):
    facts = run("neighbors a.npy --radius 0.4 --json")
    assert facts["neighbors"] == (np.linalg.norm(A[:, None] - A, axis=2) <= 0.4).sum()
    assert "search" not in facts["seconds"]


def test_reading_options_reach_the_files_that_they_are_for(run):
    Path("d.txt").write_text("7:1.5:2.5:3\n", "cp500")
    Path("e.bin").write_bytes(np.float32([9, 1.5, 2.5, 3, 9, 9]).tobytes())
    flags = "--columns 1,2,3 --delimiter : --width 6"
    assert run(f"info d.txt {flags} --encoding cp500 --json")["bounds"] == [[1.5, 2.5, 3]] * 2
    run(f"neighbors e.bin --queries c.obj -k 1 {flags} -o found")
    assert np.load("found")["distances"][0, 0] == np.linalg.norm([1.5, 2.5, 3])


def test_a_skipped_row_is_reported_on_standard_error_and_in_json(capsys):
    Path("d.csv").write_text("n,x,y,z\nA,1,2,3\nTotal,1,2,3\n")
    assert main(["info", "d.csv", "--json"]) == 0
    out, error = capsys.readouterr()
    assert error == "voxnear: warning: d.csv: line 3: 'Total,1,2,3' is skipped\n"
    assert json.loads(out)["warnings"] == ["d.csv: line 3: 'Total,1,2,3' is skipped"]


def test_info_gives_a_surveys_crs_fields_and_classes_in_bounded_memory(run, monkeypatch):
    pytest.importorskip("laspy")
    monkeypatch.setattr("voxnear._files.las.reader._CHUNK_BYTES", 1 << 16)
    points = np.random.default_rng(0).integers(0, 1000, (200_000, 3))
    fields = {"classification": 2 + np.arange(200_000) % 4 // 3, "height": points[:, 2]}
    voxnear.write_cloud("d.las", voxnear.Cloud(points, fields, "EPSG:25832"))
    assert "CRS: ETRS89 / UTM zone 32N" in run("info d.las")
    tracemalloc.start()
    facts = run("info d.las --json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < points.nbytes / 4
    assert (facts["classes"], facts["fields"][-1]) == ({"2": 150_000, "3": 50_000}, "height")
    assert facts["bounds"] == [[0] * 3, [999] * 3]


def test_real_scans(run, data):
    pytest.importorskip("laspy")
    sweep, survey = (str(data / "clouds" / name) for name in ("lidar_source.ply", "las14_evlr.las"))
    facts = run("voxelize --voxel-size 0.1 -o grids.nvdb --json", sweep, survey)
    assert facts["members"][0]["voxels"] == 15960
    assert run("info --json", str(data / "nvdb/fog_tiles_blosc.nvdb"))["voxels"] == 113081


def test_info(run):
    assert run("info b.csv --json")["bounds"] == [B.min(axis=0).tolist(), B.max(axis=0).tolist()]
    assert run("info c.obj").startswith("c.obj: 3 float64 points, 1 triangles\n")
    grid = GridBatch.from_coords([[1, 2, 3]], voxel_size=0.5).with_names(["a\n\x1b[2J"])
    voxnear.save_nvdb("grids", grid, {"normal": np.zeros((1, 3), np.float32)})
    (member,) = run("info grids --json")["members"]
    assert (member["name"], member["bounds"]) == ("a\n\x1b[2J", [[1, 2, 3], [1, 2, 3]])
    assert member["channels"] == {"normal": {"dtype": "float32", "shape": [1, 3]}}
    assert r"a\n\x1b[2J  OnIndex" in run("info grids")


def test_json_has_no_infinity(run):
    assert "Infinity" not in run("neighbors b.csv --radius inf", "--json")


def test_devices(run):
    facts = run("devices --json")
    assert [device["name"] for device in facts["devices"]] == voxnear.devices()
    assert "(not a GPU)" not in voxnear.describe(facts["default"])


@pytest.mark.parametrize(
    ("present", "best"),
    [
        ({"cuda:0": "H100", "sycl:0": "Arc"}, "cuda:0"),
        ({"sycl:0": "Arc"}, "sycl:0"),
        ({"sycl:0": "Xeon (not a GPU)"}, "cpu"),
    ],
)
def test_the_default_device_is_a_real_gpu_or_the_cpu(monkeypatch, present, best):
    def describe(name):
        if name not in present:
            raise voxnear.DeviceError(name)
        return present[name]

    monkeypatch.setattr(voxnear, "describe", describe)
    assert options.best_device() == best


@pytest.mark.parametrize(
    "command", ["voxelize --voxel-size 0.1", "neighbors", "neighbors --radius 1"]
)
def test_pictures_take_any_name_and_empty_files(run, command):
    pytest.importorskip("matplotlib")
    Path("_$\\x{$ 点.csv").write_text("x,y,z\n")
    run(f"{command} --plot a.png a.npy b.csv", "_$\\x{$ 点.csv")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("", 2, "required: COMMAND"),
        ("voxelize a.npy", 2, "required: --voxel-size"),
        ("voxelize a.npy --voxel-size 0", 2, "--voxel-size: must be a positive number"),
        ("voxelize a.npy --voxel-size 0,1", 2, "but is '0,1'"),
        ("voxelize a.npy --voxel-size 1 --dilate -1", 2, "--dilate: must be a whole number"),
        ("voxelize a.npy --voxel-size 1 --device gpu", 2, "--device"),
        ("voxelize a.npy --voxel-size 1 --device cuda:99", 1, "cuda"),
        ("voxelize a.npy --voxel-size 1e-12", 1, "int32"),
        ("voxelize a.npy absent.ply --voxel-size 1", 1, "absent.ply: No such file"),
        ("voxelize a.npy out --voxel-size 1", 2, "out is given twice"),
        ("voxelize a.npy --voxel-size 1 --plot a.bmp", 2, "must end in .png"),
        (
            "voxelize a.npy --voxel-size 1 -o b.csv",
            2,
            "give -o b.nvdb; to write points, use `voxnear downsample",
        ),
        ("neighbors a.npy -o absent/out", 1, "cannot write absent/out"),
        ("neighbors a.npy -k 0", 2, "-k: must be"),
        ("neighbors a.npy --radius nan", 2, "--radius: must be"),
        ("neighbors a.npy b.csv --queries a.npy", 2, "one file for each of the 2"),
        ("neighbors a.npy --queries a.npy --exclude-self", 2, "cannot be used with --queries"),
        ("neighbors a.npy bad.xyz", 1, "bad.xyz: line 2: 'six' is not a number"),
        ("neighbors a.npy --columns x,y", 2, "--columns: must be three names or positions"),
        ("neighbors a.npy --encoding ansi", 2, "--encoding: must be an encoding"),
        ("neighbors ids.csv", 1, "as in --columns 1,2,3"),
        ("neighbors a.npy .", 1, "directory"),
    ],
)
def test_failures_are_one_line_and_leave_the_output(capsys, line, status, words):
    Path("out").write_text("old")
    Path("bad.xyz").write_text("1 2 3\n4 5 six\n")
    Path("ids.csv").write_text("7,1.5,2.5,3\n3,2.5,3.5,4\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    arguments = line.split()
    assert main([*arguments[:1], *(["-o", "out"] if line else []), *arguments[1:]]) == status
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert words in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interrupted_write_leaves_the_output(monkeypatch, capsys):
    def interrupt(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", interrupt)
    Path("out").write_text("old")
    assert main(["neighbors", "a.npy", "-o", "out"]) == 130
    assert (Path("out").read_text(), capsys.readouterr().err) == ("old", "voxnear: interrupted\n")


def test_a_missing_library_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["neighbors", "a.npy", "--plot", "a.png"]) == 1
    assert "pip install 'voxnear[cli]'" in capsys.readouterr().err


def test_long_work_shows_progress_on_a_terminal(monkeypatch):
    pytest.importorskip("tqdm")
    termios = pytest.importorskip("termios")
    monkeypatch.setattr(report, "_QUIET_SECONDS", 0)
    screen, terminal = os.openpty()
    if hasattr(termios, "tcsetwinsize"):
        termios.tcsetwinsize(terminal, (24, 80))
    with open(terminal, "w") as stream, contextlib.redirect_stderr(stream):
        with report.Stages()("read", 10) as advance:
            time.sleep(0.15)
            advance(5)
        print("the end", file=stream, flush=True)
        shown = b""
        while b"the end" not in shown:  # a terminal passes it on in pieces
            shown += os.read(screen, 10000)
        assert b"read:  50%" in shown
    os.close(screen)


def test_help_has_examples():
    command = [sys.executable, "-m", "voxnear", "voxelize", "--help"]
    assert (
        b"voxnear voxelize a.ply" in subprocess.run(command, capture_output=True, check=True).stdout
    )


def test_the_report_stays_out_of_data_on_standard_output():
    words = ["voxelize", "a.npy", "--voxel-size", "0.1", "--device", "cpu", "-o", "/dev/stdout"]
    done = subprocess.run(
        [sys.executable, "-m", "voxnear", *words], capture_output=True, check=True
    )
    Path("piped.nvdb").write_bytes(done.stdout)
    assert voxnear.load_nvdb("piped.nvdb").grid.names == ["a.npy"]
    assert b"a.npy" in done.stderr


def test_a_folder_is_no_output(capsys):
    assert main(["neighbors", "a.npy", "-o", "out/"]) == 2
    assert "out/ names a folder" in capsys.readouterr().err
