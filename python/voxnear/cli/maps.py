"""Maps of a point cloud, as the bytes of a file.

A map is an image in which each pixel shows one of the points that fall in it, so its cost and its
size do not grow with the cloud.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxnear._extras import need
from voxnear._files.cloud import row_chunks
from voxnear.cli import pictures

_SAMPLE_POINTS = 200_000
_MOST_PIXELS = 1000  # along the longer side
_POINTS_PER_PIXEL = 2.5  # with fewer, a surface is full of holes
_STRAY_SHARE = 0.002
_MOST_DOTS = 20_000
_HISTOGRAM_INCHES = 1.9
_MARK = "#d62728"
_CHANGE = ["0.8", "#f9b641", _MARK, "#3b0f70"]  # no change is grey, which shows on white


class _View(NamedTuple):
    """A rectangle of square pixels along two axes. The third points at the viewer."""

    across: int
    up: int
    low: NDArray[Any]
    step: float
    shape: tuple[int, int]  # columns and rows

    @property
    def depth(self) -> int:
        return 3 - self.across - self.up

    @property
    def extent(self) -> tuple[float, float, float, float]:
        high = self.low + self.step * np.array(self.shape)
        return self.low[0], high[0], self.low[1], high[1]

    @property
    def inches(self) -> tuple[float, float]:
        return pictures.panel_inches(*self.shape)

    def pixels(self, points: NDArray[Any]) -> NDArray[Any]:
        """Each point's pixel, or -1 if it has none."""
        with np.errstate(all="ignore"):
            column, row = np.floor((points[:, [self.across, self.up]] - self.low) / self.step).T
            inside = (column >= 0) & (column < self.shape[0]) & (row >= 0) & (row < self.shape[1])
            return np.where(inside, row * self.shape[0] + column, -1).astype(np.int64)

    def image(self, points: NDArray[Any], values: NDArray[Any], ranks: NDArray[Any]) -> Any:
        """For each pixel, the value of its point of the highest rank."""
        best, image = (np.full(math.prod(self.shape) + 1, fill) for fill in (-np.inf, np.nan))
        for rows in row_chunks(len(points)):
            pixels, rank = self.pixels(points[rows]), ranks[rows].astype(np.float64)
            pixels[np.isnan(rank)] = -1
            with np.errstate(invalid="ignore"):
                np.maximum.at(best, pixels, rank)
            wins = rank == best[pixels]
            image[pixels[wins]] = values[rows][wins]
        return np.ma.masked_invalid(image[:-1].reshape(self.shape[::-1]))


