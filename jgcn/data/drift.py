"""Whether another graph's columns are far from those of training, as after a change of units.

A *profile* is plain JSON. For each column it has the `mean`, the commonest value `usual`, the share
of the nodes with `others`, and those values' `quantiles`. A column of several features, such as a
category or a text, is described by the length of its rows.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jgcn.data.blocks import FeatureBlock, Kind, columns_of
from jgcn.data.dataset import Dataset
from jgcn.data.matrices import Matrix
from jgcn.data.node_types import NodeType

_MOST_ROWS, _MOST_COLUMNS, _QUANTILES = 5000, 256, 41
_FAR = 0.5  # The share of the nodes by which two distributions may differ.
_CHANCE = 1e-6
_RANGES, _DEVIATIONS = 2, 2

Profile = Mapping[str, Mapping[str, Any]]


def profile(dataset: Dataset) -> Profile:
    found = {}
    for column, values in _columns(dataset):
        distinct, sizes = np.unique(values, return_counts=True)
        usual = distinct[sizes.argmax()]
        others = values[values != usual]
        levels = (np.arange(_QUANTILES if len(others) else 0) + 0.5) / _QUANTILES
        found[column.name] = {
            "mean": float(values.mean()),
            "usual": float(usual),
            "others": len(others) / len(values),
            "count": len(values),
            "quantiles": np.quantile(others, levels, method="lower").tolist()
            if len(others)
            else [],
        }
    return found


def far_columns(dataset: Dataset, trained: Profile | None) -> list[str]:
    """A clause for each. Where a stored model has no profile, the encoding's means serve."""
    encoding, found = dataset.encoding, []
    each = [encoding, *(own for _, own in encoding.get("node_types", ()))]
    is_rescaled = encoding.get("normalize_features") or any(
        own.get("scale_features", "none") != "none" for own in each
    )
    for column, values in _columns(dataset):
        step = column.step
        has_units = column.kind == Kind.NUMBER and not is_rescaled
        if trained is None:
            then = 0.0
            is_far = (
                has_units
                and "fill" not in step
                and abs(np.median(values)) > _DEVIATIONS + 4 / len(values) ** 0.5
            )
        elif stored := trained.get(column.name):
            then, is_far = stored["mean"], _is_far(values, stored)
        else:
            continue
        if not is_far:
            continue
        if len(column.features) == 1 or column.kind == Kind.NUMBER:
            origin, unit = (step["mean"], step["scale"]) if has_units else (0, 1)
            now, then = (origin + unit * mean for mean in (values.mean(), then))
            scaled = ", once scaled," if is_rescaled else ""
            found.append(f"{column.name!r} has{scaled} a mean of {now:.4g}, and had {then:.4g}")
        elif column.kind not in (Kind.ARRAY, Kind.VECTOR):
            found.append(
                f"{column.name!r} is blank or new on {np.mean(values == 0):.0%} of the nodes"
            )
        else:
            found.append(
                f"the rows of {column.name!r} have a length of {values.mean():.4g}, "
                f"and had {then:.4g}"
            )
    return found


def _columns(dataset: Dataset) -> Iterator[tuple[FeatureBlock, np.ndarray]]:
    """Each is described on the nodes of its own type."""
    whole = NodeType("", *map(range, dataset.features.shape))
    for own in dataset.node_types or (whole,):
        blocks = [block for block in dataset.blocks if block.features.start in own.features]
        if len(own.nodes):
            yield from _of_one_type(dataset.features, own.nodes, blocks)


def _of_one_type(
    features: Matrix, nodes: range, blocks: list[FeatureBlock]
) -> Iterator[tuple[FeatureBlock, np.ndarray]]:
    rows = nodes.start + np.random.default_rng(0).permutation(len(nodes))[:_MOST_ROWS]
    columns = columns_of(blocks)
    array = [column for column in columns if not column.is_column]
    if len(array) > _MOST_COLUMNS:
        columns = sorted(blocks, key=lambda block: block.is_column)
    sample = features[np.sort(rows)]
    sample = sample if isinstance(sample, np.ndarray) else sample.tocsc()
    for column in columns[:_MOST_COLUMNS]:
        is_number = len(column.features) == 1 or column.kind == Kind.NUMBER
        block = sample[:, column.features.start : column.features.stop]
        if is_number:
            values = block if isinstance(block, np.ndarray) else block[:, :1].toarray()
            yield column, values[:, 0].astype(np.float64)
        else:
            yield column, np.sqrt((block * block).sum(axis=1), dtype=np.float64).round(5)


def _is_far(values: np.ndarray, stored: Mapping[str, Any]) -> bool:
    usual, quantiles = stored["usual"], np.array(stored["quantiles"])
    others, count = values[values != usual], stored["count"]
    if _is_clear(abs(len(others) / len(values) - stored["others"]), len(values), count):
        return True
    if not len(others) or not len(quantiles):
        return False
    low, high = min(quantiles[0], usual), max(quantiles[-1], usual)
    margin, middle = _RANGES * (high - low), np.median(quantiles)
    if not low - margin <= np.median(values) <= high + margin:
        return True  # However few the nodes are.
    views = (others, quantiles), (abs(others - middle), abs(quantiles - middle))
    distance = max(_distance(*view) for view in views)
    return _is_clear(distance, len(others), stored["others"] * count)


def _distance(one: np.ndarray, other: np.ndarray) -> float:
    """Kolmogorov and Smirnov's."""
    points = np.append(one, other)
    below = (np.searchsorted(np.sort(own), points, "right") / len(own) for own in (one, other))
    return float(abs(next(below) - next(below)).max())


def _is_clear(distance: float, one: float, other: float) -> bool:
    """Of samples of these sizes."""
    return distance >= _FAR and 2 * math.exp(-2 * distance**2 / (1 / one + 1 / other)) < _CHANCE
