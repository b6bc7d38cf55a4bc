"""Add each point's surface normal, as normal_x, normal_y and normal_z."""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear import NeighborIndex
from voxnear._algorithms.normals import normals_of_lists
from voxnear._files.cloud import Fields
from voxnear.cli import maps, options
from voxnear.cli.report import Report
from voxnear.cli.survey import job
from voxnear.cli.survey.tiles import Advance, tiles

EXAMPLES = """\
examples:
  voxnear normals scan.laz -o normals.laz --plot slope.png
  voxnear normals room.ply -k 30 --radius 0.1 --toward 0,0,1.5 --features -o normals.ply

With eigenvalues a <= b <= c, --features adds linearity (c - b) / c, planarity (b - a) / c,
sphericity a / c, curvature a / (a + b + c), and verticality 1 - |normal_z|."""

NORMALS = ("normal_x", "normal_y", "normal_z")
FEATURES = ("linearity", "planarity", "sphericity", "curvature", "verticality")
OTHER_NAMES = ("nx", "ny", "nz")  # the only ones that programs look for in PLY


def add_arguments(parser: argparse.ArgumentParser) -> None:
    job.add_input(parser)
    add = parser.add_argument
    add("-k", type=options.at_least(3), default=16, help="the neighbours to fit (default: 16)")
    add("--radius", type=options.length, metavar="R", help="leave out those that are farther")
    add(
        "--toward",
        type=options.position,
        metavar="X,Y,Z",
        help="the place that normals face, such as the scanner's (default: upward)",
    )
    add("--features", action="store_true", help=f"also add {', '.join(FEATURES)}")
    job.add_shared(parser, "a map of the slope")


def columns_of(normals: NDArray[Any], eigenvalues: NDArray[Any], features: bool) -> list[Any]:
    """The values of the added fields, for some rows."""
    if not features:
        return list(normals.T)
    a, b, c = eigenvalues.T
    with np.errstate(invalid="ignore"):  # one repeated point has no shape
        shape = [(c - b) / c, (b - a) / c, a / c, a / (a + b + c), 1 - np.abs(normals[:, 2])]
    return [*normals.T, *shape]


def compute(
    index: NeighborIndex, points: NDArray[Any], fit: argparse.Namespace, advance: Advance
) -> Fields:
    """What `voxnear.normals` gives, as float32 fields. `fit` has k, radius, toward and features."""
    k = max(3, min(fit.k, len(points)))
    fields = {n: np.empty(len(points), np.float32) for n in NORMALS + FEATURES * fit.features}
    for rows in tiles(len(points), k, advance):
        if fit.radius is None:
            lists = index.knn(points[rows], k, return_distances=False).indices
        else:
            lists = index.hybrid(points[rows], fit.radius, k, return_distances=False).indices
        columns = columns_of(*normals_of_lists(points, lists, fit.toward), fit.features)
        for values, column in zip(fields.values(), columns, strict=True):
            values[rows] = column
    return fields


def slopes_of(normal_z: NDArray[Any]) -> NDArray[Any]:
    degrees: NDArray[Any] = np.degrees(np.arccos(np.minimum(np.abs(normal_z), 1)))
    return degrees


def summarize(fields: Fields) -> Report:
    upward = fields["normal_z"]
    slopes = slopes_of(upward[~np.isnan(upward)])
    median = float(np.median(slopes, overwrite_input=True)) if len(slopes) else float("nan")
    return describe(len(upward), len(slopes), median, list(fields))


def describe(points: int, found: int, median: float, added: Sequence[str]) -> Report:
    facts = {"points": points, "normals": found, "median_slope": median}
    lines = [f"found normals for {job.share(found, points)}"]
    if found > 0:
        lines[0] += f"; the median slope is {median:.1f} degrees"
    if found < points:
        lines.append("the others have NaN: they are not finite, or have too few neighbours")
    return Report({**facts, "added": list(added)}, lines)


def draw(points: NDArray[Any], fields: Fields, name: str, suffix: str) -> bytes:
    return maps.draw_slopes(points, slopes_of(fields["normal_z"]), f"{name}: slope", suffix)


def run(arguments: argparse.Namespace) -> Report:
    work = job.Job(arguments)
    cloud = work.read()
    index = work.index(cloud)
    with work.stages("normals", len(cloud), " points") as advance:
        fields = compute(index, cloud.points, arguments, advance)
    del index
    to_ply = arguments.output is not None and arguments.output.suffix.lower() == ".ply"
    if to_ply or cloud.fields.keys() >= {*OTHER_NAMES}:
        fields |= {short: fields[name] for short, name in zip(OTHER_NAMES, NORMALS, strict=True)}
    work.plot(lambda suffix: draw(cloud.points, fields, arguments.file.name, suffix))
    work.write(cloud, added=fields)
    return work.report(["k", "radius", "toward"], summarize(fields))
