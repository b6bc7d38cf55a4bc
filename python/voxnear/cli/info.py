"""Describe a point cloud, a mesh or a .nvdb file."""

import argparse
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import voxnear
from voxnear._files.crs import crs_name
from voxnear._files.paths import naming
from voxnear._files.readers import TABLES, read_file
from voxnear.cli import options
from voxnear.cli.files import is_las, open_las, request_for
from voxnear.cli.report import Report, Stages, table, triple

EXAMPLES = """\
examples:
  voxnear info scan.laz
  voxnear info grids.nvdb --json"""

# The classes that mean the same in every version of LAS.
_CLASSES = {
    0: "never classified",
    1: "unclassified",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
    7: "low noise",
    9: "water",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the file to describe")
    options.add_reading(parser)


class _Tally:
    """What is said of a cloud's rows, gathered a chunk at a time."""

    def __init__(self) -> None:
        self.finite = 0
        self.low, self.high = np.full(3, np.inf), np.full(3, -np.inf)
        self.classes: Counter[int] = Counter()

    def add(self, points: NDArray[Any], classes: NDArray[Any] | None) -> None:
        axes = points[np.isfinite(points).all(axis=1)].T
        self.finite += axes.shape[1]
        self.low = np.minimum(self.low, [axis.min(initial=np.inf) for axis in axes])
        self.high = np.maximum(self.high, [axis.max(initial=-np.inf) for axis in axes])
        if classes is not None and classes.dtype.kind in "iu":
            values, counts = np.unique(classes, return_counts=True)
            self.classes.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))


def _describe_geometry(path: Path, arguments: argparse.Namespace) -> Report:
    fields = () if path.suffix.lower() in TABLES else None  # a table's text may need --encoding
    request = request_for(path, arguments, [path], fields=fields, faces=True)
    tally, triangles = _Tally(), 0
    las = open_las(path) if is_las(path) and request.columns is None else None
    if las is not None:
        header = las.header
        count, dtype, crs, names = len(las), np.dtype(float), header.crs, header.field_names
        with naming(path), Stages()("read", count, " points") as advance:
            for _, records in las.records():
                tally.add(header.points_of(records), header.field_of(records, "classification"))
                advance(len(records))
    else:
        cloud, faces = read_file(path, request)
        count, dtype, crs, names = len(cloud), cloud.points.dtype, cloud.crs, request.offered
        tally.add(cloud.points, cloud.fields.get("classification"))
        triangles = len(faces)

    classes = dict(sorted(tally.classes.items()))
    facts: dict[str, Any] = {
        "file": str(path),
        "kind": "mesh" if triangles else "points",
        "points": count,
        "finite_points": tally.finite,
        "triangles": triangles,
        "dtype": dtype.name,
        "bounds": [tally.low.tolist(), tally.high.tolist()] if tally.finite else None,
        "crs": crs,
        "fields": names,
        "classes": classes,
    }
    lines = [f"{path}: {count:,} {dtype} points"]
    if tally.finite < count:
        lines[0] += f" ({count - tally.finite:,} not finite)"
    if triangles:
        lines[0] += f", {triangles:,} triangles"
    if tally.finite:
        spell = str if dtype == np.float32 else "{:.15g}".format
        least, most = (
            ", ".join(map(spell, side.astype(dtype))) for side in (tally.low, tally.high)
        )
        lines.append(f"from ({least}) to ({most})")
    if las is not None:
        fixed = las.header.fixed
        scale, offset, number = fixed.scales.tolist(), fixed.offsets.tolist(), fixed.point_format.id
        facts["las"] = {
            "version": str(fixed.version),
            "point_format": number,
            "scale": scale,
            "offset": offset,
        }
        lines.append(f"LAS {fixed.version}, point format {number}, scale {triple(scale)}")
    if crs is not None or las is not None:
        lines.append(f"CRS: {'none given' if crs is None else crs_name(crs)}")
    lines += (
        textwrap.wrap("fields: " + ", ".join(names), 100, subsequent_indent="  ") if names else []
    )
    if classes:
        rows = [[c, _CLASSES.get(c, "") if las is not None else "", n] for c, n in classes.items()]
        lines += table(["class", "", "points"], rows)
    return Report(facts, lines)


def _describe_grids(path: Path) -> Report:
    grids = voxnear.inspect_nvdb(path)
    total = sum(grid.num_voxels for grid in grids)
    members = [
        {
            **{key.removeprefix("num_"): value for key, value in grid._asdict().items()},
            "channels": {n: {"dtype": d, "shape": s} for n, (d, s) in grid.channels.items()},
        }
        for grid in grids
    ]
    rows = [
        [
            grid.name or "-",
            grid.type,
            grid.num_voxels,
            f"{grid.voxel_size[0]:.10g}"
            if len({*grid.voxel_size}) == 1
            else triple(grid.voxel_size),
            triple(grid.origin),
            " to ".join(map(triple, grid.bounds)) if grid.bounds else "-",
            ", ".join(f"{n} {d}{list(s[1:]) or ''}" for n, (d, s) in grid.channels.items()) or "-",
        ]
        for grid in grids
    ]
    versions = ", ".join(sorted({grid.version for grid in grids}))
    codecs = ", ".join(sorted({grid.codec for grid in grids}))
    lines = [
        f"{path}: {len(grids):,} grid{'s' * (len(grids) > 1)}, {total:,} voxels;"
        f" NanoVDB {versions}, codec {codecs}",
        *table(["name", "type", "voxels", "voxel size", "origin", "bounds", "channels"], rows),
        *(
            f"grid {i} cannot be loaded: {g.unsupported}"
            for i, g in enumerate(grids)
            if g.unsupported
        ),
    ]
    return Report({"file": str(path), "kind": "nvdb", "members": members, "voxels": total}, lines)


def run(arguments: argparse.Namespace) -> Report:
    path: Path = arguments.file
    with path.open("rb") as file:
        holds_grids = file.read(7) == b"NanoVDB" or path.suffix.lower() in (".nvdb", ".vdb")
    return _describe_grids(path) if holds_grids else _describe_geometry(path, arguments)
