"""The pictures of --plot, as the bytes of a file."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear import GridBatch
from voxnear._extras import need
from voxnear.cli.report import printable

_MOST_PANELS = 12
_MOST_CURVES = 10  # as many as there are colours
_PIXELS = 500  # along a panel's longer side
_BINS = 60
_SHOWN_SHARE = 0.99  # a few far outliers would squeeze everything else into one bin


def _figure(width: float, height: float) -> Any:
    module = need("matplotlib.figure", "--plot")
    return module.Figure(figsize=(width, height), layout="constrained")


def _render(figure: Any, suffix: str) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # names may be in any script
        figure.savefig(content, format=suffix[1:].lower(), dpi=130)
    return content.getvalue()


def _label(name: str) -> str:
    """A file's name as plain text: two dollar signs would start a formula."""
    name = printable(name)
    return (name if len(name) <= 40 else f"{name[:20]}...{name[-17:]}").replace("$", r"\$")


def _draw_member(axes: Any, member: GridBatch) -> None:
    """A view along the axis on which the member is thinnest, coloured by the nearest voxel."""
    axes.set_title(f"{_label(member.names[0])}\n{member.num_voxels:,} voxels", fontsize="medium")
    if member.num_voxels == 0:
        axes.set_axis_off()
        return
    coords = member.coords()
    low = coords.min(axis=0).astype(np.int64)
    extent = coords.max(axis=0) - low + 1
    size, origin = member.voxel_size[0], member.origin[0]
    depth = 2 - int(np.argmin((extent * size)[::-1]))
    across, up = (axis for axis in range(3) if axis != depth)

    step = math.ceil(max(extent[across], extent[up]) / _PIXELS)
    pixels = -(-extent // step)
    image = np.full((pixels[up], pixels[across]), -np.inf)
    where = tuple((coords[:, axis] - low[axis]) // step for axis in (up, across))
    np.maximum.at(image, where, origin[depth] + size[depth] * coords[:, depth])
    start = origin + size * (low - 0.5)
    end = start + size * step * pixels
    drawn = axes.imshow(
        np.ma.masked_invalid(image),
        origin="lower",
        extent=(start[across], end[across], start[up], end[up]),
        interpolation="nearest",
    )
    axes.set(xlabel="xyz"[across], ylabel="xyz"[up])
    axes.set_aspect("equal", adjustable="datalim")
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.locator_params(nbins=4)
    axes.figure.colorbar(drawn, ax=axes, label="xyz"[depth], shrink=0.8)


def draw_grids(grid: GridBatch, suffix: str) -> bytes:
    shown = min(len(grid), _MOST_PANELS)
    rows = math.ceil(shown / 3)
    columns = math.ceil(shown / rows)
    figure = _figure(5.6 * columns, 5 * rows)
    for index in range(shown):
        _draw_member(figure.add_subplot(rows, columns, index + 1), grid[index])
    if shown < len(grid):
        figure.suptitle(f"The first {shown} of {len(grid):,} grids")
    return _render(figure, suffix)


def draw_histogram(
    names: Sequence[str], parts: Sequence[NDArray[Any]], label: str, suffix: str
) -> bytes:
    """One curve for each file's values, or one for all if there are many files."""
    if len(parts) > _MOST_CURVES:
        names, parts = [f"all {len(parts):,} files"], [np.concatenate(parts)]
    everything = np.concatenate(parts)
    finite = everything[np.isfinite(everything)]
    top = float(np.quantile(finite, _SHOWN_SHARE, method="higher")) if len(finite) else 0.0
    if everything.dtype.kind == "f":
        edges = np.linspace(0, top or 1, _BINS + 1)
    else:
        width = int(top) // _BINS + 1
        edges = np.arange(0, top + width + 1, width) - 0.5

    figure = _figure(8, 4.5)
    axes = figure.add_subplot()
    curves = [axes.stairs(np.histogram(part, edges)[0], edges, linewidth=1.5) for part in parts]
    # Given apart, so that a name that starts with an underscore is not left out.
    axes.legend(curves, [_label(name) for name in names])
    if beyond := int((everything > edges[-1]).sum()):
        label += f" ({beyond:,} of {len(everything):,} queries lie further right)"
    axes.set(xlabel=label, ylabel="queries", xlim=(edges[0], edges[-1]))
    if everything.dtype.kind != "f":
        axes.locator_params(axis="x", integer=True)
    return _render(figure, suffix)
