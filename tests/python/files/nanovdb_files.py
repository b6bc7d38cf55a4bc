"""NanoVDB grids of kinds that voxnear reads and never writes, from the format's own offsets."""

import struct
import zlib

import numpy as np

OLD_VERSION = 32 << 21 | 6 << 10

# Type number, element type, components, and for the root, a tile, an upper node, a lower node and
# a leaf: its size and where its values start.
LAYOUTS = {
    "float": (1, "f4", 1, (64, 28), (32, 20), (270400, 8256), (33856, 1088), (2144, 96)),
    "double": (2, "f8", 1, (96, 32), (32, 24), (270400, 8256), (33856, 1088), (4224, 128)),
    "int32": (4, "i4", 1, (64, 28), (32, 20), (270400, 8256), (33856, 1088), (2144, 96)),
    "Vec3f": (6, "f4", 3, (96, 28), (32, 20), (532544, 8256), (66624, 1088), (6272, 128)),
    "Vec3d": (7, "f8", 3, (128, 32), (64, 24), (794720, 8288), (99424, 1120), (12448, 160)),
    "OnIndex": (20, "u8", 1, (96, 32), (32, 24), (270400, 8256), (33856, 1088), (96, 80)),
}


def small_grid(kind, first, tile, upper_tile=None):
    """A grid under the root tile at (-4096, 0, 0), and its voxels' values by coordinate.

    It has a leaf with two voxels, whose values count from `first`, and an active tile of 8^3 voxels
    with the value `tile`. `upper_tile` adds one of 128^3, which the values leave out.
    """
    number, dtype, width, root, root_tile, upper, lower, leaf = LAYOUTS[kind]
    sizes = [736, root[0], root_tile[0], upper[0], lower[0], leaf[0]]
    root_at, tile_at, upper_at, lower_at, leaf_at, size = np.cumsum(sizes).tolist()
    entry = (lower[0] - lower[1]) // 4096
    grid = bytearray(size)

    def put(at, layout, *values):
        struct.pack_into("<" + layout, grid, at, *values)

    def put_value(at, value):
        data = (value * np.arange(1, width + 1)).astype(dtype).tobytes()
        grid[at : at + len(data)] = data

    put(0, "8sqIIIIQ", b"NanoVDB1", -1, 32 << 21 | 9 << 10, 0, 0, 1, size)
    put(384, "9d", *np.eye(3).ravel())
    put(636, "I", number)
    put(672, "4q3I", leaf_at - 672, lower_at - 672, upper_at - 672, 64, 1, 1, 1)
    put(728, "Q", 2 + 8**3 + (0 if upper_tile is None else 128**3))
    put(root_at + 24, "I", 1)
    put(tile_at, "Qq", 0xFFFFF << 42, upper_at - root_at)
    put(upper_at + 4128, "Q", 1)
    put(upper_at + upper[1], "q", lower_at - upper_at)
    if upper_tile is not None:
        put(upper_at + 32, "Q", 2)
        put_value(upper_at + upper[1] + entry, upper_tile)
    put(lower_at + 32, "Q", 1)
    put_value(lower_at + lower[1], tile)
    put(lower_at + 544, "Q", 2)
    put(lower_at + lower[1] + entry, "q", leaf_at - lower_at)
    put(leaf_at + 16, "2Q", 1 << 3, 1 << 8)
    if kind == "OnIndex":
        put_value(leaf_at + leaf[1], first)
    else:
        for rank, slot in enumerate([3, 72]):
            put_value(leaf_at + leaf[1] + slot * width * int(dtype[1]), first + rank)
    values = {(x - 4096, y, z): tile for x, y, z in np.ndindex(8, 8, 8)}
    return grid, values | {(-4096, 0, 11): first, (-4095, 1, 8): first + 1}


def with_record(grid, name, payload, element_bytes=1, kind=0, element_type=0):
    """A grid that had no blind data, with one record."""
    count = len(payload) // element_bytes
    record = struct.pack("<qQ4I256s", 288, count, element_bytes, 0, kind, element_type, name)
    joined = bytearray(grid) + record + payload + bytes(-len(payload) % 32)
    struct.pack_into("<Q", joined, 32, len(joined))
    struct.pack_into("<qI", joined, 640, len(grid), 1)
    return joined


def as_old_version(grid):
    """The float grid of `small_grid` with the magic number and checksums of version 32.6."""
    old = bytearray(grid)
    struct.pack_into("<8s8xI", old, 0, b"NanoVDB0", OLD_VERSION)
    nodes = np.split(np.frombuffer(bytes(old[832:]), np.uint8), [270400, 270400 + 33856])
    tail = zlib.crc32(struct.pack("<3I", *map(zlib.crc32, nodes)))
    struct.pack_into("<II", old, 8, zlib.crc32(old[16:832]), tail)
    return old


def container(grids, magic=b"NanoVDB2"):
    """One uncompressed segment of grids, given by name."""
    parts = [struct.pack("<8sIHH", magic, OLD_VERSION, len(grids), 0)]
    for name, grid in grids.items():
        parts.append(struct.pack("<QQ120xI36x", len(grid), len(grid), len(name) + 1) + name + b"\0")
    for name, grid in grids.items():
        parts.append(grid[:40] + name.ljust(256, b"\0") + grid[296:])
    return b"".join(parts)
