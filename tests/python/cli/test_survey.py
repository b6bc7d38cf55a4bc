"""The commands that turn one point cloud into another, against brute force."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from voxnear import Cloud, normals, outliers, read_cloud, write_cloud
from voxnear.cli import main, maps, pictures

laspy = pytest.importorskip("laspy")
pytest.importorskip("pyproj")

RANDOM = np.random.default_rng(0)
# Two sloping patches, and a few points far above them, in no order.
LOCAL = RANDOM.random((300, 3)) * [4, 4, 0.01] + np.outer(np.arange(300) % 2, [20, 0, 0])
LOCAL[:, 2] += LOCAL[:, 1] / 2
LOCAL[::60, 2] += [10, 20, 30, 40, 50]
POINTS = np.round(LOCAL + np.array([5e5, 5e6, 100]), 3)
FIELDS = {
    "intensity": RANDOM.integers(0, 60_000, 300, "u2"),
    "classification": RANDOM.choice(np.uint8([2, 5, 200]), 300),
    "row": np.arange(300, dtype="i4"),
}
GAPS = np.linalg.norm(POINTS[:, None] - POINTS, axis=2)
COMMANDS = [
    "downsample --voxel-size 1",
    "downsample --voxel-size 1 --keep mean",
    "denoise",
    "normals --features",
    "cluster --radius 1 --min-points 4",
    "distance --to in.ply",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("voxnear._files.las.reader._CHUNK_BYTES", 4000)
    monkeypatch.setattr("voxnear.cli.survey.tiles._LEAST_NEIGHBORS", 700)
    write_cloud("in.las", Cloud(POINTS, FIELDS, "EPSG:25832"))
    write_cloud("in.ply", Cloud(POINTS, FIELDS))


@pytest.fixture(params=["in.las -o out.laz", "in.ply -o out.csv", "in.ply -o out.las"])
def run(request, capsys):
    """Gives a command's report and its output, whose rows are those of the input, in order."""

    def run(line, whole_rows=True):
        assert main([*line.split(), *request.param.split(), "--json"]) == 0
        cloud = read_cloud(request.param.split()[-1])
        rows = cloud.fields["row"]
        if whole_rows:
            assert (np.diff(rows) > 0).all()
            np.testing.assert_allclose(cloud.points, POINTS[rows], rtol=0, atol=1e-8)
            for name, values in FIELDS.items():
                np.testing.assert_array_equal(cloud.fields[name], values[rows])
        assert (cloud.crs is not None) == request.param.startswith("in.las")
        return json.loads(capsys.readouterr().out), cloud

    return run


def voxels(size):
    groups = {}
    for row, key in enumerate(np.floor(POINTS / size + 0.5).tolist()):
        groups.setdefault(tuple(key), []).append(row)
    return list(groups.values())


@pytest.mark.parametrize(
    ("flags", "choose"),
    [("", min), ("--keep lowest", lambda rows: min(rows, key=lambda row: POINTS[row, 2]))],
)
def test_downsample_keeps_real_points(run, flags, choose):
    facts, cloud = run(f"downsample --voxel-size 2 {flags}")
    assert cloud.fields["row"].tolist() == sorted(map(choose, voxels(2)))
    assert (facts["points"], facts["kept"]) == (300, len(cloud))


def test_downsample_averages_measurements_but_not_classes(run):
    _, cloud = run("downsample --voxel-size 2 --keep mean", whole_rows=False)
    groups = voxels(2)
    np.testing.assert_allclose(cloud.points, [POINTS[g].mean(axis=0) for g in groups], 0, 5.1e-4)
    np.testing.assert_allclose(
        cloud.fields["intensity"], [FIELDS["intensity"][g].mean() for g in groups], 0, 0.51
    )
    assert cloud.fields["intensity"].dtype.kind in "iu"
    assert cloud.fields["classification"].tolist() == [
        np.bincount(FIELDS["classification"][g]).argmax() for g in groups
    ]


def test_denoise(run):
    facts, cloud = run("denoise -k 8 --sigma 1.5")
    means = np.sort(GAPS)[:, :8].mean(axis=1)
    kept = np.flatnonzero(means <= means.mean() + 1.5 * means.std(ddof=1))
    assert cloud.fields["row"].tolist() == kept.tolist()
    assert facts["removed"] == 300 - len(kept) > 0


