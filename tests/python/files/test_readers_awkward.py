"""Files that real tools write, and that are easily misread."""

import json
import struct

import numpy as np
import pytest
from fuzzing import SETTINGS

from voxnear import FileWarning, FormatError, load_nvdb, read_cloud, read_mesh, read_points


def area_vectors(vertices, faces):
    a, b, c = vertices[faces.T].astype(float)
    return np.cross(b - a, c - a) / 2


@pytest.mark.filterwarnings("ignore::voxnear.FileWarning")
def test_the_public_kinds_give_their_expected_results(data):
    cases = json.loads((data / "failing/expected.json").read_text())
    assert cases
    for name, case in cases.items():
        path = data / "failing" / name
        if "voxels" in case:
            grid = load_nvdb(path).grid
            assert sorted(grid.coords().tolist()) == [[i, 2 * i, -i] for i in range(20)], name
            assert grid.voxel_size.tolist() == [case["voxel_size"]], name
        elif "refuse" in case["right"]:
            with pytest.raises(FormatError, match=r"columns=|width=|NUL byte|may sum up"):
                read_points(path)
        else:
            width = int(case["right"][-1]) if "width=" in case["right"] else None
            for points in (read_points(path, width=width), read_cloud(path, width=width).points):
                np.testing.assert_allclose(points, case["points"], rtol=1e-15, err_msg=name)
        if "triangles" in case:
            areas = np.linalg.norm(area_vectors(*read_mesh(path)), axis=1)
            assert len(areas) == case["triangles"], name
            assert areas.sum() == case.get("area", areas.sum()), name


def text_cloud(suffix, table, spelling):
    header = {
        "ply": "ply\nformat ascii 1.0\nelement vertex {0}\n"
        + "".join(f"property float {axis}\n" for axis in "xyz")
        + "end_header\n",
        "pcd": "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS {0}\nDATA ascii\n",
    }[suffix].format(len(table))
    return header + "".join(" ".join(spelling % v for v in row) + "\n" for row in table.tolist())


@pytest.mark.parametrize("suffix", ["ply", "pcd"])
@pytest.mark.parametrize(
    ("size", "centre", "stored", "spelling", "dtype"),
    [
        (1, 0, "f8", "%r", "f4"),
        (1, 20, "f8", "%.6f", "f4"),
        (0.1, 5e6, "f8", "%.3f", "f8"),
        (80_000, 5e6, "f8", "%.2f", "f8"),
        (0.01, 45, "f8", "%.8f", "f8"),
        (100, 5e6, "f4", "%.3f", "f4"),
        (1, 3000, "f4", "%g", "f4"),
    ],
)
def test_text_that_declares_float_widens_only_if_it_must(
    write, suffix, size, centre, stored, spelling, dtype
):
    table = (np.random.default_rng(0).random((50, 3)) * size + centre).astype(stored)
    table[0] = 0  # a missing return
    spelled = np.array([[float(spelling % value) for value in row] for row in table.tolist()])
    points = read_points(write("a." + suffix, text_cloud(suffix, table, spelling)))
    np.testing.assert_array_equal(points, spelled.astype(dtype), strict=True)


