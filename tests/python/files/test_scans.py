"""E57 and PTX."""

import numpy as np
import pytest

from voxnear import FileWarning, FormatError, read_cloud, read_points

LOCAL = np.array([[1, 0, 0.5], [0, 2, -1], [3, 4, 0.25]])
SHIFT = np.array([512345.125, 5412345.5, 300])
# A quarter turn about z takes (x, y) to (-y, x).
TURNED = np.stack([-LOCAL[:, 1], LOCAL[:, 0], LOCAL[:, 2]], axis=1) + SHIFT
MISSING = [[np.nan] * 3]


def ptx_scan(turned, rows):
    axes = ["0 1 0", "-1 0 0", "0 0 1"] if turned else ["1 0 0", "0 1 0", "0 0 1"]
    place = " ".join(map(str, SHIFT * turned))
    header = ["2", "2", place, *axes, *(axis + " 0" for axis in axes), place + " 1"]
    return "".join(line + "\r\n" for line in header + rows)


PTX_ROWS = ["0 0 0 0.5", *(f"{x} {y} {z} 0.25 9 8 7" for x, y, z in LOCAL)]


def test_ptx_applies_each_scans_pose(write):
    cloud = read_cloud(write("a.ptx", ptx_scan(False, PTX_ROWS) + ptx_scan(True, PTX_ROWS)))
    np.testing.assert_array_equal(cloud.points, np.vstack([MISSING, LOCAL, MISSING, TURNED]))
    assert cloud.fields["scan"].tolist() == [0] * 4 + [1] * 4
    assert cloud.fields["intensity"].tolist() == [0.5, 0.25, 0.25, 0.25] * 2
    np.testing.assert_array_equal(cloud.fields["blue"], np.uint8([0, 7, 7, 7] * 2), strict=True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ptx_scan(True, PTX_ROWS[:3]), "gives 4 points in scan 0, but it holds 3"),
        (ptx_scan(True, [*PTX_ROWS[:3], "1 2 3 1e99 9 8 7"]), "line 14: the intensity 1e"),
        (ptx_scan(True, PTX_ROWS * 2), "line 15: '0 0 0 0.5' is not a count"),
        (ptx_scan(True, [*PTX_ROWS[:3], "1 2 3 0.5"]), "line 14: .* does not have 7 values"),
        (ptx_scan(True, PTX_ROWS).replace("0 0 1 0", "0 0 1 5"), "line 7: the pose"),
    ],
    ids=["cut", "beyond float32", "too long", "short row", "transposed"],
)
def test_a_ptx_that_does_not_add_up_is_refused(write, text, words):
    with pytest.raises(FormatError, match=words):
        read_points(write("a.ptx", text))


@pytest.fixture
def e57():
    return pytest.importorskip("pye57")


def test_e57_applies_each_scans_pose(e57, tmp_path):
    path = tmp_path / "scän.e57"
    scan = {"cartesian" + name: LOCAL[:, axis].copy() for axis, name in enumerate("XYZ")}
    colours = dict.fromkeys(["colorRed", "colorGreen", "colorBlue"], np.uint8([1, 2, 255]))
    with e57.E57(str(path), mode="w") as file:
        file.write_scan_raw(scan | {"cartesianInvalidState": np.int8([0, 2, 0])})
        file.write_scan_raw(
            scan | colours, rotation=np.array([1, 0, 0, 1]) / np.sqrt(2), translation=SHIFT
        )
    with pytest.warns(FileWarning, match="some scans have no"):
        cloud = read_cloud(path)
    expected = np.vstack([LOCAL[0], MISSING, LOCAL[2], TURNED])
    np.testing.assert_allclose(cloud.points, expected, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(cloud.fields["red"], np.uint8([0, 0, 0, 1, 2, 255]), strict=True)
    np.testing.assert_array_equal(read_points(path), cloud.points)

    content = path.read_bytes()
    for damaged in (content[:-1500], content[:100] + b"\xff" + content[101:], content[:20]):
        path.write_bytes(damaged)
        with pytest.raises(FormatError, match="cut, corrupt or not E57"):
            read_points(path)


def test_e57_with_spherical_scaled_integers_and_deep_colours(e57, tmp_path):
    lib, count = e57.libe57, 70_000  # more than one chunk
    columns = {
        "sphericalRange": np.arange(count) / 1000,
        "sphericalAzimuth": np.full(count, np.pi / 2),
        "sphericalElevation": np.full(count, np.pi / 6),
        "colorRed": np.arange(count) % 65536.0,
    }
    with e57.E57(str(tmp_path / "a.e57"), mode="w") as file:
        image = file.image_file
        prototype, scan, pose, shift = (lib.StructureNode(image) for _ in range(4))
        prototype.set("sphericalRange", lib.ScaledIntegerNode(image, 0, 0, count, 0.001, 0.0))
        prototype.set("sphericalAzimuth", lib.FloatNode(image, 0.0))
        prototype.set("sphericalElevation", lib.FloatNode(image, 0.0))
        prototype.set("colorRed", lib.IntegerNode(image, 0, 0, 65535))
        for axis, value in zip("zxy", [3.0, 1.0, 2.0], strict=True):  # in no fixed order
            shift.set(axis, lib.FloatNode(image, value))
        pose.set("translation", shift)
        scan.set("pose", pose)
        points = lib.CompressedVectorNode(image, prototype, lib.VectorNode(image, True))
        scan.set("points", points)
        file.data3d.append(scan)
        buffers = lib.VectorSourceDestBuffer()
        for name, values in columns.items():
            buffers.append(lib.SourceDestBuffer(image, name, values, count, True, True))
        writer = points.writer(buffers)
        writer.write(count)
        writer.close()
    cloud = read_cloud(tmp_path / "a.e57")
    expected = np.outer(columns["sphericalRange"], [0, np.sqrt(0.75), 0.5]) + np.array([1, 2, 3])
    np.testing.assert_allclose(cloud.points, expected, rtol=0, atol=1e-9)
    np.testing.assert_array_equal(
        cloud.fields["red"], columns["colorRed"].astype("u2"), strict=True
    )
