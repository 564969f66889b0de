"""The metrics on the host, under many weightings of the nodes at once, as a bootstrap needs."""

import functools
from collections.abc import Callable

import numpy as np

from jgcn.data.dataset import task_of
from jgcn.training.objectives import HITS, LINK_METRICS, RANKING_METRICS

RESAMPLES = 200
_BUCKETS = 4093  # Beyond so many nodes or groups, some are drawn together.
_CELLS_AT_ONCE = 2**22


def scores(
    metric: str, predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray, positive: int = 1
) -> np.ndarray:
    """The metric under each row of `weights`, as scikit-learn defines it. NaN where it has none.

    Args:
        metric: a key of `METRICS`.
        predictions: [nodes, classes] of logits, or for regression [nodes] of values.
        labels: as in a `Dataset`.
        weights: [weightings, nodes].
        positive: the class that a two-class ranking metric scores.

    >>> scores("mae", np.array([1.0, 4.0]), np.zeros(2), np.array([[1, 1], [2, 1]])).tolist()
    [2.5, 2.0]
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        return _scorer(metric, predictions, labels, positive)(weights.astype(np.float64))


def resampled(
    metric: str,
    predictions: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    positive: int = 1,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """[1 + RESAMPLES]: the score, and then that of each draw of the Bayesian bootstrap.

    A node's weight in a draw depends on its number in `groups` alone. So the draws of any two runs
    are paired, whichever nodes they score.
    """
    scorer, buckets = _scorer(metric, predictions, labels, positive), groups % _BUCKETS
    step = max(_CELLS_AT_ONCE // len(groups), 1)
    draws = (_draws()[start : start + step, buckets] for start in range(0, 1 + RESAMPLES, step))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.concatenate([scorer(own if weights is None else own * weights) for own in draws])


@functools.cache
def _draws() -> np.ndarray:
    """Stored scores rest on these, so they come from the generator that NumPy never changes."""
    draws = np.random.RandomState(0).standard_exponential((RESAMPLES, _BUCKETS))
    return np.vstack([np.ones(_BUCKETS), draws])


def _scorer(
    metric: str, predictions: np.ndarray, labels: np.ndarray, positive: int
) -> Callable[[np.ndarray], np.ndarray]:
    if predictions.ndim == 1:
        return functools.partial(_regression, metric, predictions, labels)
    if metric in LINK_METRICS:
        return functools.partial(_ranks, metric, predictions[:, 1] - predictions[:, 0], labels == 1)
    classes = np.arange(predictions.shape[1])
    is_single = task_of(labels) != "multilabel"
    truth = labels[:, None] == classes if is_single else labels > 0
    if metric in RANKING_METRICS:
        if is_single and len(classes) == 2:
            odds = predictions[:, [positive]] - predictions[:, [1 - positive]]
            return functools.partial(_area, metric, odds, truth[:, [positive]])
        if is_single:
            predictions = predictions - np.logaddexp.reduce(predictions, axis=1, keepdims=True)
        return functools.partial(_area, metric, predictions, truth)
    chosen = predictions.argmax(axis=1)[:, None] == classes if is_single else predictions > 0
    if metric == "accuracy":
        right = (chosen & truth).any(axis=1) if is_single else (chosen == truth).mean(axis=1)
        return functools.partial(_mean, np.asarray(right))
    both, either = 2.0 * (chosen & truth), 1.0 * chosen + truth
    if metric == "micro_f1":
        both, either = both.sum(axis=1, keepdims=True), either.sum(axis=1, keepdims=True)
    return lambda weights: _mean_of_defined((weights @ both) / (weights @ either))


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ values / weights.sum(axis=1)


def _mean_of_defined(by_class: np.ndarray) -> np.ndarray:
    return np.nansum(by_class, axis=1) / np.isfinite(by_class).sum(axis=1)


def _regression(
    metric: str, values: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    if metric == "mae":
        return _mean(abs(values - labels), weights)
    squared = _mean(np.square(values - labels), weights)
    if metric == "rmse":
        return np.sqrt(squared)
    centred = labels - labels.mean()
    variance = _mean(np.square(centred), weights) - np.square(_mean(centred, weights))
    return 1 - squared / np.where(variance > 0, variance, np.nan)


def _ranks(metric: str, odds: np.ndarray, is_edge: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.flatnonzero(~is_edge)[np.argsort(-odds[~is_edge])]
    before = np.pad(weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    above, level = (
        before[:, np.searchsorted(-odds[order], -odds[is_edge], side)] for side in ("left", "right")
    )
    each = level < HITS[metric] if metric in HITS else 2 / (2 + above + level)
    return (each * weights[:, is_edge]).sum(axis=1) / weights[:, is_edge].sum(axis=1)


def _area(metric: str, odds: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    areas = []
    for column, is_true in zip(odds.T, truth.T, strict=True):
        order = np.argsort(-column, kind="stable")
        starts = np.flatnonzero(np.append(True, np.diff(column[order]) != 0))  # Of runs of ties.
        ranked = weights[:, order]
        hits = np.add.reduceat(ranked * is_true[order], starts, axis=1)
        misses = np.add.reduceat(ranked * ~is_true[order], starts, axis=1)
        true, false = hits.cumsum(axis=1), misses.cumsum(axis=1)
        if metric == "roc_auc":
            area = (misses * (true - hits / 2)).sum(axis=1) / false[:, -1]
        else:
            area = np.nansum(hits * true / (true + false), axis=1)
        areas.append(np.where(false[:, -1] > 0, area / true[:, -1], np.nan))
    return _mean_of_defined(np.stack(areas, axis=1))
