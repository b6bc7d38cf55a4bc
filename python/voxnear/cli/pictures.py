"""The pictures of --plot, as the bytes of a file."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxnear import GridBatch
from voxnear._extras import need
from voxnear._files.cloud import row_chunks
from voxnear.cli.report import printable

_MOST_PANELS = 12
_MOST_CURVES = 10  # as many as there are colours
_PIXELS = 500  # along a panel's longer side
_WIDEST_INCHES, _TALLEST_INCHES = 7.5, 6.0
_BINS = 60
_SPIKE = 8  # times the height of a bin that is taller than most
_SHOWN_SHARE = 0.99  # a few far outliers would squeeze everything else into one bin


def new_figure(width: float, height: float) -> Any:
    module = need("matplotlib.figure", "--plot")
    return module.Figure(figsize=(width, height), layout="compressed")


def render(figure: Any, suffix: str) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # names may be in any script
        figure.savefig(content, format=suffix[1:].lower(), dpi=130, bbox_inches="tight")
    return content.getvalue()


def plain_text(name: str, longest: int = 40) -> str:
    """A file's name as plain text: two dollar signs would start a formula."""
    name = printable(name)
    if len(name) > longest:
        name = f"{name[: longest // 2]}...{name[3 - longest // 2 :]}"
    return name.replace("$", r"\$")


def panel_inches(width: float, height: float) -> tuple[float, float]:
    """The size of a map of these proportions."""
    scale = min(_WIDEST_INCHES / width, _TALLEST_INCHES / height)
    return width * scale, height * scale


def label_map(axes: Any, across: int, up: int, inches: tuple[float, float]) -> None:
    axes.set(xlabel="xyz"[across], ylabel="xyz"[up])
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.tick_params(labelsize="small")
    axes.locator_params(axis="x", nbins=max(1, int(inches[0] / 1.1)), min_n_ticks=1)
    axes.locator_params(
        axis="y", nbins=max(1, int(inches[1] / 0.5)), min_n_ticks=1 + (inches[1] > 0.8)
    )


def add_scale(
    axes: Any, drawn: Any, label: str, inches: tuple[float, float], extend: str = "neither"
) -> None:
    """A colour bar as tall as its map, or tall enough to read."""
    height = max(1, 1 / inches[1])
    beside = axes.inset_axes([1 + 0.1 / inches[0], (1 - height) / 2, 0.15 / inches[0], height])
    axes.figure.colorbar(drawn, cax=beside, label=label, extend=extend)
    beside.tick_params(labelsize="small")
    beside.ticklabel_format(useOffset=False)


class _Panel(NamedTuple):
    """A member along the axis on which it is thinnest. A pixel has its nearest voxel's place."""

    image: Any
    extent: tuple[float, float, float, float]
    axes: tuple[int, int, int]  # across, up, and in depth

    def inches(self, scale: float) -> tuple[float, float]:
        left, right, bottom, top = self.extent
        width, height = panel_inches(right - left, top - bottom)
        return max(width * scale, 0.2), max(height * scale, 0.2)


