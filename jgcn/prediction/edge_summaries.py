"""What each node's edges hold, for each direction and type: counts, columns and recency."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import Dataset, edge_columns, relations
from jgcn.data.relations import Links
from jgcn.prediction import paths
from jgcn.prediction.transform import Arrays, Transform

_MOST_RELATIONS, _MOST_CELLS = 32, 2**27
_WINDOWS = (0.01, 0.04, 0.2)  # Of the span of training's edges: what counts as recent.


class EdgeSummaries(Transform):
    """Ages count back from the graph's last event, so that they mean the same on a later graph."""

    def fit(self, data: Dataset) -> Arrays:
        edges, kind = data.edges, paths.kind_of(data.edges)
        each = relations.links(edges, kind)
        times = np.zeros(0) if edges.times is None else edges.times[~np.isnan(edges.times)]
        choice: dict[str, Any] = {
            "kind": kind,
            "names": sorted(each, key=lambda name: -len(each[name].rows))[:_MOST_RELATIONS],
            "windows": [share * float(np.ptp(times)) for share in _WINDOWS] if len(times) else [],
            "has_ages": bool(len(times)) and data.times is not None,
        }
        varying = np.flatnonzero([np.ptp(column) > 0 for column in _columns(data, **choice)])
        kept = varying[: max(_MOST_CELLS // data.graph.num_nodes, 1)]
        return {"choice": paths.stored(choice), "kept": kept}

    def apply(self, arrays: Arrays, data: Dataset) -> np.ndarray:
        kept = set(arrays["kept"].tolist())
        found = np.zeros((data.graph.num_nodes, max(len(kept), 1)), np.float32)
        columns = enumerate(_columns(data, **paths.loaded(arrays["choice"])))
        for place, column in enumerate(column for k, column in columns if k in kept):
            found[:, place] = column
        return found


def _columns(
    data: Dataset, kind: str, names: Sequence[str], windows: Sequence[float], has_ages: bool
) -> Iterator[np.ndarray]:
    """Yields [nodes] each. Times are in units of the longest window."""
    edges, count = data.edges, data.graph.num_nodes
    if (windows and edges.times is None) or (has_ages and data.times is None):
        raise InputError(
            f"Training used the times of the {'edges' if edges.times is None else 'nodes'}, and "
            f"{data.name} has none. Add their column."
        )
    each, ages = relations.links(edges, kind), None
    if missing := [name for name in names if name not in each]:
        raise InputError(
            f"Training used the edges {missing[0]!r}, which {data.name} lacks. Give it the types "
            "and the direction that training's had."
        )
    if windows and edges.times is not None:
        now = np.nanmax(edges.times, initial=-np.inf)
        ages = now - edges.times
        if has_ages and data.times is not None:
            yield np.nan_to_num(np.nanmax(data.times, initial=now) - data.times) / (
                windows[-1] or 1
            )
    values = [edge_columns.values(edges, step) for step in edges.plan]
    for own in (each[name] for name in names):
        is_tie = slice(None) if edges.is_tie is None else edges.is_tie[own.rows]
        yield from _counts(Links(*(part[is_tie] for part in own)), count)
        for step, cells in zip(edges.plan, values, strict=True):
            if "categories" in step:
                yield from _of_categories(own.receivers, cells[own.rows], count)
            else:
                numbers = cells[own.rows, 0] / step["scale"]
                yield from _of_numbers(own.receivers, numbers, step["mean"] / step["scale"], count)
        if ages is not None:
            yield from _of_ages(own.receivers, ages[own.rows], windows, count)


def _counts(own: Links, count: int) -> Iterator[np.ndarray]:
    """Of the events, of the distinct neighbours, and of those that are joined both ways."""
    ones = np.ones(len(own.rows), np.bool_)
    pairs = scipy.sparse.csr_array((ones, (own.receivers, own.senders)), (count, count))
    neighbours = np.diff(pairs.indptr)
    yield neighbours
    yield np.bincount(own.receivers, minlength=count) / np.maximum(neighbours, 1) + (
        neighbours == 0
    )
    yield pairs.multiply(pairs.T).sum(axis=1) / np.maximum(neighbours, 1)
    sent = np.bincount(pairs.indices, minlength=count)
    yield (neighbours + 1) / (sent + 1) if (neighbours * sent).any() else np.zeros(count)


def _of_categories(nodes: np.ndarray, cells: np.ndarray, count: int) -> Iterator[np.ndarray]:
    sizes = np.maximum(np.bincount(nodes, minlength=count), 1)
    for column in cells.T:
        total = np.bincount(nodes, column, count)
        yield from (total, total / sizes)


def _of_numbers(
    nodes: np.ndarray, numbers: np.ndarray, usual: float, count: int
) -> Iterator[np.ndarray]:
    """A node without any gets the `usual` value."""
    nodes, numbers = nodes[~np.isnan(numbers)], numbers[~np.isnan(numbers)]
    sizes, total = np.bincount(nodes, minlength=count), np.bincount(nodes, numbers, count)
    mean = np.where(sizes, total / np.maximum(sizes, 1), usual)
    yield from (total, mean, *_extremes(nodes, numbers, usual, count))
    squares = np.bincount(nodes, np.square(numbers - mean[nodes]), count)
    yield np.sqrt(squares / np.maximum(sizes, 1)).round(9)
    negative = np.bincount(nodes, numbers < 0, count)
    yield from (negative, negative / np.maximum(sizes, 1))


def _of_ages(
    nodes: np.ndarray, ages: np.ndarray, windows: Sequence[float], count: int
) -> Iterator[np.ndarray]:
    """Of the last edge and of the first, their distance, and the count in each window."""
    nodes, ages, unit = nodes[~np.isnan(ages)], ages[~np.isnan(ages)], windows[-1] or 1
    last, first = _extremes(nodes, ages / unit, -1, count)
    yield from (last, first, first - last)
    for window in windows:
        yield np.bincount(nodes, ages <= window, count)


def _extremes(nodes: np.ndarray, values: np.ndarray, blank: float, count: int) -> list[np.ndarray]:
    found = []
    for reduction in (np.fmin, np.fmax):
        own = np.full(count, np.nan)
        reduction.at(own, nodes, values)
        found.append(np.where(np.isnan(own), blank, own))
    return found
