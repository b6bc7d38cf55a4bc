"""write_cloud, against other programs' readers."""

import csv
import errno
import signal
import subprocess
import sys

import numpy as np
import pytest

from voxnear import Cloud, FileWarning, read_cloud, write_cloud

pytestmark = pytest.mark.filterwarnings("error::voxnear.FileWarning")

RANDOM = np.random.default_rng(0)
POINTS = np.round(RANDOM.random((20, 3)) * 100 + [5e5, 5e6, 0], 3)
COLOURS = {name: RANDOM.integers(0, 256, 20, "u1") for name in ("red", "green", "blue")}
FIELDS = {
    f"a_{code}": (RANDOM.random(20) * 100).astype(code)
    for code in ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]
}
SUFFIXES = ["las", "laz", "ply", "pcd", "csv"]


@pytest.fixture(params=SUFFIXES)
def path(request, tmp_path):
    if request.param in ("las", "laz"):
        pytest.importorskip("laspy")
    return tmp_path / f"out.{request.param}"


@pytest.mark.parametrize("rows", [20, 1, 0])
def test_fields_come_back_with_their_values_and_types(path, rows):
    cloud = Cloud(POINTS, FIELDS).select(slice(rows))
    write_cloud(path, cloud)
    back = read_cloud(path, FIELDS if rows else None)
    np.testing.assert_allclose(back.points, cloud.points, rtol=0, atol=1e-9)
    for name, values in cloud.fields.items() if rows else ():
        found = (
            back.fields[name].astype(values.dtype) if path.suffix == ".csv" else back.fields[name]
        )
        np.testing.assert_array_equal(found, values, strict=True)


def test_odd_fields_keep_their_values(path):
    fields = {
        "flag": np.arange(20) % 2 == 0,
        "label": np.arange(20, dtype=">i8") - 1,
        "half": np.arange(20, dtype="f2"),
        "normal": np.arange(120.0).reshape(20, 6)[:, ::2],
    }
    write_cloud(path, Cloud(POINTS, fields))
    back = read_cloud(path).fields
    if path.suffix != ".pcd":
        back["normal"] = np.stack([back[f"normal_{axis}"] for axis in range(3)], axis=1)
    for name, values in fields.items():
        np.testing.assert_array_equal(back[name], values)


@pytest.mark.parametrize("name", ["a.pcd", "a.csv"])
def test_large_whole_numbers_survive_text(tmp_path, name):
    stamps = np.arange(20) + 1_700_000_000_000_000_001
    write_cloud(tmp_path / name, Cloud(POINTS, {"stamp": stamps}))
    np.testing.assert_array_equal(read_cloud(tmp_path / name).fields["stamp"], stamps, strict=True)


def test_plyfile_reads_ours(tmp_path):
    write_cloud(tmp_path / "a.ply", Cloud(POINTS, FIELDS))
    vertices = pytest.importorskip("plyfile").PlyData.read(tmp_path / "a.ply")["vertex"]
    for name, values in {**dict(zip("xyz", POINTS.T, strict=True)), **FIELDS}.items():
        np.testing.assert_array_equal(vertices[name], values, strict=True)


