"""Writes the fuzzers' first inputs into FOLDER/buffer and FOLDER/file."""

import struct
import sys
from pathlib import Path

import numpy as np

import voxnear

sys.path.append(str(Path(__file__).parents[1] / "python/files"))
from nanovdb_files import LAYOUTS, as_old_version, container, small_grid, with_record

buffers, files = (Path(sys.argv[1]) / name for name in ("buffer", "file"))
for folder in (buffers, files):
    folder.mkdir(parents=True, exist_ok=True)

grid = voxnear.GridBatch.from_coords([[1, 2, 3], [9, 2, 3], [9, 200, 4]], [0, 0, 3])
grids = {kind: bytes(small_grid(kind, 1, 3)[0]) for kind in LAYOUTS}
grids |= {"chain": grid.to_nanovdb().tobytes(), "empty": grid[0].to_nanovdb().tobytes()}
for name, content in grids.items():
    (buffers / name).write_bytes(content)

tensor = struct.pack("<4q", 3, 3, 1, 2) + bytes(12)
grids["tensor"] = with_record(grid[1].to_nanovdb().tobytes(), b"fvdb_jdatafloat16", tensor)
grids["old"] = as_old_version(grids["float"])
grids["container"] = container({b"a": grids["float"], b"b": grids["float"]})
for name, content in grids.items():
    (files / name).write_bytes(content)

channels = {"plain": np.float32([1, 2, 3]), "shaped": np.ones((3, 2, 5), np.int8)}
for codec in ("none", "zip", "blosc", "raw"):
    voxnear.save_nvdb(files / codec, grid[1], channels, codec)
for codec, at in [("raw", 8), ("none", 16 + 176 + 1 + 8)]:  # where the checksums are
    content = bytearray((files / codec).read_bytes())
    content[at : at + 8] = b"\xff" * 8
    (files / f"{codec}-unchecked").write_bytes(content)
    assert not voxnear.inspect_nvdb(files / f"{codec}-unchecked")[0].has_checksum
