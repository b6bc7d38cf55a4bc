"""Describe a point cloud, a mesh or a .nvdb file."""

import argparse
from pathlib import Path

import numpy as np

import voxnear
from voxnear._files.readers import read_geometry
from voxnear.cli.report import Report, table, triple

EXAMPLES = """\
examples:
  voxnear info scan.laz
  voxnear info grids.nvdb --json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the file to describe")


def _describe_geometry(path: Path) -> Report:
    points, faces = read_geometry(path, with_faces=True)
    finite = points[np.isfinite(points).all(axis=1)]
    bounds = [finite.min(axis=0).tolist(), finite.max(axis=0).tolist()] if len(finite) else None
    facts = {
        "file": str(path),
        "kind": "mesh" if len(faces) else "points",
        "points": len(points),
        "finite_points": len(finite),
        "triangles": len(faces),
        "dtype": points.dtype.name,
        "bounds": bounds,
    }
    summary = f"{path}: {len(points):,} {points.dtype} points"
    if len(finite) < len(points):
        summary += f" ({len(points) - len(finite):,} not finite)"
    if len(faces):
        summary += f", {len(faces):,} triangles"
    lines = [summary]
    if bounds:
        least, most = (", ".join(map(str, np.array(side, points.dtype))) for side in bounds)
        lines.append(f"from ({least}) to ({most})")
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
    return _describe_grids(path) if holds_grids else _describe_geometry(path)