def test_normals(run):
    facts, cloud = run("normals -k 10 --radius 3 --toward 5e5,5e6,0 --features")
    found = np.stack([cloud.fields[f"normal_{axis}"] for axis in "xyz"], axis=1)
    assert np.flatnonzero(np.isnan(found[:, 0])).tolist() == [0, 60, 120, 180, 240]
    for row in range(1, 60):
        (a, b, c), vectors = np.linalg.eigh(np.cov(POINTS[np.argsort(GAPS[row])[:10]].T))
        down = vectors[:, 0] * -np.sign(vectors[2, 0])
        np.testing.assert_allclose(found[row], down, atol=1e-6)
        shape = [cloud.fields[name][row] for name in facts["added"][3:]]
        expected = [(c - b) / c, (b - a) / c, a / c, a / (a + b + c), 1 + down[2]]
        np.testing.assert_allclose(shape, expected, atol=1e-6)
    assert facts["normals"] == 295
    assert facts["median_slope"] == pytest.approx(np.degrees(np.arctan(0.5)), abs=0.2)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_tiles_give_the_bytes_of_the_whole_calls(dtype):
    points = LOCAL.astype(dtype)
    points[7] = np.nan
    np.save("a.npy", points)
    for command in ("denoise", "normals"):
        assert main([command, "a.npy", "-o", f"{command}.ply"]) == 0
    np.testing.assert_array_equal(read_cloud("denoise.ply").points, points[~outliers(points)])
    found = read_cloud("normals.ply").fields["normal_x"]
    np.testing.assert_array_equal(found, normals(points).normals[:, 0].astype("f4"))


def test_open3d_finds_the_normals_of_a_ply():
    open3d = pytest.importorskip("open3d")
    assert main(["normals", "in.ply", "-o", "out.ply"]) == 0
    found = np.asarray(open3d.io.read_point_cloud("out.ply").normals)
    np.testing.assert_array_equal(found[:, 1], read_cloud("out.ply").fields["normal_y"])


def test_cluster(run):
    facts, cloud = run("cluster --radius 2 --min-points 4")
    expected = np.where(np.arange(300) % 60 == 0, -1, 1 - np.arange(300) % 2)
    assert cloud.fields["cluster"].tolist() == expected.tolist()
    assert (facts["clusters"], facts["noise"]) == (2, 5)
    assert facts["largest"] == [{"cluster": 0, "points": 150}, {"cluster": 1, "points": 145}]


def test_distance(run):
    write_cloud("old.laz", Cloud(POINTS[::7], crs="EPSG:25832"))
    facts, cloud = run("distance --to old.laz")
    expected = GAPS[:, ::7].min(axis=1)
    np.testing.assert_allclose(cloud.fields["distance"], expected, atol=1e-8)
    assert [facts[key] for key in ("mean", "median", "rms", "max")] == pytest.approx(
        [expected.mean(), np.median(expected), np.sqrt((expected**2).mean()), expected.max()]
    )
    assert len(facts["warnings"]) == (cloud.crs is None)


