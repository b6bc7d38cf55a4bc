""".nvdb files and GridBatch.from_nanovdb."""

import errno
import os
import signal
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from nanovdb_files import LAYOUTS, as_old_version, container, small_grid, with_record

from voxnear import FormatError, GridBatch, inspect_nvdb, load_nvdb, save_nvdb

CODECS = ["none", "zip", "blosc", "raw"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "grids.nvdb"


@pytest.fixture
def grid():
    ijk = np.random.default_rng(0).integers(0, 40, (50, 3))
    batch = GridBatch.from_coords(ijk, [0, 0, 20, 21, 50], (0.1, 0.2, 0.3), (5e5, -2, 0.3))
    return batch.with_names(["empty", "größe \udcff", "", "n" * 255])


def load_bytes(path, content, **options):
    path.write_bytes(content)
    return load_nvdb(path, **options)


def by_coordinate(grid, values):
    return dict(zip(map(tuple, grid.coords().tolist()), values.tolist(), strict=True))


def assert_same_grids(actual, expected):
    assert actual.names == expected.names
    assert np.array_equal(actual.to_nanovdb(), expected.to_nanovdb())


@pytest.mark.parametrize("codec", CODECS)
def test_grids_and_channels_of_any_shape_come_back(path, grid, codec):
    random = np.random.default_rng(1)
    shapes = [("f4", ()), ("f4", (1,)), ("f8", (3,)), ("u1", (3,)), ("i1", (5,)), ("f2", (2, 3))]
    channels = {
        f"{dtype} {shape}": random.integers(0, 100, (grid.num_voxels, *shape)).astype(dtype)
        for dtype, shape in [*shapes, ("?", ()), ("u8", ())]
    }
    channels["strided"] = random.random((grid.num_voxels, 4))[:, ::2]
    save_nvdb(path, grid, channels, codec)
    loaded, values = load_nvdb(path)
    assert_same_grids(loaded, grid)
    assert list(values) == list(channels)
    for name, expected in channels.items():
        np.testing.assert_array_equal(values[name], expected, strict=True)


def test_any_device_gives_the_same_file(path, grid, device):
    save_nvdb(path, grid)
    expected = path.read_bytes()
    loaded = load_nvdb(path, device).grid
    assert loaded.device == device
    save_nvdb(os.fsencode(path), loaded)
    assert path.read_bytes() == expected
    assert_same_grids(GridBatch.from_nanovdb(grid.to_nanovdb(), device), grid)


def test_bfloat16_tensors_load_as_float32(path, grid, torch):
    values = torch.linspace(-3, 3, grid.num_voxels).bfloat16()
    save_nvdb(path, grid, {"a": values})
    np.testing.assert_array_equal(load_nvdb(path).channels["a"], values.float(), strict=True)


def test_a_channel_of_three_bytes_leaves_every_grid_aligned(path):
    pair = GridBatch.from_coords([[0, 0, 0], [1, 1, 1]], [0, 1, 2])
    save_nvdb(path, pair, {"rgb": np.array([[1, 2, 3], [4, 5, 6]], np.uint8)}, "raw")
    content = path.read_bytes()
    size = 305216 + 288 + 32
    assert (len(content), content[size : size + 8]) == (2 * size, b"NanoVDB1")
    assert content[-32:-26] == bytes([0, 0, 0, 4, 5, 6])
    assert GridBatch.from_nanovdb(content).num_voxels == 2


def test_checksums_are_nanovdbs(path):
    save_nvdb(path, GridBatch.from_coords([[-1, 0, 0], [1, 2, 3], [1, 2, 4]]), codec="raw")
    assert struct.unpack_from("<II", path.read_bytes(), 8) == (0x0C5C22F6, 0x59F49D02)


def test_no_container_is_too_short_for_nanovdbs_reader(path, grid):
    save_nvdb(path, grid[0])
    assert path.stat().st_size >= 672


def test_nanovdbs_own_batches(data):
    zipped, blosc = (
        load_nvdb(data / f"nvdb/batch8_{codec}.nvdb").grid for codec in ("zip", "blosc")
    )
    assert_same_grids(zipped, blosc)
    assert np.diff(zipped.row_splits).tolist() == [0, 1, 3, 8, 8, 3, 512, 5000]
    assert len(set(zipped.names)) == 8
    assert zipped.voxel_size.tolist() == [[0.1] * 3] * 8
    assert zipped.origin.tolist() == [[1.5, -2, 0.3]] * 8


@pytest.mark.parametrize(
    ("name", "voxels", "total"),
    [
        ("torus_f32_zip", 32924, 1186.3202),
        ("torus_index_gapped", 32924, 1186.3202),
        ("fog_tiles_blosc", 113081, 97236.5711),
    ],
)
def test_nanovdbs_own_values(data, name, voxels, total):
    grid, channels = load_nvdb(data / f"nvdb/{name}.nvdb")
    (values,) = channels.values()
    assert (grid.num_voxels, values.shape) == (voxels, (voxels,))
    assert values.sum(dtype=np.float64) == pytest.approx(total, abs=1e-4)


def test_nanovdbs_own_vectors(data):
    grid, channels = load_nvdb(data / "nvdb/velocity_vec3f_zip.nvdb")
    assert grid.num_voxels == 1331
    np.testing.assert_array_equal(channels["values"], grid.coords() * [1, 2, 3])


@pytest.mark.parametrize("kind", ["float", "double", "int32", "Vec3f", "Vec3d"])
def test_value_grids_with_tiles(path, kind):
    content, expected = small_grid(kind, first=5, tile=9)
    grid, channels = load_bytes(path, content)
    _, dtype, width, *_ = LAYOUTS[kind]
    assert channels["values"].dtype == dtype
    if width == 3:
        expected = {voxel: [value, 2 * value, 3 * value] for voxel, value in expected.items()}
    assert by_coordinate(grid, channels["values"]) == expected


def test_tiles_of_upper_nodes_expand(path):
    content, _ = small_grid("float", first=5, tile=9, upper_tile=2)
    grid, channels = load_bytes(path, content)
    assert np.bincount(channels["values"].astype(int)).tolist() == [
        0,
        0,
        128**3,
        0,
        0,
        1,
        1,
        0,
        0,
        512,
    ]
    assert channels["values"][grid.lookup([[-3969, 127, 255]])] == 2


def test_root_tiles_that_outgrow_the_memory_are_refused(path):
    """Eight tiles are 2^30 leaves, which is as many as a batch may have."""
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") > 250e9:
        pytest.skip("this machine could hold them")
    content = small_grid("float", 1, 2)[0][:800]
    content += b"".join(struct.pack("<QqIf8x", key, 0, 1, 1) for key in range(8))
    struct.pack_into("<Q", content, 32, len(content))
    struct.pack_into("<3I12xQ24xI", content, 704, 0, 0, 0, 8 << 36, 8)
    with pytest.raises(MemoryError, match="active tiles expand to 1073741824 leaves"):
        load_bytes(path, content)


def test_gapped_numbers_are_followed_and_checked(path):
    content, numbers = small_grid("OnIndex", first=21, tile=7)
    squares = (np.arange(23, dtype="f4") ** 2).tobytes()
    grid, channels = load_bytes(path, with_record(content, b"channel_0", squares, 4, 4, 1))
    assert by_coordinate(grid, channels["channel_0"]) == {v: n * n for v, n in numbers.items()}
    with pytest.raises(
        FormatError, match="byte 305120: voxels here are numbered outside the 22 rows"
    ):
        load_bytes(path, with_record(content, b"channel_0", squares[:-4], 4, 4, 1))


def test_fvdb_tensors(path, grid):
    member = grid[3]
    tensor = np.arange(member.num_voxels * 6, dtype="f2").reshape(-1, 2, 3)
    payload = struct.pack("<4q", 3, *tensor.shape) + tensor.tobytes()
    topology = member.to_nanovdb().tobytes()
    values = load_bytes(path, with_record(topology, b"fvdb_jdatafloat16", payload)).channels
    np.testing.assert_array_equal(values["values"], tensor, strict=True)
    with pytest.raises(FormatError, match="does not fit in its record"):
        load_bytes(path, with_record(topology, b"fvdb_jdatafloat64", payload))
    with pytest.raises(FormatError, match="'complex64' is not supported"):
        load_bytes(path, with_record(topology, b"fvdb_jdatacomplex64", payload))

    vectors, _ = small_grid("Vec3f", first=5, tile=9)
    shaped = with_record(vectors, b"fvdb_jdata", struct.pack("<4q", 3, 514, 1, 3), 8)
    assert load_bytes(path, shaped).channels["values"].shape == (514, 1, 3)


def test_old_versions_and_their_checksums(path):
    content, _ = small_grid("float", first=5, tile=9)
    old = as_old_version(content)
    assert load_bytes(path, old).grid.num_voxels == 514
    assert load_bytes(path, container({b"": old}, b"NanoVDB0")).grid.num_voxels == 514
    old[-1] ^= 1
    with pytest.raises(FormatError, match="checksum of its nodes"):
        load_bytes(path, old)


@pytest.mark.parametrize("has_tail", [True, False])
def test_a_header_edited_after_its_checksum_loads(path, grid, has_tail):
    save_nvdb(path, grid[1], codec="raw")
    content = bytearray(path.read_bytes())
    content[40:52] = b"named later\0"
    if not has_tail:
        content[12:16] = b"\xff" * 4
    loaded = load_bytes(path, content).grid
    assert loaded.names == ["named later"]
    np.testing.assert_array_equal(loaded.coords(), grid[1].coords())
    content[-96 + 16] ^= 1  # a voxel of the last leaf
    with pytest.raises(FormatError, match="checksum of its nodes" if has_tail else "nodes hold"):
        load_bytes(path, content)


@pytest.mark.parametrize(
    ("stated", "origin", "expected"),
    [
        ([0.1, 0.2, 0.4], 0, [0.1, 0.2, 0.4]),
        ([0.1, 0.1, 0.4], 5e6, [0.1, 0.1, 0.4]),
        ([(0.1 + 1e12) - 1e12] * 3, 1e12, [0.1] * 3),
        ([1, 2, 4], 0, [0.1] * 3),
    ],
)
def test_uneven_voxel_sizes_come_from_the_header_where_fvdb_puts_them(
    path, stated, origin, expected
):
    content = GridBatch.from_coords([[1, 2, 3]], voxel_size=0.1, origin=origin).to_nanovdb()
    struct.pack_into("<3d", content, 608, *stated)
    assert load_bytes(path, content.tobytes()).grid.voxel_size.tolist() == [expected]
    assert inspect_nvdb(path)[0].voxel_size == expected
    assert GridBatch.from_nanovdb(content).voxel_size.tolist() == [expected]


def thinly_spread(count):
    """Some full leaves, and single voxels that each take a lower node."""
    random = np.random.default_rng(0)
    lone = random.integers(-6000, 6000, (count, 3)) // [1, 1, 8]
    ijk = np.vstack([lone, random.integers(-20, 20, (9000, 3))])
    return GridBatch.from_coords(ijk, voxel_size=(0.1, 0.2, 0.3), origin=5.1).with_names(["thin"])


@pytest.mark.parametrize("codec", CODECS)
def test_a_large_thin_grid_is_stored_as_any_other(path, grid, codec):
    batch = GridBatch.concat([thinly_spread(2000), grid[1]])
    values = np.arange(batch.num_voxels * 5).reshape(-1, 5)
    save_nvdb(path, batch, {"a": values}, codec)
    loaded = load_nvdb(path)
    assert_same_grids(loaded.grid, batch)
    np.testing.assert_array_equal(loaded.channels["a"], values)
    assert inspect_nvdb(path)[0].num_bytes > 64 << 20
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 3)  # among the upper and lower nodes
        file.write(b"damage")
    with pytest.raises(FormatError, match="corrupt"):
        load_nvdb(path)


