"""What the edges' columns become for a model: numbers, and indicators of the commonest categories.

A plan has a JSON object for each column. Beside its `name`, that has `mean` and `scale`, and for
a part of a vector its `index`; or `categories`.
"""

import collections
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import leaks
from jgcn.data.blocks import FeatureBlock, Kind, unkept
from jgcn.data.edge_table import EdgeTable
from jgcn.data.labels import as_text

_MOST_CATEGORIES, _MOST_OF_VECTOR, _MOST_ROWS = 12, 32, 100_000
_LEAST_COVERED = 0.2  # Of the rows, by the commonest values. Otherwise they are names or free text.

Step = Mapping[str, Any]


def make_plan(edges: EdgeTable, left_out: Collection[str]) -> list[Step]:
    """Columns that are the same on every row have no step."""
    plan: list[Step] = []
    for name, column in edges.columns.items():
        if name in left_out:
            continue
        sample = column[:: 1 + len(column) // _MOST_ROWS]
        if column.dtype.kind not in "biuf":
            plan += _categories(name, sample)
        elif column.ndim == 1:
            plan += _numbers(sample, name=name)
        else:
            for k, part in enumerate(sample.reshape(len(sample), -1).T[:_MOST_OF_VECTOR]):
                plan += _numbers(part, name=name, index=k)
    return plan


def values(edges: EdgeTable, step: Step) -> np.ndarray:
    """[rows, 1] of numbers in their own units, with NaN for none; or [rows, categories]."""
    if (column := edges.columns.get(step["name"])) is None:
        raise InputError(f"Training used the edges' column {step['name']!r}. Add it.")
    if "categories" in step:
        places = {category: k for k, category in enumerate(step["categories"])}
        codes = np.fromiter((places.get(_spelt(cell), -1) for cell in column.tolist()), int)
        return (codes[:, None] == np.arange(len(places))).astype(np.float32)
    if column.dtype.kind not in "biuf":
        raise InputError(
            f"The edges' column {step['name']!r} held numbers in training. Write numbers in it."
        )
    numbers = column.reshape(len(column), -1 if len(column) else _MOST_OF_VECTOR)
    numbers = numbers[:, [step.get("index", 0)]].astype(np.float64)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def scaled(edges: EdgeTable) -> np.ndarray:
    """[rows, features] for a network: standardised, with far values drawn in, and 0 for none."""
    parts = [np.zeros((len(edges), 0))]
    for step in edges.plan:
        own = values(edges, step)
        parts.append(np.arcsinh((own - step["mean"]) / step["scale"]) if "mean" in step else own)
    return np.nan_to_num(np.hstack(parts, dtype=np.float32))


def blocks(edges: EdgeTable) -> list[FeatureBlock]:
    """The columns that models read. They have no place among the nodes' features."""
    names = dict.fromkeys(step["name"] for step in edges.plan)
    return [FeatureBlock(name, Kind.EDGES, range(0)) for name in names]


def late(
    edges: EdgeTable,
    labels: np.ndarray,
    known: np.ndarray,
    unknown: np.ndarray,
    kept: Sequence[str],
) -> list[FeatureBlock]:
    """As `leaks.late_columns`, by each node's mean over its edges, but for those to be `kept`."""

    def is_late(column: FeatureBlock) -> bool:
        for linked, means, block in _means_at_each_end(edges, column.name, len(labels)):
            sides = known[linked[known]], unknown[linked[unknown]]
            if leaks.late_columns(means, labels, *sides, block, spare_none=True):
                return True
        return False

    return [*filter(is_late, unkept(blocks(edges), kept))]


def telling(edges: EdgeTable, labels: np.ndarray, known: np.ndarray) -> list[FeatureBlock]:
    """As `leaks.telling_columns`, by those means."""

    def tells(column: FeatureBlock) -> bool:
        return any(
            leaks.telling_columns(means, labels, known[linked[known]], block)
            for linked, means, block in _means_at_each_end(edges, column.name, len(labels))
        )

    return [*filter(tells, blocks(edges))]


def _means_at_each_end(
    edges: EdgeTable, name: str, count: int
) -> Iterator[tuple[np.ndarray, np.ndarray, list[FeatureBlock]]]:
    """Which of the first nodes have an edge of a type with this column, and their rows' mean."""
    for cells in (values(edges, step) for step in edges.plan if step["name"] == name):
        is_filled = ~np.isnan(cells[:, 0]) if cells.shape[1] == 1 else cells.any(axis=1)
        has_column = True if edges.types is None else np.isin(edges.types, edges.types[is_filled])
        block = FeatureBlock(name, Kind.VECTOR, range(cells.shape[1]))
        for ends in (edges.senders, edges.receivers):
            rows = np.flatnonzero((ends < count) & has_column)
            sizes = np.bincount(ends[rows], minlength=count)
            sums = [np.bincount(ends[rows], own, count) for own in np.nan_to_num(cells[rows]).T]
            means = np.stack(sums, 1) / np.maximum(sizes, 1)[:, None]
            yield sizes > 0, means.astype(np.float32), [block]


def _numbers(sample: np.ndarray, **step: Any) -> list[Step]:
    known = sample[np.isfinite(sample)].astype(np.float64)
    if not len(known) or not np.ptp(known):
        return []
    return [step | {"mean": float(known.mean()), "scale": float(known.std())}]


def _categories(name: str, sample: np.ndarray) -> list[Step]:
    counts = collections.Counter(map(_spelt, sample.tolist()))
    is_constant, _ = len(counts) < 2, counts.pop("", None)
    commonest = {text: size for text, size in counts.most_common(_MOST_CATEGORIES) if size > 1}
    if is_constant or sum(commonest.values()) <= _LEAST_COVERED * counts.total():
        return []
    return [{"name": name, "categories": sorted(commonest)}]


def _spelt(cell: object) -> str:
    return (cell if type(cell) is str else as_text(cell)).strip().casefold()