def _panel(member: GridBatch) -> _Panel:
    if member.num_voxels == 0:
        return _Panel(None, (0, 3, 0, 1), (0, 1, 2))
    coords = member.coords()
    low = np.array([axis.min() for axis in coords.T], np.int64)
    extent = [axis.max() for axis in coords.T] - low + 1
    size, origin = member.voxel_size[0], member.origin[0]
    depth = 2 - int(np.argmin((extent * size)[::-1]))
    across, up = (axis for axis in range(3) if axis != depth)

    step = math.ceil(max(extent[across], extent[up]) / _PIXELS)
    pixels = -(-extent // step)
    image = np.full(pixels[up] * pixels[across], -np.inf)
    for rows in row_chunks(len(coords)):
        row, column = ((coords[rows, axis] - low[axis]) // step for axis in (up, across))
        places = origin[depth] + size[depth] * coords[rows, depth]
        np.maximum.at(image, row * pixels[across] + column, places)
    start = origin + size * (low - 0.5)
    end = start + size * step * pixels
    return _Panel(
        np.ma.masked_invalid(image.reshape(pixels[up], -1)),
        (start[across], end[across], start[up], end[up]),
        (across, up, depth),
    )


def _draw_member(axes: Any, member: GridBatch, panel: _Panel, scale: float) -> None:
    title = f"{plain_text(member.names[0])}\n{member.num_voxels:,} voxels"
    axes.set_title(title, fontsize="medium")
    if panel.image is None:
        axes.set_axis_off()
        return
    drawn = axes.imshow(panel.image, origin="lower", extent=panel.extent, interpolation="nearest")
    across, up, depth = panel.axes
    label_map(axes, across, up, panel.inches(scale))
    add_scale(axes, drawn, "xyz"[depth], panel.inches(scale))


def draw_grids(grid: GridBatch, suffix: str) -> bytes:
    shown = min(len(grid), _MOST_PANELS)
    rows = math.ceil(shown / 3)
    columns = math.ceil(shown / rows)
    sizes = np.zeros((rows * columns, 2))
    panels, scale = [_panel(grid[index]) for index in range(shown)], 1 if shown == 1 else 0.6
    sizes[:shown] = [panel.inches(scale) for panel in panels]
    # Each row and column of panels is as large as its largest map.
    widths = sizes[:, 0].reshape(rows, columns).max(axis=0)
    heights = sizes[:, 1].reshape(rows, columns).max(axis=1)
    figure = new_figure(np.maximum(widths + 1.9, 3.5).sum(), (np.maximum(heights, 0.6) + 1.2).sum())
    places = figure.add_gridspec(rows, columns, width_ratios=widths, height_ratios=heights)
    for index, panel in enumerate(panels):
        _draw_member(figure.add_subplot(places[index]), grid[index], panel, scale)
    if shown < len(grid):
        figure.suptitle(f"The first {shown} of {len(grid):,} grids")
    return render(figure, suffix)


def plot_histogram(
    axes: Any, parts: Sequence[NDArray[Any]], label: str, counted: str, least_top: float = 0
) -> list[Any]:
    """A curve for each part. The scale is logarithmic if one bin would flatten the rest."""
    everything = np.concatenate(parts)
    finite = everything[np.isfinite(everything)]
    top = float(np.quantile(finite, _SHOWN_SHARE, method="higher")) if len(finite) else 0.0
    top = max(top, least_top)
    if everything.dtype.kind == "f":
        edges = np.linspace(0, top or 1, _BINS + 1)
    else:
        width = int(top) // _BINS + 1
        edges = np.arange(0, top + width + 1, width) - 0.5
        axes.locator_params(axis="x", integer=True)
    counts = [np.histogram(part, edges)[0] for part in parts]
    curves = [axes.stairs(each, edges, linewidth=1.5, fill=len(parts) == 1) for each in counts]
    filled = np.concatenate(counts)[np.concatenate(counts) > 0]
    if len(filled) > 1 and filled.max() > _SPIKE * np.quantile(filled, 0.75, method="lower"):
        axes.set_yscale("log")
        axes.set_ylim(bottom=0.7)
    if beyond := int((everything > edges[-1]).sum()):
        label += f" ({beyond:,} of {len(everything):,} {counted} lie further right)"
    axes.set(xlabel=label, ylabel=counted, xlim=(edges[0], edges[-1]))
    axes.tick_params(labelsize="small")
    return curves


def draw_histogram(
    names: Sequence[str], parts: Sequence[NDArray[Any]], label: str, suffix: str
) -> bytes:
    """One curve for each file's values, or one for all if there are many files."""
    if len(parts) > _MOST_CURVES:
        names, parts = [f"all {len(parts):,} files"], [np.concatenate(parts)]
    figure = new_figure(8, 4.5)
    axes = figure.add_subplot()
    curves = plot_histogram(axes, parts, label, "queries")
    # Given apart, so that a name that starts with an underscore is not left out.
    axes.legend(curves, [plain_text(name) for name in names])
    return render(figure, suffix)
