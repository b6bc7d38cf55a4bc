"""Point and mesh files of every format but tables."""

import json
import os
import struct
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import voxnear
from voxnear import FormatError, read_mesh, read_points

POINTS = np.array([[0.1, 2, -3], [4, 5.5, 6], [7, 8, 9.25], [-1, 0, 1e-3], [3, 3, 3]])
POLYGONS = [[0, 1, 2], [0, 1, 2, 3, 4], [4, 3, 2, 1]]
TRIANGLES = [[0, 1, 2], [0, 1, 2], [0, 2, 3], [0, 3, 4], [4, 3, 2], [4, 2, 1]]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.flags.c_contiguous
    assert actual.flags.writeable


def rows(table, start=""):
    return "".join(start + " ".join(map(str, row)) + "\n" for row in table)


def ply(encoding, kind="float", polygons=POLYGONS, claimed=5):
    """The axes are out of order among other properties, and the faces have more than their list."""
    header = (
        f"ply\nformat {encoding} 1.0\ncomment end_header is below\nelement vertex {claimed}\n"
        f"property {kind} z\nproperty uchar red\nproperty {kind} X\nproperty {kind} y\n"
        f"element face {len(polygons)}\nproperty list uchar int vertex_indices\n"
        "property short label\nend_header\n"
    )
    vertices = [(z, 10, x, y) for x, y, z in POINTS.tolist()]
    faces = [(len(polygon), *polygon, 7) for polygon in polygons]
    if encoding == "ascii":
        return (header + rows(vertices) + rows(faces)).encode()
    order = "<" if "little" in encoding else ">"
    code = kind[0]
    body = [struct.pack(f"{order}{code}B2{code}", *row) for row in vertices]
    body += [struct.pack(f"{order}B{row[0]}ih", *row) for row in faces]
    return header.encode() + b"".join(body)


def pcd(encoding, dtype="<f4", claimed=5):
    kind, size = dtype[1].upper(), dtype[2]
    header = (
        f"# .PCD v.7\nVERSION .7\nFIELDS normal Z x Y\nSIZE 2 {size} {size} {size}\n"
        f"TYPE U {kind} {kind} {kind}\nCOUNT 3 1 1 1\nWIDTH {claimed}\nHEIGHT 1\nDATA {encoding}\n"
    ).encode()
    table = np.full(5, 10, [("normal", "<u2", 3), ("z", dtype), ("x", dtype), ("y", dtype)])
    table["x"], table["y"], table["z"] = POINTS.T
    if encoding == "ascii":
        return header + rows([(*n, z, x, y) for n, z, x, y in table.tolist()]).encode()
    if encoding == "binary":
        return header + table.tobytes()
    plain = b"".join(table[name].tobytes() for name in table.dtype.names)
    packed = pytest.importorskip("lzf").compress(plain, 1000)
    return header + struct.pack("<II", len(packed), len(plain)) + packed


def stl(claimed=2):
    facets = [struct.pack("<12fH", 0, 0, 1, *POINTS[face].ravel(), 0) for face in TRIANGLES[2:4]]
    return b"solid but binary".ljust(80) + struct.pack("<I", claimed) + b"".join(facets)


def las(path):
    laspy = pytest.importorskip("laspy")
    header = laspy.LasHeader(point_format=3, version="1.2")
    header.scales, header.offsets = [0.001] * 3, [5e5, 5e6, 0]
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = (POINTS + header.offsets).T
    cloud.write(path)
    return path


