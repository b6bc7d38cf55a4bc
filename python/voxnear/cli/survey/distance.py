"""Add each point's distance to the nearest point of another cloud, in the field distance."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear import NeighborIndex, release_memory
from voxnear._files.crs import crs_name, same_crs
from voxnear._files.paths import noting
from voxnear.cli import maps
from voxnear.cli.files import is_las
from voxnear.cli.report import Report
from voxnear.cli.survey import job
from voxnear.cli.survey.tiles import Advance, tiles

EXAMPLES = """\
example:
  voxnear distance 2025.laz --to 2019.laz -o change.laz --plot change.png

Distances have no sign, and are in the files' units. Of a mesh, only the vertices count."""

_QUERY_COST = 8  # a query itself takes the memory of about this many neighbours
_STATISTICS = {"mean": "mean", "median": "median", "rms": "RMS", "max": "maximum"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    job.add_input(parser)
    add = parser.add_argument
    add("--to", type=Path, required=True, metavar="REFERENCE", help="the cloud to measure to")
    add(
        "--ignore-crs",
        action="store_true",
        help="go on though the files name different CRSs, if you know that they are in one",
    )
    job.add_shared(parser, "a map and a histogram of the distances")


def check_crs(path: Path, crs: str | None, other_path: Path, other: str | None) -> None:
    """Refuses two files in different systems, and warns if only one of them names its own."""
    if crs is not None and other is not None and not same_crs(crs, other):
        raise ValueError(
            f"the CRSs differ: {path} is in {crs_name(crs)}, but {other_path} is in"
            f" {crs_name(other)}; reproject one, or give --ignore-crs if they are the same"
        )
    if (crs is None) != (other is None):
        noting(other_path if crs else path)(
            f"the file names no CRS, and is taken to be in {crs_name(crs or other or '')}"
        )


def compute(reference: NeighborIndex, points: NDArray[Any], advance: Advance) -> NDArray[Any]:
    """The distances, which are NaN for a point that is not finite."""
    distances = np.empty(len(points), reference.dtype)
    for rows in tiles(len(points), _QUERY_COST, advance):
        nearest, found = reference.knn(points[rows].astype(reference.dtype, copy=False), 1)
        distances[rows] = np.where(nearest < 0, np.nan, np.asarray(found))[:, 0]
    return distances


def summarize(distances: NDArray[Any]) -> Report:
    known = distances[~np.isnan(distances)].astype(np.float64, copy=False)
    if len(known) == 0:
        return describe(len(distances), 0, {})
    figures = {
        "mean": float(known.mean()),
        "rms": float(np.sqrt(np.square(known).mean())),
        "max": float(known.max()),
        "median": float(np.median(known, overwrite_input=True)),
    }
    return describe(len(distances), len(known), figures)


def describe(points: int, measured: int, figures: dict[str, float]) -> Report:
    lines = [f"measured {job.share(measured, points)}"]
    if figures:
        lines.append(", ".join(f"{word} {figures[key]:.5g}" for key, word in _STATISTICS.items()))
    facts = {"points": points, "measured": measured, **dict.fromkeys(_STATISTICS), **figures}
    return Report(facts, lines)


def draw(points: NDArray[Any], distances: NDArray[Any], names: list[str], suffix: str) -> bytes:
    return maps.draw_distances(points, distances, ": distance to ".join(names), suffix)


def run(arguments: argparse.Namespace) -> Report:
    work = job.Job(arguments, [arguments.to])
    # Memory peaks while the index is built. A LAS file's header says enough to read it afterwards.
    is_later = is_las(arguments.file)
    cloud = work.read_header() if is_later else work.read()
    reference = work.read_reference(arguments.to)
    if not arguments.ignore_crs:
        check_crs(arguments.file, cloud.crs, arguments.to, reference.crs)
    if not np.isfinite(reference.points).all(axis=1).any():
        raise ValueError(f"{arguments.to} has no finite points to measure to")
    reference.points = reference.points.astype(
        np.result_type(cloud.points, reference.points), copy=False
    )
    index = work.index(reference)
    cloud = work.read() if is_later else cloud
    with work.stages("distance", len(cloud), " points") as advance:
        distances = compute(index, cloud.points, advance)
    del index, reference
    release_memory(work.device)
    names = [arguments.file.name, arguments.to.name]
    work.plot(lambda suffix: draw(cloud.points, distances, names, suffix))
    work.write(cloud, added={"distance": distances})
    facts, lines = summarize(distances)
    return work.report([], Report({"to": str(arguments.to), **facts}, lines))
