"""Thin a point cloud to one point for each voxel."""

import argparse
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

import voxnear
from voxnear import Cloud
from voxnear.cli import maps, options
from voxnear.cli.report import Report
from voxnear.cli.survey import job

EXAMPLES = """\
examples:
  voxnear downsample scan.laz --voxel-size 0.1 -o thin.laz
  voxnear downsample site.las --voxel-size 1,1,1000 --keep lowest -o low.las --plot low.png

With --keep mean, fields of floats, intensity and colours are averaged. Other whole numbers, such
as classes, take their most frequent value. Text and normals are those of the first point."""

_ROWS = ""  # a feature that no field is named like
_MEASURED = re.compile(r"intensity|red|green|blue|alpha|nir|[rgb]|scan_angle(_rank)?", re.I)
_DIRECTED = re.compile(r"normal(_[xyz])?|n[xyz]|wavepacket_.*|return_point_.*|[xyz]_t", re.I)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    job.add_input(parser)
    options.add_voxels(parser)
    parser.add_argument(
        "--keep",
        choices=["first", "mean", "lowest"],
        default="first",
        help="each voxel's first point (the default), the mean of its points, or that of least z",
    )
    job.add_shared(parser, "a map of the points that remain")


def compute(points: NDArray[Any], voxels: dict[str, Any], keep: str, device: str) -> NDArray[Any]:
    """Which rows stand for their voxels, for "first" and "lowest"."""
    rows = np.arange(len(points), dtype=np.min_scalar_type(-len(points) - 1))
    chosen = voxnear.voxel_downsample(points, features=rows, reduce=keep, device=device, **voxels)
    is_kept = np.zeros(len(points), bool)
    is_kept[chosen.features] = True
    return is_kept


def reduction_of(name: str, values: NDArray[Any]) -> str:
    """How --keep mean makes one value of a voxel's."""
    if values.dtype.kind not in "fiu" or _DIRECTED.fullmatch(name):
        return "first"
    return "mean" if values.dtype.kind == "f" or _MEASURED.fullmatch(name) else "mode"


def compute_means(cloud: Cloud, voxels: dict[str, Any], device: str) -> Cloud:
    """The mean point of each voxel, with fields of their old types."""
    ways = {name: reduction_of(name, values) for name, values in cloud.fields.items()}
    ways = {name: way for name, way in ways.items() if way != "first"}
    features: dict[Any, Any] = {name: cloud.fields[name] for name in ways}
    merged = voxnear.voxel_downsample(
        cloud.points,
        features=features | {_ROWS: np.arange(len(cloud))},
        reduce=ways | {_ROWS: "first"},
        keep="mean",
        device=device,
        **voxels,
    )
    reduced: Any = merged.features
    result = cloud.select(reduced.pop(_ROWS))
    result.points = merged.points
    for name, values in reduced.items():
        old = cloud.fields[name].dtype
        is_rounded = old.kind != "f" and values.dtype.kind == "f"
        result.fields[name] = (np.rint(values) if is_rounded else values).astype(old)
    return result


def summarize(before: int, after: int) -> Report:
    return Report({"points": before, "kept": after}, [f"kept {job.share(after, before)}"])


def draw(points: NDArray[Any], name: str, suffix: str) -> bytes:
    return maps.draw_heights(points, f"{name}: {len(points):,} points remain", suffix)


def run(arguments: argparse.Namespace) -> Report:
    work = job.Job(arguments)
    voxels = {"voxel_size": arguments.voxel_size, "origin": arguments.origin}
    cloud = work.read(changes_rows=arguments.keep == "mean")
    before, keep = len(cloud), None
    with work.stages("downsample"):
        if arguments.keep == "mean":
            cloud = compute_means(cloud, voxels, work.device)
        else:
            keep = compute(cloud.points, voxels, arguments.keep, work.device)
    rows = slice(None) if keep is None else keep
    work.plot(lambda suffix: draw(cloud.points[rows], arguments.file.name, suffix))
    work.write(cloud, keep)
    after = len(cloud) if keep is None else int(keep.sum())
    return work.report(["voxel_size", "origin", "keep"], summarize(before, after))