def test_real_files_match_an_independent_reader(data):
    for module in ("laspy", "lzf"):
        pytest.importorskip(module)
    expected = json.loads((data / "clouds/expected.json").read_text())
    assert expected
    for name, facts in expected.items():
        points = read_points(data / "clouds" / name)
        finite = points[np.isfinite(points).all(axis=1)]
        assert (len(points), len(finite)) == (facts["points"], facts["finite_points"]), name
        assert len(np.unique(finite, axis=0)) == facts["unique_finite_points"], name
        assert (finite == 0).all(axis=1).sum() == facts["points_at_origin"], name
        assert_same(finite.min(axis=0), np.array(facts["bbox_min"], points.dtype))
        assert_same(finite.max(axis=0), np.array(facts["bbox_max"], points.dtype))
        if facts["faces"]:
            vertices, faces = read_mesh(data / "clouds" / name)
            assert_same(vertices, points)
            assert faces.shape == (facts["faces"], 3), name


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("double", np.float64)])
@pytest.mark.parametrize("polygons", [POLYGONS, TRIANGLES], ids=["polygons", "triangles"])
def test_ply(write, encoding, kind, dtype, polygons):
    if polygons is POLYGONS and encoding != "ascii":
        pytest.importorskip("plyfile")
    path = write("a.ply", ply(encoding, kind, polygons))
    assert_same(read_points(path), POINTS.astype(dtype))
    assert_same(read_mesh(path).faces, np.array(TRIANGLES, np.int32))


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize(
    ("stored", "read"), [("<f4", "f4"), ("<f8", "f8"), ("<i2", "f4"), ("<i4", "f8")]
)
def test_pcd(write, encoding, stored, read):
    path = write("a.pcd", pcd(encoding, stored))
    assert_same(read_points(path), POINTS.astype(stored).astype(read))


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_las_keeps_survey_precision(tmp_path, name):
    points = read_points(las(tmp_path / name))
    np.testing.assert_allclose(points - [5e5, 5e6, 0], POINTS, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("name", "width"), [("a.bin", 4), ("a.pcd.bin", 5)])
def test_raw_sweeps(write, name, width):
    table = np.ones((5, width), "<f4")
    table[:, :3] = POINTS
    assert_same(read_points(write(name, table.tobytes())), POINTS.astype(np.float32))


@pytest.mark.parametrize(
    "array",
    [
        POINTS.astype(">f8"),
        np.asfortranarray(np.hstack([POINTS, POINTS])),
        POINTS.reshape(1, 5, 3),
        np.rec.fromarrays(POINTS.T[::-1], names="Z,Y,X"),
    ],
    ids=["big-endian", "wide", "image", "fields"],
)
def test_npy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert_same(read_points(tmp_path / "a.npy"), POINTS)


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.zeros((3, 100)), "transpose"),
        (np.zeros((5, 2)), r"\[5, 2\]"),
        (np.zeros((5, 3), complex), "real numbers"),
        (np.zeros((5, 3), object), "not an array of numbers"),
    ],
)
def test_npy_that_holds_no_points(tmp_path, array, words):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(FormatError, match=words):
        read_points(tmp_path / "a.npy")


OBJ = (
    "# made by hand\nmtllib absent.mtl\n"
    + rows(POINTS[:3], "v ")
    + "vn 0 0 1\nvt 0 0\nf -3 -2 -1\no second\n"
    + rows(np.hstack([POINTS[3:], np.ones((2, 3))]), "v\t")
    + "f 1/1/1 2/1/1 3//1 \\\n 4/1 5 # five\nl 1 2\nf -1 4 3 2\n"
)
OFF_BODY = "5 3 0\n" + rows(POINTS) + rows([(len(p), *p, 255, 0, 0) for p in POLYGONS])
TEXT_MESHES = {
    "a.obj": OBJ,
    "a.off": "OFF\n# comment\n" + OFF_BODY,
    "modelnet.off": "OFF" + OFF_BODY,
    "a.ply": ply("ascii", "double").decode(),
}


@pytest.mark.parametrize("name", TEXT_MESHES)
@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("5.5", "5,5").rstrip().encode(),
    ],
    ids=["plain", "windows", "mac", "utf-16", "decimal comma"],
)
def test_text_meshes_keep_their_order(write, name, save):
    vertices, faces = read_mesh(write(name, save(TEXT_MESHES[name])))
    assert_same(vertices, POINTS)
    assert_same(faces, np.array(TRIANGLES, np.int32))


