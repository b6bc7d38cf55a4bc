"""LAS and LAZ, in and out, against laspy."""

import pickle
import struct

import numpy as np
import pytest

from voxnear import Cloud, FileWarning, FormatError, read_cloud, read_points, write_cloud
from voxnear._files.crs import same_crs
from voxnear._files.las import reader
from voxnear._files.las.reader import LasFile
from voxnear._files.las.writer import copy_las

laspy = pytest.importorskip("laspy")
pyproj = pytest.importorskip("pyproj")

pytestmark = pytest.mark.filterwarnings("error::voxnear.FileWarning")


def survey(path, point_format=3, count=500, crs=25832):
    """A file with random bytes in every field, extra bytes of three kinds, and records."""
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = [0.001, 0.0025, 1 / 3], [5e5, 5e6 + 0.1, -7]
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams("Echo width", "u2", "in ns", offsets=[1.0], scales=[0.1]),
            laspy.ExtraBytesParams("pair", "2i1"),
            laspy.ExtraBytesParams("deviation", "i4"),
        ]
    )
    header.add_crs(pyproj.CRS(crs))
    header.vlrs.append(laspy.VLR("LASF_Spec", 0, "classes", b"\x02Low-lying (<2m)"))
    header.file_source_id = 77
    dtype = header.point_format.dtype()
    content = np.random.default_rng(point_format).integers(0, 256, count * dtype.itemsize, "u1")
    records = content.view(dtype)
    for name in dtype.names:
        if dtype[name].kind == "f":
            records[name] = np.arange(count) / 7
    cloud = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
    if point_format >= 6:
        cloud.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("someone", 9, "notes", b"later")])
    cloud.write(path, laz_backend=laspy.LazBackend.Lazrs)
    return laspy.read(path)


def records_of(cloud):
    both = [*cloud.header.vlrs, *(cloud.evlrs or [])]
    return {(r.user_id, r.record_id): r.record_data_bytes() for r in both if r.record_id != 4}


@pytest.mark.parametrize("point_format", [0, 3, 5, 6, 8])
@pytest.mark.parametrize(("source", "target"), [("a.las", "b.laz"), ("a.laz", "b.las")])
def test_las_to_las_keeps_every_byte_and_record(tmp_path, point_format, source, target):
    before = survey(tmp_path / source, point_format)
    cloud = pickle.loads(pickle.dumps(read_cloud(tmp_path / source)))
    np.testing.assert_array_equal(cloud.points, before.xyz)
    assert list(cloud.fields) == list(before.point_format.dimension_names)[3:]
    for name, values in cloud.fields.items():
        np.testing.assert_array_equal(values, np.asarray(before[name]), strict=True)
    assert same_crs(cloud.crs, "EPSG:25832")

    cloud.fields["height"] = np.arange(500, dtype="f4")
    write_cloud(tmp_path / target, cloud.select(slice(100, None)))
    after = laspy.read(tmp_path / target)
    for name in before.points.array.dtype.names:
        np.testing.assert_array_equal(after.points.array[name], before.points.array[name][100:])
    np.testing.assert_array_equal(after["Echo width"], before["Echo width"][100:])
    np.testing.assert_array_equal(after["height"], cloud.fields["height"][100:], strict=True)
    for fact in ("version", "scales", "offsets", "file_source_id"):
        np.testing.assert_array_equal(getattr(after.header, fact), getattr(before.header, fact))
    assert (after.point_format.id, records_of(after)) == (point_format, records_of(before))
    assert b"Low-lying (<2m)" in (tmp_path / target).read_bytes()
    np.testing.assert_array_equal(after.header.maxs, after.xyz.max(axis=0))


@pytest.mark.parametrize("name", ["autzen_trim.las", "las14_evlr.las"])
def test_real_surveys_come_back_as_they_were(data, tmp_path, name):
    write_cloud(tmp_path / "a.laz", read_cloud(data / "clouds" / name))
    before, after = laspy.read(data / "clouds" / name), laspy.read(tmp_path / "a.laz")
    assert after.points.array.tobytes() == before.points.array.tobytes()
    assert records_of(after) == records_of(before)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_any_range_of_rows_can_be_read(tmp_path, monkeypatch, name):
    monkeypatch.setattr(reader, "_CHUNK_BYTES", 1 << 20)
    whole = survey(tmp_path / name, 0, 110_000)  # three of LAZ's chunks
    file = pickle.loads(pickle.dumps(LasFile(tmp_path / name)))
    for begin, end in [(0, 3), (49_999, 100_001), (50_000, 50_001), (100_007, None), (9, 9)]:
        part = file.read(["intensity"], begin, end)
        np.testing.assert_array_equal(part.points, whole.xyz[begin:end])
        np.testing.assert_array_equal(part.fields["intensity"], whole.intensity[begin:end])


