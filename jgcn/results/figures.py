"""The lines and panels of a figure, which a claim stores and the report draws."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from numpy.typing import ArrayLike

from jgcn.results.palette import Style


class Line(NamedTuple):
    """A series. Values that are not finite leave a gap.

    Attributes:
        label: its entry in the chart's legend, which lists each label once. "" makes none.
        style: from `Palette.style`; `_replace(dash="--", marker="")` varies it.
        x: [n].
        y: [n].
        spread: [n]. Draws a bar from y − spread to y + spread.
    """

    label: str
    style: Style
    x: ArrayLike
    y: ArrayLike
    spread: ArrayLike | None = None


class Panel(NamedTuple):
    """One pair of axes. `depth_axis` puts the ticks at the x values, by ratio if they span much.

    `bars` makes each x of its one line a bar with that name, whose `spread` lies along it.
    """

    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    log_y: bool = False
    depth_axis: bool = False
    bars: Sequence[str] = ()