def _bounds(points: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """A sample, and the box of the cloud less any strays that would make the rest a speck."""
    sample = points[:: len(points) // _SAMPLE_POINTS + 1].astype(np.float64)
    sample = sample[np.isfinite(sample).all(axis=1)]
    if len(sample) == 0:
        return sample, np.array([[0.0] * 3, [1.0] * 3])
    core = np.quantile(sample, [_STRAY_SHARE, 1 - _STRAY_SHARE], axis=0)
    reach = np.ptp(core, axis=0).max() / 2
    low = np.fmax([np.fmin.reduce(axis) for axis in points.T], core[0] - reach)
    high = np.fmin([np.fmax.reduce(axis) for axis in points.T], core[1] + reach)
    is_cut = np.array([low == core[0] - reach, high == core[1] + reach])
    return sample, np.where(is_cut, core + np.array([[-0.2], [0.2]]) * reach, [low, high])


def _view(points: NDArray[Any], axes: Sequence[int] | None = None) -> _View:
    """From above, unless the cloud is much thinner from another side, as a wall is."""
    sample, box = _bounds(points)
    spans = box[1] - box[0]
    depth = int(np.argmin(spans)) if spans.min() < spans[2] / 2 else 2
    across, up = axes or [axis for axis in range(3) if axis != depth]
    low, spans = box[0, [across, up]], spans[[across, up]]
    longest = float(spans.max()) or 1.0

    def with_step(step: float) -> _View:
        # A margin keeps the outermost points, and a cloud with no width, in sight.
        shape = np.maximum(spans, longest / 30) // step + 3
        return _View(
            across, up, low + (spans - shape * step) / 2, step, (int(shape[0]), int(shape[1]))
        )

    coarse = with_step(longest / 100)
    counts = np.unique(coarse.pixels(sample), return_counts=True)[1]
    usual = float(np.median(counts)) * len(points) / len(sample) if len(sample) else 1.0
    spacing = coarse.step * math.sqrt(_POINTS_PER_PIXEL / usual)
    return with_step(min(max(spacing, longest / _MOST_PIXELS), coarse.step))


def _figure(title: str, width: float, heights: list[float]) -> tuple[Any, Any]:
    """Panels above each other, of these sizes in inches."""
    figure = pictures.new_figure(max(width + 1.7, 5.5), sum(heights) + 0.6 * len(heights) + 0.4)
    figure.suptitle(pictures.plain_text(title, 90), fontsize="medium", wrap=True)
    return figure, figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]


def _show(axes: Any, view: _View, image: Any, label: str | None = None, **style: Any) -> None:
    extend = style.pop("extend", "neither")
    drawn = axes.imshow(image, origin="lower", extent=view.extent, interpolation="nearest", **style)
    pictures.label_map(axes, view.across, view.up, view.inches)
    if label is not None:
        pictures.add_scale(axes, drawn, label, view.inches, extend)


def _range(image: Any) -> dict[str, float]:
    """The limits of a colour scale that a few extreme pixels do not stretch."""
    low, high = np.quantile(image.compressed(), [0.005, 0.995]) if image.count() else (0, 1)
    return {"vmin": low, "vmax": high}


def _front(view: _View, points: NDArray[Any]) -> NDArray[Any]:
    """How near the viewer the points are. With x across and z up, y points away."""
    return -points[:, 1] if view.depth == 1 else points[:, view.depth]


def draw_heights(points: NDArray[Any], title: str, suffix: str) -> bytes:
    view = _view(points)
    figure, (axes,) = _figure(title, view.inches[0], [view.inches[1]])
    image = view.image(points, points[:, view.depth], _front(view, points))
    _show(axes, view, image, "xyz"[view.depth], **_range(image))
    return pictures.render(figure, suffix)


def draw_slopes(points: NDArray[Any], degrees: NDArray[Any], title: str, suffix: str) -> bytes:
    view = _view(points)
    figure, (axes,) = _figure(title, view.inches[0], [view.inches[1]])
    image = view.image(points, degrees, _front(view, points))
    _show(axes, view, image, "degrees", cmap="cividis", vmin=0, vmax=90)
    return pictures.render(figure, suffix)


def draw_labels(points: NDArray[Any], labels: NDArray[Any], title: str, suffix: str) -> bytes:
    """Each cluster in a colour, and noise in grey behind them."""
    view = _view(points)
    figure, (axes,) = _figure(title, view.inches[0], [view.inches[1]])
    front = np.where(labels < 0, -np.inf, _front(view, points))
    image = view.image(points, labels, front)
    matplotlib = need("matplotlib", "--plot")
    colours = [c for c in matplotlib.colormaps["tab20"].colors if max(c) - min(c) > 0.05]
    palette = matplotlib.colors.ListedColormap(colours[::2] + colours[1::2]).with_extremes(
        under="0.82"
    )
    image = np.ma.where(image < 0, -1, image % len(colours))
    _show(axes, view, image, cmap=palette, vmin=-0.5, vmax=len(colours) - 0.5)
    return pictures.render(figure, suffix)


def draw_marked(points: NDArray[Any], marked: NDArray[Any], title: str, suffix: str) -> bytes:
    """The marked points in red on the others in grey, from above and from the side."""
    top = _view(points)
    is_wide = top.shape[0] >= top.shape[1]
    views = [top, _view(points, [top.across if is_wide else top.up, top.depth])]
    width = max(top.inches[0], 4)
    heights = [top.inches[1], min(max(width * views[1].shape[1] / views[1].shape[0], 1.4), 3)]
    figure, panels = _figure(title, width - 0.8, heights)
    dots = points[marked]
    dots = dots[np.isfinite(dots).all(axis=1)]
    for axes, view in zip(panels, views, strict=True):
        front = np.where(marked, np.nan, _front(view, points))
        image = view.image(points, front, front)
        limits = _range(image)
        span = limits["vmax"] - limits["vmin"] or 1
        _show(
            axes,
            view,
            image,
            cmap="Greys",
            vmin=limits["vmin"] - span / 2,
            vmax=limits["vmax"] + span,
        )
        pixels = view.pixels(dots)
        shown = dots[pixels >= 0]
        if len(shown) > _MOST_DOTS:  # one for each pixel
            shown = shown[np.unique(pixels[pixels >= 0], return_index=True)[1]]
        size = min(9, max(0.3, 60 / math.sqrt(len(shown) + 1)))
        axes.scatter(
            *shown[:, [view.across, view.up]].T, size, _MARK, linewidths=0, rasterized=True
        )
        axes.set(xlim=view.extent[:2], ylim=view.extent[2:])
        if len(outside := pixels[pixels < 0]):
            axes.set_title(f"{len(outside):,} of them lie outside", fontsize="small", loc="right")
    panels[1].set_aspect("auto")
    pictures.label_map(panels[1], views[1].across, views[1].up, (width, heights[1]))
    return pictures.render(figure, suffix)


def draw_distances(points: NDArray[Any], distances: NDArray[Any], title: str, suffix: str) -> bytes:
    """The greatest distance in each pixel, and a histogram of all."""
    view = _view(points)
    figure, (axes, below) = _figure(title, view.inches[0], [view.inches[1], _HISTOGRAM_INCHES])
    image = view.image(points, distances, distances)
    top = _range(image)["vmax"] or (image.max() if image.count() else 0) or 1
    colours = need("matplotlib.colors", "--plot").LinearSegmentedColormap.from_list("", _CHANGE)
    _show(axes, view, image, "distance", cmap=colours, vmin=0, vmax=top, extend="max")
    pictures.plot_histogram(below, [distances], "distance", "points", top)
    return pictures.render(figure, suffix)