@pytest.mark.parametrize("added", ["new", "pair"])
def test_a_copy_drops_rows_and_adds_or_replaces_fields(tmp_path, monkeypatch, added):
    monkeypatch.setattr(reader, "_CHUNK_BYTES", 4000)
    before = survey(tmp_path / "a.las", 6)
    keep, values = np.arange(500) % 3 > 0, np.arange(500) / 2
    source = LasFile(tmp_path / "a.las", pytest.fail)

    def edit(rows):
        return keep[rows], {added: values[rows]}

    copy_las(source, tmp_path / "b.laz", {added: "f8"}, edit, pytest.fail)
    after = laspy.read(tmp_path / "b.laz")
    np.testing.assert_array_equal(after[added], values[keep])
    for name in {*before.points.array.dtype.names} - {added}:
        np.testing.assert_array_equal(after.points.array[name], before.points.array[name][keep])
    assert records_of(after) == records_of(before)


@pytest.mark.parametrize(
    ("points", "scale", "error"),
    [
        ([[512345.123, 5412345.678, 301.25], [512999.5, 5412000, 0]], 1e-3, 1e-9),
        (np.float32([[0.1, 0.2, 0.3], [0.12345, 1, -2]]), 1e-5, 1e-7),
        ([[np.pi, 0, 0], [0, 1000 * np.e, 0]], 1e-6, 5e-7),
    ],
)
def test_a_new_file_gets_a_scale_that_holds_its_points(tmp_path, points, scale, error):
    fields = dict.fromkeys(["red", "green", "blue", "classification"], np.array([2, 200]))
    write_cloud(tmp_path / "a.las", Cloud(points, fields, "EPSG:25832"))
    written = laspy.read(tmp_path / "a.las")
    assert written.header.scales.tolist() == pytest.approx([scale] * 3)
    np.testing.assert_allclose(written.xyz, points, rtol=0, atol=error)
    assert (written.point_format.id, written.point_format.num_extra_bytes) == (7, 0)
    assert written.classification.tolist() == [2, 200]
    assert written.header.parse_crs().to_epsg() == 25832


def test_what_las_cannot_hold_is_reported(tmp_path):
    fields = {"intensity": [0.5, 0.25, 1], "name": ["a", "b", "c"]}
    with pytest.warns(FileWarning) as caught:
        write_cloud(tmp_path / "a.las", Cloud([[0, 0, 0], [np.nan] * 3, [1, 1, 1]], fields))
    points, renamed, text = (str(warning.message) for warning in caught)
    assert "1 points are not written" in points
    assert "'intensity' is written as 'intensity_1'" in renamed
    assert "'name' is not written" in text
    assert laspy.read(tmp_path / "a.las")["intensity_1"].tolist() == [0.5, 1]


