"""Predictions as tables, under the user's ids and class names."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jgcn.data import Dataset
from jgcn.data.matrices import by_rows
from jgcn.prediction.blend import Blend
from jgcn.prediction.model import Threshold
from jgcn.prediction.node_ids import node_ids
from jgcn.prediction.removals import Removal
from jgcn.prediction.target import Target
from jgcn.training.objectives.base import objective_for


class Rows(NamedTuple):
    """What a fitted predictor's table is made from. A regression may have `spreads`."""

    ids: np.ndarray
    labels: np.ndarray
    estimates: np.ndarray
    spreads: np.ndarray | None


def rows_of(
    dataset: Dataset, estimates: np.ndarray, spreads: np.ndarray | None, nodes: Any = None
) -> Rows:
    """From those of these nodes, or of all."""
    ids, first = node_ids(dataset), slice(dataset.num_predicted if nodes is None else None)
    rows = first if nodes is None else nodes
    return Rows(
        ids[rows],
        dataset.labels[rows],
        estimates[first],
        spreads if spreads is None else spreads[first],
    )


def class_table(
    ids: np.ndarray, names: Sequence[str], chosen: np.ndarray, probabilities: np.ndarray
) -> pd.DataFrame:
    table = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in names])
    table.insert(0, "class", joined(names, chosen))
    table.insert(0, "id", ids)
    return table


def joined(names: Sequence[str], chosen: np.ndarray) -> np.ndarray:
    """Of each row of booleans, the names that it marks, with ";" between them."""
    packed = np.ascontiguousarray(np.packbits(chosen, axis=1))
    rows = packed.view(f"S{packed.shape[1]}")  # Strings sort much faster than rows do.
    _, firsts, places = np.unique(rows, return_index=True, return_inverse=True)
    texts = [";".join(names[i] for i in np.flatnonzero(row).tolist()) for row in chosen[firsts]]
    return np.array(texts, object)[places.ravel()]


def sets(
    target: Target, blend: Blend, estimates: np.ndarray, answers: np.ndarray, coverage: float
) -> np.ndarray:
    """[nodes, classes] of booleans: the classes that cannot be ruled out."""
    objective, residuals = target.objective, blend.residuals
    if not residuals.has_classes:  # Version 1 of the predictor has one bound, and no more.
        return 1 - estimates <= residuals.bound(coverage)
    bounds = residuals.class_bounds(coverage, target.num_classes, objective.one_class_per_node)
    is_possible = by_rows(lambda own: 1 - own <= bounds, estimates)
    return is_possible | objective.indicators(answers, target.num_classes)


def fitted_table(
    target: Target,
    names: Sequence[str],
    rows: Rows,
    blend: Blend,
    coverage: float,
    threshold: Threshold | None = None,
) -> pd.DataFrame:
    """The table of a fitted predictor."""
    ids, labels, estimates, spreads = rows
    if target.scale:
        margins = blend.residuals.bound(coverage) * (
            np.ones(len(ids)) if spreads is None else spreads
        )
        value = blend.intervals.values(target.scale, estimates)
        lower, upper = blend.intervals.ends(target.scale, estimates, margins)
        return pd.DataFrame(
            {"id": ids, "value": value, "lower": lower, "upper": upper, "known_label": labels}
        )
    objective = target.objective
    answers = (
        threshold.answers(estimates) if threshold else target.answers(estimates, blend.offsets)
    )
    table = class_table(ids, names, objective.indicators(answers, len(names)), estimates)
    known = joined(names, objective.indicators(labels, len(names)))
    known[labels.reshape(len(labels), -1)[:, 0] < 0] = None
    allowed = joined(names, sets(target, blend, estimates, answers, coverage))
    return table.assign(prediction_set=allowed, known_label=known)


def explanation(
    data: Dataset, known: np.ndarray, names: Sequence[str], effects: Sequence[tuple[Removal, float]]
) -> pd.DataFrame:
    labels = [label_of(data, names, one.node) if one.node in known else None for one, _ in effects]
    return pd.DataFrame(
        {
            "name": pd.Series([one.name for one, _ in effects], dtype=object),
            "kind": [str(one.kind) for one, _ in effects],
            "effect": np.array([effect for _, effect in effects], float),
            "label": pd.Series(labels, dtype=float if data.task == "regression" else object),
        }
    )


def label_of(data: Dataset, names: Sequence[str], node: Any) -> Any:
    """Of a labelled node: its value, or its classes' names."""
    if data.task == "regression":
        return float(data.labels[node])
    return joined(names, objective_for(data.task).indicators(data.labels[[node]], len(names)))[0]