def test_a_second_run_replaces_its_field():
    for line in ("in.las --to in.las -o a.las", "a.las --to in.las -o b.las"):
        assert main(["distance", *line.split()]) == 0
    assert list(laspy.read("b.las").point_format.extra_dimension_names) == ["row", "distance"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_device_writes_the_same_file(command, device):
    for name, on in [("a.las", "cpu"), ("b.las", device)]:
        assert main([*command.split(), "in.las", "-o", name, "--device", on]) == 0
    assert Path("a.las").read_bytes() == Path("b.las").read_bytes()


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("rows", ["", "nan,0,0,a\n1,2,3,b\n", "1,2,3,=a\n" * 20])
def test_clouds_with_next_to_nothing_still_give_a_file_and_a_picture(capsys, command, rows):
    pytest.importorskip("matplotlib")
    Path("$a$.csv").write_text("x,y,z,name\n" + rows)
    assert main([*command.split(), "$a$.csv", "-o", "out.csv", "--plot", "a.png"]) == 0
    out, error = capsys.readouterr()
    assert (out.splitlines()[-2:], error) == (["wrote out.csv", "wrote a.png"], "")
    assert set(read_cloud("out.csv").fields["name"].tolist()) <= {"a", "b", "=a"}


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("distance in.las --to other.las", 1, "is in ETRS89 / UTM zone 32N, but other.las is in"),
        ("distance in.las --to empty.las", 1, "empty.las has no finite points"),
        ("distance in.las --to out.las", 2, "out.las is given twice"),
        ("denoise in.las -o out.txt", 2, "must end in .las, .laz, .ply, .pcd, .csv"),
        ("denoise in.las --sigma inf", 2, "--sigma: must be a finite number"),
        ("denoise in.las --columns 2,1,0", 1, "--columns does not apply"),
        ("denoise cut.las", 1, "cut.las: the file is cut"),
        ("normals in.las -k 2", 2, "-k: must be a whole number, 3 or more"),
        ("cluster in.las --radius 1", 2, "required: --min-points"),
    ],
)
def test_failures_are_one_line_and_leave_the_output(capsys, line, status, words):
    write_cloud("other.las", Cloud(POINTS, crs="EPSG:25833"))
    write_cloud("empty.las", Cloud(POINTS[:0], crs="EPSG:25832"))
    Path("cut.las").write_bytes(Path("in.las").read_bytes()[:-5])
    Path("out.las").write_text("old")
    command, *rest = line.split()
    assert main([command, "-o", "out.las", *rest]) == status
    out, error = capsys.readouterr()
    assert (out, error.count("\n"), Path("out.las").read_text()) == ("", 1, "old")
    assert words in error


def test_the_check_of_the_crs_can_be_waived_and_degrees_are_warned_of(capsys):
    write_cloud("other.las", Cloud(POINTS / 1e5, crs="EPSG:4326"))
    assert main(["distance", "other.las", "--to", "in.las", "--ignore-crs"]) == 0
    assert "x and y are degrees" in capsys.readouterr().err


@pytest.fixture
def drawn(monkeypatch):
    """Makes the drawing functions return their figures, laid out."""
    pytest.importorskip("matplotlib")
    monkeypatch.setattr(
        pictures, "render", lambda figure, _: figure.draw_without_rendering() or figure
    )


@pytest.mark.usefixtures("drawn")
def test_a_long_site_fills_its_map_despite_a_stray_point_and_shows_its_change():
    points = RANDOM.random((20_000, 3)) * [1000, 100, 5]
    points[0] = 1e6
    changed = (points[:, 0] > 800) & (points[:, 0] < 900)
    figure = maps.draw_distances(points, np.where(changed, 1 + points[:, 2], 0), "", ".png")
    width, height = figure.axes[0].get_window_extent().size
    assert width > 5 * height
    assert width > 0.7 * figure.bbox.width
    (image,) = figure.axes[0].images
    left, right = image.get_extent()[:2]
    assert -150 < left < 0 < 1000 < right < 1150
    columns = np.flatnonzero(image.get_array().max(axis=0).filled(0) > 0)
    spans = left + (right - left) * columns[[0, -1]] / image.get_array().shape[1]
    assert spans == pytest.approx([800, 900], abs=10)
    assert figure.axes[1].get_yscale() == "log"  # the zeros would flatten the rest


def test_the_manuals_survey_prints_what_it_shows(data, capsys):
    pytest.importorskip("matplotlib")
    Path("park.las").symlink_to(data / "clouds/autzen_trim.las")
    page = (Path(__file__).parents[3] / "docs/survey.md").read_text()
    names = {}
    for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S):
        if kind == "py":
            exec(text, names)
            continue
        command, _, shown = text.partition("\n")
        assert main(command.split()[2:]) == 0
        assert capsys.readouterr().out.startswith(shown)
    before, after = laspy.read("park.las"), laspy.read("final.laz")
    originals = {row.tobytes() for row in before.points.array}
    assert all(row.tobytes()[: before.point_format.size] in originals for row in after.points.array)
    assert list(after.point_format.extra_dimension_names)[2:] == ["normal_z", "distance", "cluster"]