OUTLINES = {
    "dart": ([(0, 0), (2, 1), (4, 0), (2, 3)], 4),
    "ell": ([(2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (2, 0)], 3),
    "comb": ([(0, 0), (2, 0), (5, 0), (5, 3), (4, 3), (4, 1), (1, 1), (1, 3), (0, 3)], 9),
}


@pytest.mark.parametrize("name", OUTLINES)
@pytest.mark.parametrize("turn", [1, -1])
def test_concave_faces_keep_their_area_and_their_side(write, name, turn):
    pytest.importorskip("mapbox_earcut")
    outline, area = OUTLINES[name]
    frame = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    vertices = np.array(outline) @ frame[:2] + [5e5, 5e6, 0]
    text = "".join(f"v {x!r} {y!r} {z!r}\n" for x, y, z in vertices.tolist())
    for start in range(len(outline)):
        corners = np.roll(np.arange(len(outline)), start)[::turn] + 1
        mesh = read_mesh(write("a.obj", f"{text}f {' '.join(map(str, corners))}\nf 1 1 2\n"))
        signed = turn * area_vectors(*mesh) @ np.cross(frame[0], frame[1])
        assert (signed > -1e-6).all()
        assert signed.sum() == pytest.approx(area)
        assert mesh.faces[-1].tolist() == [0, 0, 1]


LADDER = "".join(f"{x} {y} 0\n" for y in range(4) for x in range(2))
PLY = "ply\nformat ascii 1.0\nelement vertex 8\n" + "".join(f"property float {a}\n" for a in "xyz")


@pytest.mark.parametrize(
    "strips",
    [
        ["8 0 1 2 3 4 5 6 7"],
        ["4 0 1 2 3", "7 2 3 4 5 6 7 -1"],
        ["10 0 1 2 3 3 2 2 3 4 5", "4 4 5 6 7"],
    ],
)
def test_triangle_strips_are_faces(write, strips):
    header = f"element tristrips {len(strips)}\nproperty list int int vertex_indices\nend_header\n"
    mesh = read_mesh(write("a.ply", PLY + header + LADDER + "\n".join(strips)))
    assert area_vectors(*mesh).tolist() == [[0, 0, 0.5]] * 6


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.off", "OFF\n8 2 0\n" + LADDER.replace(" 0\n", "\n0\n") + "3 0\n1\n2\n3\n1 3 2 9 9 9\n"),
        (
            "a.ply",
            PLY + "element face 2\nproperty list uchar int vertex_indices\nproperty uchar red\n"
            f"end_header\n{LADDER}3 0 1 2 3 .5 .5 .5\n3 1 3 2 3 .5 .5 .5\n",
        ),
        (
            "a.stl",
            "solid vertex test facet normal 0 0 1 outer loop vertex 0 0 0 vertex 1 0 0 vertex 0 1 0"
            " endloop endfacet facet normal 0 0 1 outer loop vertex\n1 0 0\nvertex 1 1 0\n"
            "vertex 0 1 0 end loop endfacet endsolid vertex test",
        ),
    ],
    ids=["wrapped OFF", "PLY with undeclared colours", "STL on one line"],
)
def test_records_need_not_keep_to_their_lines(write, name, text):
    vertices, faces = read_mesh(write(name, text))
    assert vertices[faces, :2].tolist() == [[[0, 0], [1, 0], [0, 1]], [[1, 0], [1, 1], [0, 1]]]
    np.testing.assert_array_equal(read_points(write(name, text)), vertices)


def test_microsofts_infinity(write):
    points = read_points(write("a.obj", "v 1.#INF -1.#INF00 1.#INF00e+000\n"))
    assert points.tolist() == [[np.inf, -np.inf, np.inf]]


