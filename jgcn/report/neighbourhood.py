"""Draws a node with its neighbours, coloured by how they moved its prediction."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jgcn.report.drawing import fitted, settings

_RAISES, _LOWERS, _OTHER, _CENTRE = "#0072B2", "#D55E00", "#c8c8c8", "#1c1c1c"
_OUTER = 1.55


class Shown(NamedTuple):
    """A node. `effect` is the largest that was measured of it or of its label, or 0."""

    name: str
    label: str | None
    effect: float
    is_neighbour: bool


def draw(
    title: str, nodes: Mapping[int, Shown], edges: Sequence[tuple[int, int]], kind: str
) -> bytes:
    """The first node is the centre. `kind` is png, pdf or svg."""
    centre, *others = nodes
    others.sort(key=lambda node: (str(nodes[node].label), -nodes[node].effect))
    angles = dict(
        zip(others, 2 * np.pi * np.arange(len(others)) / max(len(others), 1), strict=True)
    )
    places = {centre: np.zeros(2)} | {
        node: (1 if nodes[node].is_neighbour else _OUTER) * np.array([np.cos(a), np.sin(a)])
        for node, a in angles.items()
    }
    largest = max(abs(own.effect) for own in nodes.values()) or 1
    with settings():
        figure, content = Figure(figsize=(7.5, 7.8)), io.BytesIO()
        axes = figure.add_axes((0, 0.04, 1, 0.9), xlim=(-2.5, 2.5), ylim=(-2.35, 2.35))
        axes.set_axis_off()
        for ends in edges:
            shade = "#9a9a9a" if centre in ends else "#e2e2e2"
            axes.plot(*np.array([places[end] for end in ends]).T, color=shade, lw=1, zorder=1)
        for node, (name, label, effect, _) in nodes.items():
            colour = _CENTRE if node == centre else _colour(effect)
            size, marker = 9 + 14 * (abs(effect) / largest) ** 0.5, "s" if label else "o"
            axes.plot(*places[node], marker, color=colour, markersize=size)
            if node != centre:
                text = fitted(name, 1.1) + (f"\n{fitted(label, 1.1)}" if label else "")
                _write(axes, places[node], angles[node], text)
        looks = {"raises it": _RAISES, "lowers it": _LOWERS, "little or no effect": _OTHER}
        handles = [Line2D([], [], marker="o", ls="", color=own) for own in looks.values()]
        handles.append(Line2D([], [], marker="s", ls="", color="#555555", fillstyle="none"))
        figure.legend(handles, [*looks, "has a label"], loc="lower center", ncols=4, frameon=False)
        figure.suptitle(fitted(title, 6.3), size=11)
        figure.savefig(content, format=kind, dpi=150)
    return content.getvalue()


def _colour(effect: float) -> str:
    return _RAISES if effect > 0 else _LOWERS if effect < 0 else _OTHER


def _write(axes: Axes, place: np.ndarray, angle: float, text: str) -> None:
    """Outwards from the centre, and never upside down."""
    is_left = np.cos(angle) < 0
    axes.text(
        place[0] + 0.18 * np.cos(angle),
        place[1] + 0.18 * np.sin(angle),
        text,
        size=8,
        rotation=np.degrees(angle) + 180 * is_left,
        rotation_mode="anchor",
        ha="right" if is_left else "left",
        va="center",
    )
