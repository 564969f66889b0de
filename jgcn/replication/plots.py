"""The lines of the redrawn figures."""

import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from jgcn.results.figures import Line
from jgcn.results.palette import Palette, Style, ramp
from jgcn.sweep.grid import ModelSpec

_MOST_POINTS = 200


def lines(
    series: Mapping[str, np.ndarray],
    x: ArrayLike | None = None,
    models: Mapping[str, ModelSpec] | None = None,
    marked: bool = True,
) -> list[Line]:
    """A line per label through the means of [seeds, points].

    Args:
        series: by label.
        x: [points]. By default the epochs.
        models: by label, the model whose colour it takes. Without it, colours follow the order.
        marked: gives the points of `x` markers and deviations.
    """
    found = []
    for (label, values), style in zip(series.items(), _styles(series, models), strict=True):
        with warnings.catch_warnings(action="ignore"):  # Every seed may have diverged.
            mean, deviation = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        if marked and x is not None:
            found.append(Line(label, style, np.asarray(x), mean, deviation))
        else:
            at = np.unique(np.linspace(0, len(mean) - 1, _MOST_POINTS).astype(int))
            places = at + 1 if x is None else np.asarray(x)[at]
            found.append(Line(label, style._replace(marker=""), places, mean[at]))
    return found


def _styles(series: Mapping[str, ArrayLike], models: Mapping[str, ModelSpec] | None) -> list[Style]:
    if models is None:
        return ramp(len(series))
    names, palette = [models[label].name for label in series], Palette()
    return [palette.style(name, names[:i].count(name)) for i, name in enumerate(names)]
