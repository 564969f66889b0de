"""Predictions as tables, under the user's ids and class names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jgcn.data import Dataset
from jgcn.prediction.predict import Prediction
from jgcn.prediction.target import Target


def node_ids(dataset: Dataset) -> np.ndarray:
    return np.arange(dataset.graph.num_nodes) if dataset.node_ids is None else dataset.node_ids


def run_table(dataset: Dataset, names: Sequence[str], found: Prediction) -> pd.DataFrame:
    """The table of a sweep's run."""
    if found.chosen is None or found.probabilities is None:
        return pd.DataFrame({"id": node_ids(dataset), "value": found.classes})
    return _class_table(node_ids(dataset), names, found.chosen, found.probabilities)


def _class_table(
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


def fitted_table(
    target: Target,
    names: Sequence[str],
    ids: np.ndarray,
    labels: np.ndarray,
    estimates: np.ndarray,
    offsets: np.ndarray,
    bound: float,
) -> pd.DataFrame:
    """The table of a fitted predictor. `bound` is the residual that sets and intervals allow."""
    if target.scale:
        value, lower, upper = (
            target.scale.unscaled(estimates[:, 0] + shift) for shift in (0, -bound, bound)
        )
        if np.isinf(bound):
            lower, upper = np.full_like(value, -bound), np.full_like(value, bound)
        return pd.DataFrame(
            {"id": ids, "value": value, "lower": lower, "upper": upper, "known_label": labels}
        )
    objective, answers = target.objective, target.answers(estimates, offsets)
    table = _class_table(ids, names, objective.indicators(answers, len(names)), estimates)
    known = joined(names, objective.indicators(labels, len(names)))
    known[labels.reshape(len(labels), -1)[:, 0] < 0] = None
    return table.assign(prediction_set=joined(names, 1 - estimates <= bound), known_label=known)