@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_open3d_and_we_read_each_others(tmp_path, name, dtype):
    open3d = pytest.importorskip("open3d")
    path, points = tmp_path / name, POINTS.astype(dtype)
    write_cloud(path, Cloud(points, COLOURS | FIELDS))
    theirs = open3d.t.io.read_point_cloud(str(path)).point
    np.testing.assert_array_equal(theirs.positions.numpy(), points)
    np.testing.assert_array_equal(theirs.colors.numpy().T, list(COLOURS.values()))
    np.testing.assert_array_equal(theirs["a_f4"].numpy()[:, 0], FIELDS["a_f4"])
    legacy = open3d.io.read_point_cloud(str(path))
    np.testing.assert_array_equal(legacy.points, points)
    for as_text in (False, True):
        open3d.io.write_point_cloud(str(path), legacy, write_ascii=as_text)
        for channel, values in read_cloud(path, COLOURS).fields.items():
            np.testing.assert_array_equal(values, COLOURS[channel], strict=True)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    at_risk = ["=1+1", "+49 30", "-x", "@a", "007", "3-4", "1E5", "'=q", " =2"]
    at_risk += ["SEPT2", "1-Mar", "true", "1e-5", ".5", "(5)", "NA", "nan", "3 pm"]
    harmless = ["oak, old", 'a "b"', "two\nlines", "Zoë 点", "a;=b", "12", "'tis", "", "# 3"]
    texts = at_risk + harmless
    write_cloud(tmp_path / "a.csv", Cloud(np.resize(POINTS, (len(texts), 3)), {"=name": texts}))
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [row[3] for row in csv.reader(file)]
    assert cells == ["'" + text for text in ["=name", *at_risk]] + harmless
    assert read_cloud(tmp_path / "a.csv").fields["=name"].tolist() == texts


@pytest.mark.parametrize(
    ("cloud", "words"),
    [
        (Cloud(POINTS, {"name": ["a"] * 20}), "'name' is not written: .* its text"),
        (Cloud(POINTS, {"id": np.full(20, 2**60 + 1)}), "'id' is not written: .* int64"),
        (Cloud(POINTS, {"Echo width\nend_header": np.ones(20)}), "as 'Echo_width_end_header'"),
        (Cloud(POINTS, {"X": np.ones(20)}), "'X' is written as 'X_1'"),
        (Cloud(POINTS, crs="EPSG:25832"), "the CRS is not written"),
    ],
)
def test_losses_are_reported_before_the_file_is_replaced(tmp_path, cloud, words):
    with pytest.raises(FileWarning, match=words):
        write_cloud(tmp_path / "a.ply", cloud)
    assert list(tmp_path.iterdir()) == []
    with pytest.warns(FileWarning, match=words):
        write_cloud(tmp_path / "a.ply", cloud)
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.ply").points, POINTS)


def test_wrong_arguments_are_named(tmp_path):
    cloud = Cloud(POINTS)
    with pytest.raises(ValueError, match=r"must end in one of \.las"):
        write_cloud(tmp_path / "a.e57", cloud)
    with pytest.raises(TypeError, match=r"must be a voxnear\.Cloud"):
        write_cloud(tmp_path / "a.ply", POINTS)
    with pytest.raises(ValueError, match=r"points must be \[N, 3\]"):
        Cloud(POINTS[:, :2])
    write_cloud(tmp_path / "a.ply", Cloud(POINTS, COLOURS))
    with pytest.raises(ValueError, match=r"no field 'Red'; it has \['red', 'green', 'blue'\]"):
        read_cloud(tmp_path / "a.ply", ["Red"])
    cloud.fields["short"] = np.ones(3)
    with pytest.raises(ValueError, match="'short' must have a row for each of the 20 points"):
        write_cloud(tmp_path / "a.ply", cloud)


CAPPED_WRITE = """
import resource, signal, sys
import numpy, voxnear
cloud = voxnear.Cloud(numpy.random.default_rng(0).random((60_000, 3)))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
try:
    voxnear.write_cloud(sys.argv[1], cloud)
except OSError as error:
    sys.exit(error.errno)
"""


@pytest.mark.parametrize(
    ("handling", "status"), [("SIG_IGN", errno.EFBIG), ("SIG_DFL", -signal.SIGXFSZ)]
)
def test_a_full_disk_or_a_kill_leaves_the_old_file(path, handling, status):
    path.write_text("old")
    assert subprocess.call([sys.executable, "-B", "-c", CAPPED_WRITE, path, handling]) == status
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")


def test_a_warning_points_at_the_callers_line(tmp_path):
    with pytest.warns(FileWarning, match="the CRS is not written") as caught:
        write_cloud(tmp_path / "a.ply", Cloud(np.eye(3), crs="EPSG:25832"))
    assert [each.filename for each in caught] == [__file__]
