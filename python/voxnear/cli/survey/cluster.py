"""Number the dense groups of points by DBSCAN, in the field cluster."""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray

import voxnear
from voxnear.cli import maps, options
from voxnear.cli.report import Report
from voxnear.cli.survey import job

EXAMPLES = """\
example:
  voxnear cluster trees.laz --radius 0.5 --min-points 10 -o clusters.laz --plot clusters.png

A core point has M points within R, itself included. A cluster is core points that reach each
other, and the points within R of them. Clusters count from 0, and noise is -1."""

_LARGEST_LISTED = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    job.add_input(parser)
    add = parser.add_argument
    add(
        "--radius",
        type=options.finite_length,
        required=True,
        metavar="R",
        help="how far a point reaches, in the file's units",
    )
    add(
        "--min-points",
        type=options.positive_count,
        required=True,
        metavar="M",
        help="the points that a core point reaches",
    )
    job.add_shared(parser, "a map of the clusters")


def compute(index: voxnear.NeighborIndex, radius: float, min_points: int) -> NDArray[Any]:
    """Each point's cluster, or -1."""
    return np.asarray(voxnear.dbscan(index, radius, min_points), np.int32)


def summarize(counts: NDArray[Any]) -> Report:
    """`counts` has the points that are noise, and then those of each cluster."""
    noise, sizes, points = int(counts[0]), counts[1:], int(counts.sum())
    order = np.argsort(-sizes, kind="stable")[:_LARGEST_LISTED]
    largest = [{"cluster": int(label), "points": int(sizes[label])} for label in order]
    facts = {"points": points, "clusters": len(sizes), "noise": noise, "largest": largest}
    found = f"found {len(sizes):,} cluster{'s' * (len(sizes) != 1)}"
    lines = [f"{found}; noise is {job.share(noise, points)}"]
    if largest:
        listed = ", ".join(f"{each['points']:,} in cluster {each['cluster']}" for each in largest)
        lines.append(f"largest: {listed}")
    elif points > 0:
        lines.append("try a larger --radius, or fewer --min-points")
    return Report(facts, lines)


def draw(points: NDArray[Any], labels: NDArray[Any], name: str, suffix: str) -> bytes:
    title = f"{name}: {int(labels.max(initial=-1)) + 1:,} clusters, with noise in grey"
    return maps.draw_labels(points, labels, title, suffix)


def run(arguments: argparse.Namespace) -> Report:
    work = job.Job(arguments)
    cloud = work.read()
    index = work.index(cloud)
    with work.stages("cluster"):
        labels = compute(index, arguments.radius, arguments.min_points)
    del index
    work.plot(lambda suffix: draw(cloud.points, labels, arguments.file.name, suffix))
    work.write(cloud, added={"cluster": labels})
    return work.report(["radius", "min_points"], summarize(np.bincount(labels + 1, minlength=1)))
