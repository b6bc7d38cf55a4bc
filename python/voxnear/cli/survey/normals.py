"""Add each point's surface normal, as normal_x, normal_y and normal_z."""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray

import voxnear
from voxnear._files.cloud import Fields, row_chunks
from voxnear.cli import maps, options
from voxnear.cli.report import Report
from voxnear.cli.survey import job

EXAMPLES = """\
examples:
  voxnear normals scan.laz -o normals.laz --plot slope.png
  voxnear normals room.ply -k 30 --radius 0.1 --toward 0,0,1.5 --features -o normals.ply

With eigenvalues a <= b <= c, --features adds linearity (c - b) / c, planarity (b - a) / c,
sphericity a / c, curvature a / (a + b + c), and verticality 1 - |normal_z|."""

_NORMALS = ("normal_x", "normal_y", "normal_z")
_FEATURES = ("linearity", "planarity", "sphericity", "curvature", "verticality")
_OTHER_NAMES = ("nx", "ny", "nz")  # the only ones that programs look for in PLY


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
    add("--features", action="store_true", help=f"also add {', '.join(_FEATURES)}")
    job.add_shared(parser, "a map of the slope")


def fields_of(normals: NDArray[Any], eigenvalues: NDArray[Any], with_features: bool) -> Fields:
    """The float32 fields of these rows."""
    names = _NORMALS + _FEATURES * with_features
    table = np.empty((len(names), len(normals)), np.float32)
    for rows in row_chunks(len(normals)):
        table[:3, rows] = normals[rows].T
        if with_features:
            a, b, c = eigenvalues[rows].T
            with np.errstate(invalid="ignore"):  # one repeated point has no shape
                table[3:7, rows] = (c - b) / c, (b - a) / c, a / c, a / (a + b + c)
            table[7, rows] = 1 - np.abs(normals[rows, 2])
    return dict(zip(names, table, strict=True))


def compute(points: NDArray[Any], fit: dict[str, Any], with_features: bool, device: str) -> Fields:
    """`fit` has the k, radius and toward of `voxnear.normals`."""
    return fields_of(*voxnear.normals(points, device=device, **fit), with_features)


def _slopes(normal_z: NDArray[Any]) -> NDArray[Any]:
    degrees: NDArray[Any] = np.degrees(np.arccos(np.minimum(np.abs(normal_z), 1)))
    return degrees


def summarize(fields: Fields) -> Report:
    upward = fields["normal_z"]
    slopes = _slopes(upward[~np.isnan(upward)])
    median = float(np.median(slopes, overwrite_input=True)) if len(slopes) else float("nan")
    facts = {"points": len(upward), "normals": len(slopes), "median_slope": median}
    lines = [f"found normals for {job.share(len(slopes), len(upward))}"]
    if len(slopes) > 0:
        lines[0] += f"; the median slope is {median:.1f} degrees"
    if len(slopes) < len(upward):
        lines.append("the others have NaN: they are not finite, or have too few neighbours")
    return Report({**facts, "added": list(fields)}, lines)


def draw(points: NDArray[Any], fields: Fields, name: str, suffix: str) -> bytes:
    return maps.draw_slopes(points, _slopes(fields["normal_z"]), f"{name}: slope", suffix)


def run(arguments: argparse.Namespace) -> Report:
    work = job.Job(arguments)
    cloud = work.read()
    fit = {name: getattr(arguments, name) for name in ("k", "radius", "toward")}
    with work.stages("normals"):
        fields = compute(cloud.points, fit, arguments.features, work.device)
    to_ply = arguments.output is not None and arguments.output.suffix.lower() == ".ply"
    if to_ply or cloud.fields.keys() >= {*_OTHER_NAMES}:
        fields |= {short: fields[name] for short, name in zip(_OTHER_NAMES, _NORMALS, strict=True)}
    work.plot(lambda suffix: draw(cloud.points, fields, arguments.file.name, suffix))
    work.write(cloud, added=fields)
    return work.report(list(fit), summarize(fields))