def test_stl_has_three_vertices_for_each_facet(write):
    corners = POINTS[TRIANGLES[2:4]]
    facet = "FACET NORMAL 0 0 1\n OUTER LOOP\n{}ENDLOOP\nENDFACET\n"
    text = "".join(f"solid\n{facet.format(rows(c, ' VERTEX '))}endsolid\n" for c in corners)
    for content, dtype in [(text, np.float64), (stl(), np.float32)]:
        vertices, faces = read_mesh(write("a.stl", content))
        assert_same(vertices[faces], corners.astype(dtype))


def test_content_outranks_the_name(write):
    assert len(read_points(write("scan.txt", ply("binary_big_endian")))) == 5
    assert len(read_points(write("SCAN.OBJ", OBJ))) == 5


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.ply", "", "empty"),
        ("a.fls", "FARO", "must end in one of"),
        ("a.ply", "version https://git-lfs", "Git LFS"),
        ("a.ply", "ply\nformat ascii 1.0\n", "end_header"),
        ("a.ply", ply("ascii").replace(b"uchar red", b"colour red"), "line 6: 'property colour"),
        ("a.ply", ply("ascii").replace(b"float y", b"float w"), "x, y and z"),
        ("a.ply", ply("ascii").replace(b"5.5", b"5.5x"), "line 14: '5.5x' is not a number"),
        ("a.ply", ply("ascii").replace(b" 5.5", b""), "line 14: .* does not have 4 values"),
        ("a.ply", ply("ascii", claimed=4), "line 20: the header gives only 7 rows"),
        ("a.ply", ply("ascii", polygons=[[0, 1, 2], [0, 1, 5]]), "face 1: .* of the 5 vertices"),
        ("a.ply", ply("ascii", polygons=[]), "no faces"),
        ("a.pcd", pcd("ascii").replace(b"TYPE U", b"TYPE"), "TYPE has 3 entries"),
        ("a.pcd", pcd("ascii").replace(b"ascii", b"zipped"), "DATA must be"),
        ("a.obj", OBJ + "f 1 2 0\n", "line 16: a corner is none"),
        ("a.obj", OBJ + "f 1 2\n", "line 16: a face has 2 corners"),
        ("a.obj", OBJ + "f 1 2 x\n", "line 16: .* not whole numbers"),
        ("a.obj", OBJ + "v 1 2\n", "line 16: 'v 1 2'"),
        ("a.stl", "solid\nfacet\nouter loop\nvertex 1 2 3\n", "cut: line 4"),
        ("a.bin", np.ones(5, "<f4").tobytes(), "20 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_errors_name_the_file_and_the_place(write, name, content, words):
    with pytest.raises(FormatError, match=rf"{name}: .*{words}"):
        read_mesh(write(name, content))


def overstated(name, path):
    many = 4_000_000_000
    if name.startswith("las"):
        content = bytearray(las(path).read_bytes())
        struct.pack_into("<I", content, 100 if "records" in name else 107, many)
        return content
    if name == "a.npy":
        np.save(path, POINTS)
        return path.read_bytes().replace(b"(5, 3), }" + b" " * 9, b"(%d, 3), }" % many)
    kind, suffix = name.split(".")
    return {
        "ply": lambda: ply(kind, claimed=many),
        "pcd": lambda: pcd(kind, claimed=many),
        "stl": lambda: stl(claimed=many),
        "off": lambda: f"OFF\n{many} 0 0\n0 0 0\n".encode(),
    }[suffix]()


@pytest.mark.parametrize(
    "name",
    [
        *["ascii.ply", "binary_big_endian.ply", "ascii.pcd", "binary.pcd", "binary_compressed.pcd"],
        *["a.stl", "a.off", "a.npy", "las.las", "las_records.las", "las.laz"],
    ],
)
def test_a_header_that_claims_too_much_is_refused_before_allocating(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(overstated(name, path))
    tracemalloc.start()
    try:
        with pytest.raises(FormatError, match=r"cut|claims"):
            read_points(path)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.ply", "b.ply", "a.pcd", "b.pcd", "a.stl", "a.las", "a.npy"])
def test_cut_binary_files_are_errors_and_damaged_ones_never_crash(tmp_path, name):
    pytest.importorskip("plyfile")
    path = tmp_path / name
    content = {
        "a.ply": lambda: ply("binary_little_endian"),
        "b.ply": lambda: ply("binary_big_endian", polygons=TRIANGLES),
        "a.pcd": lambda: pcd("binary"),
        "b.pcd": lambda: pcd("binary_compressed"),
        "a.stl": stl,
        "a.las": lambda: las(path).read_bytes(),
        "a.npy": lambda: np.save(path, POINTS) or path.read_bytes(),
    }[name]()
    read = read_mesh if name.endswith(("ply", "stl")) else read_points
    for at in range(len(content)):
        path.write_bytes(content[:at])
        with pytest.raises(FormatError):
            read(path)
        path.write_bytes(content[:at] + bytes([content[at] ^ 0xC1]) + content[at + 1 :])
        try:
            assert read_points(path).shape[1] == 3
            read(path)
        except FormatError:
            pass


def test_a_missing_file_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.ply"):
        read_points(tmp_path / "absent.ply")
    with pytest.raises(TypeError, match="path must be"):
        voxnear.read_points(3)


def test_a_missing_library_names_the_extra(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(ImportError, match=r"laspy: pip install 'voxnear\[cli\]'"):
        read_points(write("a.las", b"LASF"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ply", ply("binary_little_endian", polygons=[], claimed=0)),
        ("a.ply", ply("binary_big_endian", polygons=[], claimed=4)),
        ("a.pcd", pcd("binary", claimed=0)),
        ("a.pcd", pcd("binary", claimed=4)),
        ("a.stl", stl(claimed=0)),
        ("a.stl", stl(claimed=1)),
        ("a.off", "OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n3 2 1 0\n"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 9 else "",
)
def test_a_header_that_claims_too_little_is_refused(write, name, content):
    with pytest.raises(FormatError, match="header gives"):
        read_points(write(name, content))


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_las_whose_writer_was_not_closed_is_refused(tmp_path, name):
    las(tmp_path / name)
    content = bytearray((tmp_path / name).read_bytes())
    content[107:111] = bytes(4)
    if content[25] >= 4:  # LAS 1.4 counts them again
        content[247:255] = bytes(8)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FormatError, match="header gives 0 points"):
        read_points(tmp_path / name)


@pytest.mark.parametrize("point_format", [0, 3, 6])
@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_las_may_be_empty(tmp_path, name, point_format):
    laspy = pytest.importorskip("laspy")
    cloud = laspy.LasData(laspy.LasHeader(point_format=point_format))
    cloud.write(tmp_path / name, laz_backend=laspy.LazBackend.Lazrs)
    assert read_points(tmp_path / name).shape == (0, 3)


def test_a_stale_offset_to_waveforms_does_not_cut_las(tmp_path):
    laspy = pytest.importorskip("laspy")
    path = las(tmp_path / "a.las")
    expected = read_points(path)
    laspy.convert(laspy.read(path), file_version="1.3").write(path)
    content = bytearray(path.read_bytes())
    struct.pack_into("<Q", content, 227, len(content) - 40)
    path.write_bytes(content)
    np.testing.assert_array_equal(read_points(path), expected)


def test_padding_may_follow_the_points(write):
    assert len(read_points(write("a.pcd", pcd("binary") + bytes(4000)))) == 5


@pytest.mark.parametrize("shape", [(4, 1000), (48, 64)])
def test_a_wide_array_is_not_taken_for_a_few_points(tmp_path, shape):
    np.save(tmp_path / "a.npy", np.zeros(shape))
    with pytest.raises(FormatError, match="transpose it"):
        read_points(tmp_path / "a.npy")


def test_a_corner_beyond_any_float_is_no_vertex(write):
    with pytest.raises(FormatError, match="line 2: a corner is none"):
        read_mesh(write("a.obj", f"v 0 0 0\nf 1 1 {'9' * 400}\n"))


def test_a_pipe_is_read(tmp_path):
    path = tmp_path / "a.xyz"
    os.mkfifo(path)
    threading.Thread(target=path.write_text, args=("1 2 3\n",), daemon=True).start()
    assert read_points(path).tolist() == [[1, 2, 3]]