def test_a_ply_property_may_be_bool(write):
    pytest.importorskip("plyfile")
    header = PLY.replace("ascii", "binary_little_endian") + "property bool Kept\nelement face 2\n"
    body = b"".join(struct.pack("<3f?", i % 2, i // 2, 0, i < 3) for i in range(8))
    body += struct.pack("<9B", 3, 0, 1, 2, 4, 2, 3, 5, 4)
    path = write(
        "a.ply", f"{header}property list uchar uchar vertex_index\nend_header\n".encode() + body
    )
    assert read_cloud(path).fields["Kept"].tolist() == [1] * 3 + [0] * 5
    assert len(read_mesh(path).faces) == 3


def sweep(rows, width, shuffled):
    """A spinning scanner's points, with intensity or colours."""
    random = np.random.default_rng(rows)
    angle = np.linspace(0, 6, rows)
    reach = 10 + 3 * np.sin(5 * angle) + random.normal(0, 0.02, rows)
    table = random.integers(0, 256, (rows, width)) / (255 if width == 4 else 1)
    table[:, :3] = np.stack([reach * np.cos(angle), reach * np.sin(angle), -reach / 9], axis=1)
    return (random.permutation(table) if shuffled else table).astype("<f4")


@pytest.mark.parametrize("width", [3, 5, 6, 7, 8, 9, 12])
@pytest.mark.parametrize("rows", [120, 4001, 20_000])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_bin_of_another_width_is_refused_with_that_width(write, width, rows, shuffled):
    table = sweep(rows, width, shuffled)
    table[:, 2] -= 20 * (width == 3)  # shuffled x, y and z of one distribution would be any width
    path = write("a.bin", table.tobytes())
    with pytest.raises(FormatError, match=f"give width={width},"):
        read_points(path)
    np.testing.assert_array_equal(read_points(path, width=width), table[:, :3], strict=True)


@pytest.mark.parametrize("rows", [40, 400, 20_000])
def test_shuffled_rows_of_three_that_look_alike_are_not_taken_for_four(write, rows):
    random = np.random.default_rng(rows)
    with pytest.raises(FormatError, match="give width=3"):
        read_points(write("a.bin", random.normal(size=(rows, 3)).astype("<f4").tobytes()))
    with pytest.warns(FileWarning, match="rows may have 3 values"):
        read_points(write("a.bin", random.random((rows, 3), "f4").tobytes()))


@pytest.mark.parametrize("rows", [400, 2048, 20_000])
@pytest.mark.parametrize("norm", [1, 2, np.inf], ids=["octahedron", "sphere", "cube"])
def test_a_shuffled_shape_in_the_unit_cube_is_not_taken_for_rows_of_four(write, rows, norm):
    points = np.random.default_rng(rows).normal(size=(rows, 3))
    points = 0.5 + 0.5 * points / np.linalg.norm(points, norm, axis=1, keepdims=True)
    with pytest.raises(FormatError, match="give width=3"):
        read_points(write("a.bin", points.astype("<f4").tobytes()))


@pytest.mark.filterwarnings("ignore:.*columns look alike")
@pytest.mark.parametrize("rows", [1, 2, 3, 6, 15, 30, 420, 30_030])
def test_rows_of_four_are_never_refused(write, rows):
    beams = sweep(rows, 4, False)
    beams[::2, :3] *= 2  # two lasers that take turns
    tables = [sweep(rows, 4, False), sweep(rows, 4, True), beams, np.zeros((rows, 4))]
    for table in [*tables, *np.random.default_rng(0).random((20, rows, 4))]:
        cloud = read_cloud(write("a.bin", table.astype("<f4").tobytes()))
        np.testing.assert_array_equal(cloud.fields["intensity"], table[:, 3].astype("f4"))


def test_parts_of_a_real_sweep_are_never_refused(write, data):
    table = np.fromfile(data / "clouds/lidar_source_kitti_layout.bin", "<f4").reshape(-1, 4)
    for start in range(0, 60_000, 1999):
        for rows, step in [(30, 1), (120, 3), (420, 1), (840, 7)]:
            part = table[start : start + rows * step : step]
            assert len(read_points(write("a.bin", part.tobytes()))) == rows


@pytest.mark.parametrize("dtype", ["<f8", "<i4"])
def test_a_bin_of_other_numbers_is_refused(write, dtype):
    with pytest.raises(FormatError, match="not float32 coordinates"):
        read_points(write("a.bin", sweep(100, 4, False).astype(dtype).tobytes()))


def test_columns_choose_among_the_fields_of_any_format_that_has_them(write, tmp_path):
    table = np.arange(8, dtype="<f4").reshape(2, 4)
    np.save(tmp_path / "a.npy", table)
    ply = write("a.ply", text_cloud("ply", table[:, 1:], "%g").replace("float x", "float east"))
    for path, columns in [
        (tmp_path / "a.npy", (1, 2, 3)),
        (write("a.bin", table.tobytes()), (1, 2, 3)),
        (ply, ("east", "y", "z")),
        (write("a.pcd", text_cloud("pcd", table[:, :0:-1], "%g")), (2, 1, 0)),
    ]:
        np.testing.assert_array_equal(read_points(path, columns=columns), table[:, 1:])
    with pytest.raises(FormatError, match="columns= does not apply"):
        read_points(write("a.obj", "v 1 2 3\n"), columns=(2, 1, 0))


@pytest.mark.hypothesis
@pytest.mark.filterwarnings("ignore::voxnear.FileWarning")
def test_damaged_text_meshes_and_scans_give_a_result_or_a_format_error(tmp_path):
    hypothesis = pytest.importorskip("hypothesis")
    st = hypothesis.strategies
    faces = "element face 1\nproperty list uchar int vertex_indices\nproperty uchar red\n"
    strips = "element tristrips 1\nproperty list int int vertex_indices\n"
    seeds = {
        "a.ply": f"{PLY}{faces}{strips}end_header\n{LADDER}5 0 1 2 5 6 9\n5 0 1 2 3 -1\n",
        "a.pcd": "FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F U\nCOUNT 1 1 1 1\nPOINTS 1\n"
        "DATA ascii\n1 2 3 4\n",
        "a.off": f"OFF\n8 1 0\n{LADDER}5 0 1\n2 5 6\n",
        "a.obj": "".join(f"v {line}\n" for line in LADDER.splitlines()) + "f 1 2 3 6 7\n",
        "a.stl": "solid\nfacet normal 0 0 1 outer loop\n"
        + "vertex 0 1 2\n" * 3
        + "endloop\nendsolid",
        "a.ptx": "1\n2\n" + "0 0 0\n" * 4 + "1 0 0 0\n" * 3 + "0 0 0 1\n0 0 0 .5\n1 2 3 .5 1 2 3\n",
    }
    pieces = st.sampled_from(
        ["", " ", "\n", "0", "-1", "99999999999", "nan", "1e99", "#", "\0", "x"]
    )

    @hypothesis.settings(**SETTINGS)
    @hypothesis.given(
        st.sampled_from(list(seeds)),
        st.lists(st.tuples(st.integers(0, 400), st.integers(0, 8), pieces), max_size=3),
    )
    def check(name, edits):
        text = seeds[name]
        for at, cut, inserted in edits:
            text = text[: at % len(text)] + inserted + text[at % len(text) + cut :]
        (tmp_path / name).write_text(text)
        try:
            cloud = read_cloud(tmp_path / name)
            assert read_mesh(tmp_path / name).faces.max() < len(cloud)
        except FormatError:
            assert edits or name in ("a.pcd", "a.ptx")

    check()
