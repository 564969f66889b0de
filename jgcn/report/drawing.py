"""Draws a `Chart`. The layout is fixed in inches, since matplotlib's own takes extra passes."""

import contextlib
import io
import math
import re
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jgcn.report.formats import one_line
from jgcn.report.section import Chart
from jgcn.results.figures import Line, Panel
from jgcn.results.palette import Style

_DPI = 150
_PANEL_WIDTH, _LONE_WIDTH, _PANEL_HEIGHT = 4.3, 5.6, 3.0
_LEFT, _RIGHT, _BOTTOM, _TOP = 0.9, 0.1, 0.55, 0.35
_LEGEND_ROW, _LEGEND_HANDLE, _CHARACTER = 0.205, 0.6, 0.078
_WIDEST_NAME = 2.2  # Of a bar.
_MOST_MARKERS, _MOST_DEPTH_TICKS = 16, 10
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "pdf.fonttype": 42,  # TrueType. Venues refuse the default, Type 3.
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "legend.fontsize": 9,
    "lines.linewidth": 1.5,
    "lines.markersize": 5,
}


class _Shown(Figure):
    """A notebook shows a plain figure only after pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


@contextlib.contextmanager
def settings() -> Iterator[None]:
    """Our look, whatever the user's matplotlibrc says."""
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    with matplotlib.rc_context(defaults | _SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables have the name in full.
        yield


def draw(chart: Chart) -> dict[str, bytes]:
    """Returns the chart as "png" and as "pdf"."""
    with settings():
        figure, png, pdf = make_figure(chart), io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


def make_figure(chart: Chart) -> Figure:
    columns, rows = min(len(chart.panels), 2), math.ceil(len(chart.panels) / 2)
    cell = _PANEL_WIDTH if columns == 2 else _LONE_WIDTH
    width, entries = cell * columns, dict[str, Style]()
    for line in (line for panel in chart.panels for line in panel.lines if line.label):
        entries.setdefault(line.label, line.style)
    labels = [fitted(label, width - 2 * _LEGEND_HANDLE) for label in entries]
    legend_columns = _legend_columns(labels, width)
    legend_rows = math.ceil(len(labels) / legend_columns)
    height = rows * _PANEL_HEIGHT + (legend_rows * _LEGEND_ROW + 0.15 if labels else 0)

    figure = _Shown(figsize=(width, height))
    for position, panel in enumerate(chart.panels):
        row, column = divmod(position, 2)
        names = [fitted(name, _WIDEST_NAME) for name in panel.bars]
        margin = max([_LEFT, *(0.2 + _CHARACTER * len(name) for name in names)])
        inner = (cell - margin - _RIGHT, _PANEL_HEIGHT - _BOTTOM - (_RIGHT if names else _TOP))
        left, bottom = column * cell + margin, (rows - 1 - row) * _PANEL_HEIGHT + _BOTTOM
        axes = figure.add_axes((left / width, bottom / height, inner[0] / width, inner[1] / height))
        axes.set_title(fitted(panel.title, inner[0]))
        axes.set_xlabel(one_line(panel.x_label))
        axes.set_ylabel(one_line(panel.y_label))
        axes.xaxis.set_label_coords(0.5, -0.3 / inner[1])
        axes.yaxis.set_label_coords(-0.7 / inner[0], 0.5)
        if names:
            _fill_bars(axes, panel.lines[0], names)
        else:
            _fill(axes, panel)
    if labels:
        figure.legend(
            [Line2D([], [], **_look(style)) for style in entries.values()],
            [f" {label}" for label in labels],  # A label that starts with "_" would be left out.
            loc="upper center",
            ncols=legend_columns,
            frameon=False,
            handlelength=2.6,
            handletextpad=0.3,
            columnspacing=1.2,
        )
    return figure


def _legend_columns(labels: list[str], width: float) -> int:
    """The fewest columns that give the fewest rows within the width."""
    widths = np.array([_LEGEND_HANDLE + _CHARACTER * len(label) for label in labels])
    for rows in range(1, len(labels)):
        columns = math.ceil(len(labels) / rows)
        if sum(column.max() for column in np.array_split(widths, columns)) <= width:
            return columns
    return 1


def _fill_bars(axes: Axes, line: Line, names: list[str]) -> None:
    places = range(len(names))
    axes.barh(places, line.x, 0.66, xerr=line.spread, color=line.style.color, error_kw={"lw": 1})
    axes.axvline(0, color="#888888", lw=0.8)
    axes.set_yticks(places, names)
    axes.set_ylim(max(len(names), 4) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.yaxis.grid(False)
    axes.xaxis.grid(True)
    axes.xaxis.set_major_formatter(ticker.FuncFormatter(_tick_label))


def _fill(axes: Axes, panel: Panel) -> None:
    xs, ys = [np.empty(0)], [np.empty(0)]
    for line in panel.lines:
        x, y = np.asarray(line.x, float), np.asarray(line.y, float)
        shown = (np.abs(y) < 1e200) & ((y > 0) | (not panel.log_y))
        y, look = np.where(shown, y, np.nan), _look(line.style)
        if shown.sum() == 1 and not line.style.marker:
            look["marker"] = "."
        axes.plot(x, y, markevery=max(math.ceil(len(x) / _MOST_MARKERS), 1), **look)
        if line.spread is not None:
            spread, breaks = np.asarray(line.spread, float), np.full(len(x), np.nan)
            ends = np.column_stack([y - spread, y + spread, breaks]).ravel()
            axes.plot(np.repeat(x, 3), ends, color=line.style.color, lw=1, marker="_", alpha=0.6)
        xs.append(x)
        ys.append(y[shown])
    x, y = np.unique(np.concatenate(xs)), np.concatenate(ys)
    if not len(y):
        axes.text(0.5, 0.5, "no finite values", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
        return
    if panel.log_y and y.max() > 20 * y.min():
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(ticker.LogLocator(numticks=6))
    else:
        axes.yaxis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
    if panel.depth_axis:
        if x[0] > 0 and x[-1] >= 8 * x[0] and np.ptp(np.diff(x, prepend=2 * x[0] - x[1])) > 0:
            axes.set_xscale("log")
        axes.xaxis.set_major_locator(ticker.FixedLocator(list(x), nbins=_MOST_DEPTH_TICKS))
    else:
        whole = bool(np.all(x % 1 == 0))
        locator = ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
        axes.xaxis.set_major_locator(locator)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(ticker.FuncFormatter(_tick_label))
        axis.set_minor_locator(ticker.NullLocator())


def _tick_label(value: float, _: int) -> str:
    return re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.5g}").replace("-", "−")


def _look(style: Style) -> dict[str, Any]:
    return {"color": style.color, "linestyle": style.dash, "marker": style.marker}


def fitted(text: str, inches: float) -> str:
    """Cuts the middle out of a text that is too long. Variants differ at their ends."""
    text, room = one_line(text), int(inches / _CHARACTER)
    return text if len(text) <= room else f"{text[: room // 3]}…{text[1 - 2 * room // 3 :]}"