def test_a_grid_written_in_pieces_has_nanovdbs_bytes_and_checksums(path):
    thin = thinly_spread(2000)
    save_nvdb(path, thin, codec="raw")
    content = path.read_bytes()
    assert np.array_equal(np.frombuffer(content, np.uint8)[16:], thin.to_nanovdb()[16:])
    starts = range(736, len(content) - 4095, 4096)
    blocks = [zlib.crc32(content[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=True)]
    sums = zlib.crc32(content[16:736]), zlib.crc32(np.uint32(blocks).tobytes())
    assert struct.unpack_from("<II", content, 8) == sums


def test_memory_follows_a_thin_grids_leaves(path):
    script = (
        "import sys, numpy, voxnear\n"
        "ijk = numpy.random.default_rng(0).integers(0, [25_000, 25_000, 100], (10_000, 3))\n"
        "voxnear.save_nvdb(sys.argv[1], voxnear.GridBatch.from_coords(ijk))\n"
        "assert voxnear.load_nvdb(sys.argv[1]).grid.num_voxels == 10_000\n"
        "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"
    )
    peak = 1024 * int(subprocess.check_output([sys.executable, "-c", script, path]))
    assert peak < inspect_nvdb(path)[0].num_bytes / 2


def test_grids_with_different_channels_are_picked_by_name(path):
    density, velocity = (small_grid(kind, 1, 2)[0] for kind in ("float", "Vec3f"))
    path.write_bytes(container({b"density": density, b"velocity": velocity}))
    with pytest.raises(FormatError, match=r"'velocity' has 'values' float32 \[N, 3\].*`names`"):
        load_nvdb(path)
    assert load_nvdb(path, names=["velocity"]).channels["values"].shape == (514, 3)
    assert load_nvdb(path, channels=False).grid.names == ["density", "velocity"]
    with pytest.raises(ValueError, match="no grid named 'heat'; it has 'density', 'velocity'"):
        load_nvdb(path, names=["heat"])


@pytest.mark.parametrize(
    ("at", "layout", "value", "words"),
    [
        (392, "<d", 0.5, "rotated or sheared"),
        (384, "<d", -1, "mirrored"),
        (636, "<I", 14, r"Fp8 \(14\) are not supported"),
    ],
)
def test_unsupported_grids_are_refused_by_name_and_still_described(path, at, layout, value, words):
    content, _ = small_grid("float", 1, 2)
    struct.pack_into(layout, content, at, value)
    with pytest.raises(FormatError, match=words):
        load_bytes(path, content)
    (info,) = inspect_nvdb(path)
    assert (info.num_voxels, bool(info.unsupported)) == (514, True)


def test_newer_formats_are_refused_by_name(path, grid):
    save_nvdb(path, grid[1], {"a": np.zeros((grid[1].num_voxels, 5))}, "raw")
    content = path.read_bytes()
    content = content[:8] + b"\xff" * 8 + content[16:]
    with pytest.raises(FormatError, match=r"version 2 .* upgrade voxnear"):
        load_bytes(path, content.replace(b"version 1", b"version 2"))
    with pytest.raises(FormatError, match="NanoVDB 33"):
        load_bytes(path, content[:16] + struct.pack("<I", 33 << 21) + content[20:])
    with pytest.raises(FormatError, match="this is OpenVDB"):
        load_bytes(path, b" BDV" + bytes(60))


@pytest.mark.parametrize("codec", CODECS)
def test_every_cut_is_an_error(path, grid, codec):
    save_nvdb(path, grid[:2], codec=codec)
    content = path.read_bytes()
    border = content.rindex(b"NanoVDB1" if codec == "raw" else b"NanoVDB2")
    for size in [*range(0, 1300, 7), border, len(content) - 1]:
        with pytest.raises(FormatError, match=r"grids\.nvdb.*(cut|empty)"):
            load_bytes(path, content[:size])


@pytest.mark.parametrize("codec", CODECS)
def test_damage_is_an_error_or_changes_nothing(path, grid, codec):
    member = grid[1]
    values = np.arange(member.num_voxels * 2).reshape(-1, 2)
    save_nvdb(path, member, {"a": values}, codec)
    content = path.read_bytes()
    refused = 0
    for at in [*range(0, 1000, 3), *range(len(content) - 1000, len(content), 7)]:
        try:
            loaded = load_bytes(
                path, content[:at] + bytes([content[at] ^ 0x81]) + content[at + 1 :]
            )
        except FormatError:
            refused += 1
        else:
            assert_same_grids(loaded.grid, member)
            np.testing.assert_array_equal(loaded.channels["a"], values)
    assert refused > 300


def test_damage_without_checksums_never_crashes(path, grid):
    save_nvdb(path, grid[1], {"a": np.zeros((grid[1].num_voxels, 2))}, "raw")
    content = bytearray(path.read_bytes())
    content[8:16] = b"\xff" * 8
    refused = 0
    for at in [*range(16, 900, 4), *range(len(content) - 1300, len(content), 4)]:
        for word in (b"\xff\xff\xff\x7f", b"\x20\0\0\x80"):
            try:
                load_bytes(path, content[:at] + word + content[at + 4 :])
            except FormatError:
                refused += 1
    assert refused > 100


@pytest.mark.parametrize("codec", ["none", "zip", "blosc"])
def test_sizes_are_checked_before_they_are_allocated(path, grid, codec):
    save_nvdb(path, grid[1], codec=codec)
    content = path.read_bytes()
    for at, words in [(16, "cannot hold a grid of"), (24, "is cut")]:
        with pytest.raises(FormatError, match=words):
            load_bytes(path, content[:at] + struct.pack("<Q", 1 << 40) + content[at + 8 :])


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"codec": "gzip"}, ValueError, "codec must be one of"),
        ({"channels": {"a": np.zeros(3)}}, ValueError, "channel 'a' must have a row for each"),
        ({"channels": {"": np.zeros(50)}}, ValueError, "name must have 1 to 255 bytes"),
        ({"channels": {"a": ["text"] * 50}}, TypeError, "channel 'a'"),
        ({"channels": [np.zeros(50)]}, TypeError, "channels must be a dictionary"),
        ({"grid": None}, TypeError, "grid must be a GridBatch"),
        ({"grid": GridBatch.from_coords([[0, 0, 0]])[:0]}, ValueError, "must have a member"),
        ({"path": "a\0b"}, ValueError, "NUL"),
        ({"path": "absent/grids.nvdb"}, FileNotFoundError, "cannot write absent/grids.nvdb"),
        ({"path": "."}, IsADirectoryError, "cannot write"),
    ],
)
def test_bad_arguments_leave_the_old_file(path, grid, arguments, error, words):
    path.write_bytes(b"old")
    with pytest.raises(error, match=words):
        save_nvdb(**{"path": path, "grid": grid} | arguments)
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize("killed", [False, True], ids=["full", "killed"])
def test_a_save_that_stops_halfway_leaves_the_old_file(path, killed):
    """A limit on the size of files fails a write as a full disk does, or kills the writer."""
    path.write_bytes(b"old")
    script = f"""
import resource, signal, sys, voxnear
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {killed} else signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    voxnear.save_nvdb(sys.argv[1], voxnear.GridBatch.from_coords([[0, 0, 0]]), codec="none")
except OSError as error:
    sys.exit(error.errno)
"""
    status = subprocess.run([sys.executable, "-B", "-c", script, path], check=False).returncode
    assert status == (-signal.SIGXFSZ if killed else errno.EFBIG)
    assert path.read_bytes() == b"old"
    assert killed or list(path.parent.iterdir()) == [path]


def test_a_save_follows_links_and_keeps_permissions(path, grid):
    path.write_bytes(b"old")
    path.chmod(0o640)
    link = path.with_name("link.nvdb")
    link.symlink_to(path.name)
    save_nvdb(link, grid)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert_same_grids(load_nvdb(path).grid, grid)


def test_a_pipe_is_written_and_not_replaced(path, grid):
    os.mkfifo(path)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    save_nvdb(path, grid[0], codec="raw")
    assert (len(os.read(reader, 1000)), path.is_fifo()) == (832, True)
    os.close(reader)


def test_channels_is_a_switch_and_not_a_list(path, grid):
    save_nvdb(path, grid)
    with pytest.raises(TypeError, match="channels must be True or False"):
        load_nvdb(path, channels=["a"])
