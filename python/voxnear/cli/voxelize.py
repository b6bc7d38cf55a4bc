"""Turn point clouds and meshes into sparse voxel grids, one for each file."""

import argparse
from collections.abc import Sequence

import numpy as np

import voxnear
from voxnear import GridBatch, Mesh
from voxnear.cli import options, pictures
from voxnear.cli.files import check_not_a_cloud, check_outputs, join, read_files, write_bytes
from voxnear.cli.report import Report, Stages, table

EXAMPLES = """\
examples:
  voxnear voxelize a.ply b.las --voxel-size 0.1 --dilate 1 -o grids.nvdb
  voxnear voxelize bunny.obj --voxel-size 0.002 --band 1.5 --plot bunny.png
  voxnear voxelize sweeps/*.bin --voxel-size 0.1,0.1,0.2 --device cuda:0 --json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser, options.FORMATS)
    add = parser.add_argument
    options.add_voxels(parser)
    add("--dilate", type=options.count, default=0, metavar="STEPS", help="grow the grids")
    add(
        "--connectivity",
        type=int,
        choices=[6, 18, 26],
        default=26,
        help="the neighbours that a step adds (default: 26)",
    )
    add(
        "--band",
        type=options.length,
        default=3.0,
        metavar="VOXELS",
        help="how far voxels reach on each side of a mesh (default: 3)",
    )
    add("--points", action="store_true", help="take only the vertices of meshes")
    options.add_outputs(parser, ".nvdb", "each grid")
    add(
        "--codec",
        choices=["zip", "blosc", "none", "raw"],
        default="zip",
        help="how the output holds its grids (default: zip)",
    )
    options.add_device(parser)
    options.add_reading(parser)


def _build(inputs: Sequence[Mesh], arguments: argparse.Namespace, device: str) -> GridBatch:
    """The clouds as one batch and the meshes as another, put back in the files' order."""
    place = {"voxel_size": arguments.voxel_size, "origin": arguments.origin, "device": device}
    clouds = [index for index, each in enumerate(inputs) if len(each.faces) == 0]
    meshes = [index for index, each in enumerate(inputs) if len(each.faces) > 0]
    batches: list[GridBatch] = []
    if clouds:
        batches.append(GridBatch.from_points(*join([inputs[i].vertices for i in clouds]), **place))
    if meshes:
        vertices, vertex_splits = join([inputs[i].vertices for i in meshes])
        faces, face_splits = join([inputs[i].faces for i in meshes])
        place |= {
            "band": arguments.band,
            "vertex_splits": vertex_splits,
            "face_splits": face_splits,
        }
        batches.append(GridBatch.from_mesh(vertices, faces, **place))
    if len(batches) == 1:
        return batches[0]
    return GridBatch.concat(batches).select(np.argsort(clouds + meshes).tolist())


def run(arguments: argparse.Namespace) -> Report:
    check_not_a_cloud(arguments.output, ".nvdb")
    check_outputs(arguments.output, arguments.plot, arguments.files)
    device = options.use_device(arguments)
    stages = Stages()
    inputs = read_files(arguments.files, arguments, not arguments.points, stages)
    with stages("voxelize"):
        grid = _build(inputs, arguments, device)
    if arguments.dilate:
        with stages("dilate"):
            grid = grid.dilate(arguments.dilate, arguments.connectivity)
    grid = grid.with_names(path.name for path in arguments.files)

    if arguments.plot:
        with stages("plot"):
            write_bytes(arguments.plot, pictures.draw_grids(grid, arguments.plot.suffix))
    if arguments.output:
        with stages("write"):
            voxnear.save_nvdb(arguments.output, grid, codec=arguments.codec)

    members = [
        {"file": str(path), "points": len(points), "triangles": len(faces), "voxels": int(voxels)}
        for path, (points, faces), voxels in zip(
            arguments.files, inputs, np.diff(grid.row_splits), strict=True
        )
    ]
    facts = {
        "device": device,
        "voxel_size": arguments.voxel_size,
        "origin": arguments.origin,
        "members": members,
        "voxels": grid.num_voxels,
        "output": arguments.output and str(arguments.output),
        "seconds": stages.seconds,
    }
    columns = [key for key in members[0] if key != "triangles" or any(m[key] for m in members)]
    lines = table(columns, [[member[key] for key in columns] for member in members])
    lines.append(f"{grid.num_voxels:,} voxels on {device}: {stages}")
    lines += [f"wrote {path}" for path in (arguments.output, arguments.plot) if path]
    return Report(facts, lines)