@pytest.mark.parametrize("point_format", [3, 6])
def test_points_and_the_crs_may_change(tmp_path, point_format):
    survey(tmp_path / "a.las", point_format)
    cloud = read_cloud(tmp_path / "a.las", ["Echo width"])
    cloud.points, cloud.crs = cloud.points / 1e6 + 4e7, "EPSG:26910"
    cloud.fields["Echo width"] /= 3  # no longer in steps of 0.1
    with pytest.warns(FileWarning, match="old scale and offset do not reach"):
        write_cloud(tmp_path / "b.las", cloud)
    written = laspy.read(tmp_path / "b.las")
    np.testing.assert_allclose(written.xyz, cloud.points, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(written["Echo width"], cloud.fields["Echo width"])
    assert written.header.parse_crs(prefer_wkt=False).to_epsg() == 26910


def test_one_crs_may_have_several_spellings():
    utm = pyproj.CRS(26910)
    for spelling in (utm.to_wkt(), utm.to_wkt("WKT1_ESRI"), "EPSG:26910+5703"):
        assert same_crs("EPSG:26910", spelling)
        assert not same_crs("EPSG:26911", spelling)
    assert not same_crs("EPSG:26910+5703", "EPSG:26910+6360")  # heights in metres and in feet


def test_las_1_0_is_written_as_the_nearest_version(tmp_path):
    before = survey(tmp_path / "a.las", 0)
    content = bytearray((tmp_path / "a.las").read_bytes())
    content[25] = 0
    content[26:30] = "Zoë".encode()
    (tmp_path / "a.las").write_bytes(content)
    write_cloud(tmp_path / "b.las", read_cloud(tmp_path / "a.las"))
    assert laspy.read(tmp_path / "b.las").points.array.tobytes() == before.points.array.tobytes()


def test_extra_bytes_that_the_points_do_not_hold_are_ignored(tmp_path):
    before = survey(tmp_path / "a.las")
    content = bytearray((tmp_path / "a.las").read_bytes())
    content[content.index(b"deviation") - 2] = 10  # a double, in four bytes
    (tmp_path / "a.las").write_bytes(content)
    cloud = read_cloud(tmp_path / "a.las")
    np.testing.assert_array_equal(cloud.points, before.xyz)
    assert list(cloud.fields)[-3:] == ["Echo width", "pair", "extra_bytes"]


def small_laz(path, point_format):
    cloud = laspy.LasData(laspy.LasHeader(point_format=point_format))
    cloud.x = cloud.y = cloud.z = np.arange(5.0)
    cloud.write(path, laz_backend=laspy.LazBackend.Lazrs)
    content = bytearray(path.read_bytes())
    return content, content.index(b"laszip encoded") + 52, struct.unpack_from("<I", content, 96)[0]


@pytest.mark.parametrize("kind", ["pointwise", "item version 4", "no table of chunks"])
def test_laszip_reads_what_lazrs_does_not(tmp_path, capfd, kind):
    pytest.importorskip("laszip")
    content, settings, points = small_laz(tmp_path / "a.laz", 6 if "4" in kind else 0)
    if kind == "pointwise":
        content[settings], content[settings + 12 : settings + 16] = 1, bytes(4)
        del content[points : points + 8]
    elif kind == "item version 4":
        content[settings + 38] = 4
    else:
        struct.pack_into("<q", content, points, points)
    (tmp_path / "a.laz").write_bytes(content)
    assert read_points(tmp_path / "a.laz").tolist() == [[i] * 3 for i in range(5)]
    assert "panicked" not in capfd.readouterr().err


def test_a_range_of_rows_in_chunks_of_varying_size(tmp_path, monkeypatch):
    lazrs = pytest.importorskip("lazrs")
    monkeypatch.setattr(reader, "_CHUNK_BYTES", 60)
    content, settings, points = small_laz(tmp_path / "a.laz", 6)
    records = laspy.read(tmp_path / "a.laz").points.array.tobytes()
    content[settings + 12 : settings + 16] = b"\xff" * 4
    with (tmp_path / "a.laz").open("wb") as file:
        file.write(content[:points])
        zipper = lazrs.LasZipCompressor(file, lazrs.LazVlr(bytes(content[settings:points])))
        zipper.compress_chunks([records[:30], records[30:120], records[120:]])
        zipper.done()
    for begin in range(5):
        part = LasFile(tmp_path / "a.laz").read([], begin)
        assert part.points[:, 0].tolist() == list(range(begin, 5))


@pytest.mark.parametrize("point_format", [4, 9])
def test_wave_packets_survive_laz(tmp_path, point_format):
    pytest.importorskip("laszip")
    before = survey(tmp_path / "a.las", point_format)
    if before.evlrs:
        with pytest.raises(ValueError, match=r"write \.las"):
            write_cloud(tmp_path / "a.laz", read_cloud(tmp_path / "a.las"))
        before.evlrs = None
        before.write(tmp_path / "a.las")
    write_cloud(tmp_path / "a.laz", read_cloud(tmp_path / "a.las"))
    after = laspy.read(tmp_path / "a.laz", laz_backend=laspy.LazBackend.Laszip)
    assert after.points.array.tobytes() == before.points.array.tobytes()


def test_a_cut_laz_is_a_format_error(tmp_path):
    content, _, points = small_laz(tmp_path / "a.laz", 3)
    for size in range(points, len(content) - 20, 17):
        (tmp_path / "a.laz").write_bytes(content[:size])
        with pytest.raises(FormatError, match="cut"):
            read_points(tmp_path / "a.laz")


@pytest.mark.parametrize("layer", range(10))
def test_a_damaged_size_of_a_layer_is_refused_before_it_is_allocated(tmp_path, layer):
    content, _, points = small_laz(tmp_path / "a.laz", 7)
    content[points + 8 + 36 + 4 + 4 * layer + 3] = 0xDD
    (tmp_path / "a.laz").write_bytes(content)
    with pytest.raises(FormatError, match=f"byte {points + 8}: the sizes in a chunk"):
        read_points(tmp_path / "a.laz")


def test_a_panic_in_the_decoder_is_a_format_error(tmp_path):
    content, settings, _ = small_laz(tmp_path / "a.laz", 0)
    content[settings + 32] = 0  # a point of no items
    (tmp_path / "a.laz").write_bytes(content)
    with pytest.raises(FormatError, match="LAZ"):
        read_points(tmp_path / "a.laz")
