"""Plots, described as data and drawn as SVG. Labels stay text, so the browser's fonts show Thai
and Chinese, and a dollar sign is never read as mathematics."""

import dataclasses
import importlib
import io
import textwrap
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.cells import cell_len

from seqjax.base.terminal import printable

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f3c8d", "#8c6d31")
_DRAWING = threading.Lock()  # Matplotlib's settings are shared by all threads.
_DASHES = ("-", "--", ":", "-.")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "seqjax",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}


@dataclasses.dataclass(frozen=True)
class Line:
    label: str
    x: Any
    y: Any
    band: tuple[Any, ...] | None = None
    muted: bool = False
    points: bool = False


@dataclasses.dataclass(frozen=True)
class Chart:
    lines: Sequence[Line]
    x_label: str
    y_label: str
    title: str = ""
    log_y: bool = False
    log_x: bool = False
    # Names for x = 0, 1, ... Values are then points with error bars, not a curve.
    categories: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Labels:
    """Texts at points of a plane whose axes mean nothing."""

    x: Any
    y: Any
    texts: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Heatmap:
    """Values from 0 to 1, as shades."""

    values: Any
    rows: Sequence[str]
    columns: Sequence[str]
    title: str = ""


@dataclasses.dataclass(frozen=True)
class Figure:
    title: str
    charts: Sequence[Chart | Labels | Heatmap]
    caption: str = ""


# For each kind of chart, the height of a row of them, and the margins.
_ROOM: dict[type, tuple[float, dict[str, Any]]] = {
    Chart: (3.2, {"left": 0.08, "bottom": 0.5, "wspace": 0.22, "hspace": 0.36}),
    Labels: (7.5, {"left": 0.015, "bottom": 0.1}),
    Heatmap: (
        4.8,
        {"left": 0.11, "right": 0.96, "bottom": 0.9, "top": 0.5, "wspace": 0.36, "hspace": 0.45},
    ),
}


def warm_up() -> None:
    """Loads Matplotlib and its fonts in the background, while the caller waits for XLA."""
    threading.Thread(target=importlib.import_module, args=["matplotlib.figure"]).start()


def svg(charts: Sequence[Chart | Labels | Heatmap]) -> str:
    """The charts two to a row, as an <svg> element."""
    import matplotlib
    import matplotlib.figure

    # A long legend would cover the lines, so its chart takes a whole row, with the legend beside.
    is_crowded = any(isinstance(chart, Chart) and _has_long_legend(chart) for chart in charts)
    columns = 1 if is_crowded else min(len(charts), 2)
    rows = -(-len(charts) // columns)
    with _DRAWING, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        # Fixed margins, in inches: an automatic layout would draw everything twice.
        row, margins = _ROOM[type(charts[0])]
        width, height, beside = 10.0, row * rows, columns == 1 and isinstance(charts[0], Chart)
        figure = matplotlib.figure.Figure(figsize=(width, height))
        margins = {"right": 0.68 if beside else 0.985, "top": 0.3} | margins
        margins |= {"bottom": margins["bottom"] / height, "top": 1 - margins["top"] / height}
        grid = figure.add_gridspec(rows, columns, **margins)
        for index, chart in enumerate(charts):
            axes = figure.add_subplot(grid[index])
            if isinstance(chart, Chart):
                _draw(axes, chart, beside)
            else:
                _label(axes, chart) if isinstance(chart, Labels) else _shade(axes, chart)
        text = io.StringIO()
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    drawn = text.getvalue()
    return drawn[drawn.index("<svg") :]


def _has_long_legend(chart: Chart) -> bool:
    widths = [cell_len(line.label) for line in chart.lines]
    return len(widths) > 2 or len(widths) == 2 and sum(widths) > 40


def _label(axes: Any, chart: Labels) -> None:
    axes.plot(chart.x, chart.y, ".", color=_COLOURS[0], markersize=4)
    # A label that would cover another moves up a line. Sizes are shares of the plot.
    (wide, high), placed = np.ptp([chart.x, chart.y], axis=1), list[tuple]()
    for y, x, text in sorted(zip(chart.y, chart.x, chart.texts, strict=True)):
        right = x + 0.009 * wide * cell_len(text)
        for below, start, end in sorted(placed):
            if abs(y - below) < 0.02 * high and x < end and start < right:
                y = below + 0.02 * high
        placed.append((y, x, right))
        axes.annotate(
            printable(text),
            (x, y),
            (3, 0),
            textcoords="offset points",
            fontsize=8,
            annotation_clip=False,
        )
    axes.margins(0.07)
    axes.set_axis_off()


def _shade(axes: Any, chart: Heatmap) -> None:
    import matplotlib

    shades = matplotlib.colormaps["Blues"].resampled(20)  # With more, the scale would be a bitmap.
    mesh = axes.pcolormesh(chart.values, cmap=shades, vmin=0, vmax=1)
    axes.figure.colorbar(mesh, ticks=[0, 0.5, 1], fraction=0.04, pad=0.02)
    # Slanted, since marks above and below Thai letters are hard to read on their side.
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    for axis, names, how in ((axes.xaxis, chart.columns, slanted), (axes.yaxis, chart.rows, {})):
        axis.set_ticks([i + 0.5 for i in range(len(names))], map(printable, names), **how)
    title = textwrap.fill(printable(chart.title), 52, max_lines=2, placeholder="…")
    axes.set_title(title, fontsize=9, loc="left")
    axes.invert_yaxis()
    axes.grid(False)


def _draw(axes: Any, chart: Chart, legend_beside: bool) -> None:
    handles, coloured = [], 0
    for index, line in enumerate(chart.lines):
        colour, dashes = _COLOURS[coloured % len(_COLOURS)], _DASHES[coloured // len(_COLOURS) % 4]
        if line.muted:
            colour, dashes = "#666666", _DASHES[(index - coloured) % 4]
        coloured += not line.muted
        as_points = line.points or bool(chart.categories) or len(line.x) == 1
        marker = "x" if line.muted else "os^D"[_DASHES.index(dashes)]
        style = {"marker": marker, "linestyle": ""} if as_points else {"linestyle": dashes}
        handles += axes.plot(line.x, line.y, color=colour, linewidth=1.4, **style)
        if line.band and as_points:
            axes.vlines(line.x, *line.band, color=colour)
        elif line.band:
            axes.fill_between(line.x, *line.band, color=colour, alpha=0.18, linewidth=0)
    axes.set(xlabel=printable(chart.x_label), ylabel=printable(chart.y_label))
    axes.set_title(printable(chart.title), fontsize=9, loc="left")
    axes.set_xscale("log" if chart.log_x else "linear")
    axes.set_yscale("log" if chart.log_y else "linear")
    for axis in [axes.xaxis] * chart.log_x + [axes.yaxis] * chart.log_y:
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    if chart.categories:
        axes.set_xticks(range(len(chart.categories)), map(printable, chart.categories))
        axes.set_xlim(-0.5, len(chart.categories) - 0.5)
    elif not chart.log_x and all((np.mod(line.x, 1) == 0).all() for line in chart.lines):
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if len(handles) > 1:
        labels = [textwrap.fill(printable(line.label), 48) for line in chart.lines]
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        if not legend_beside:
            axes.margins(y=0.16)  # Room for the legend, clear of the lines.
            place = {"ncols": 2, "borderaxespad": 0}
        axes.legend(handles, labels, **place, fontsize=8, framealpha=0.7, edgecolor="none")
