"""The score to expect on the nodes to be predicted, its standard error, or why there is none."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jgcn.data.dataset import class_names, groups_of
from jgcn.search.problem import Problem
from jgcn.search.shift import Shift
from jgcn.training import weighted_metrics
from jgcn.training.objectives import METRICS, RANKING_METRICS

_FEWEST_NODES, _SHUFFLES = 5, 20
_DOUBT = 0.5  # Of what the weights change. They cannot show all that differs.
_MOST_CELLS_FOR_SHARES = 20_000  # Beyond, the luck of the classes' shares is worth nothing.
# More labels of a class raise its prior, and also show more of its nodes. With 50 labels on real
# graphs, that adds about half as much again.
_TILT = 1.5
_UNSEEN_MISTAKES = 1.5  # Among n nodes, a mistake that is made this often in n may not show.


class Expectation(NamedTuple):
    """Without a `score`, the `reason` completes "There is no estimate, since …"."""

    score: float | None
    standard_error: float | None
    reason: str | None = None


def expect(problem: Problem, predictions: np.ndarray, shift: Shift) -> Expectation:
    """From the held-out nodes' cross-fitted predictions."""
    weights, groups = shift.weights, groups_of(problem.data, problem.held_out)
    if shift.beyond:
        return _unknown(f"most of them are unlike any held-out node: {shift.beyond}")
    if (effective := _effective(weights, groups)) < _FEWEST_NODES:
        return _unknown(
            "too few of the held-out labels are like the nodes to be predicted"
            if shift.is_weighted
            else "too few labels can be held out"
        )
    if rare := _too_rare(problem):
        return _unknown(rare)
    weighted, error = score_with_error(problem, predictions, weights)
    if not math.isfinite(weighted + error):
        return _unknown(f"the held-out labels leave {METRICS[problem.data.metric].title} undefined")
    score = weighted
    if problem.is_stratified:
        score -= _owed_to_class_shares(problem, predictions, weights)
    elif problem.kept_together and not problem.target.scale:
        score = max(score, _by_chance(problem, predictions, weights))
    if problem.query_size:  # Their own score varies too, as any sample's does.
        query = problem.query
        size = _effective(np.ones(len(query)), groups_of(problem.data, query))
        size *= problem.query_size / len(query) if problem.data.groups is None else 1
        error *= math.sqrt(1 + effective / size)
    (unweighted,) = (
        problem.scores(predictions, problem.held_out) if shift.is_weighted else (weighted,)
    )
    return Expectation(score, math.hypot(error, _DOUBT * (weighted - unweighted)))


def score_with_error(
    problem: Problem, predictions: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, float]:
    """On the held-out nodes. The error is the bootstrap's over their groups."""
    data, nodes = problem.data, problem.held_out
    weights = np.ones(len(nodes)) if weights is None else weights
    groups = np.unique(groups_of(data, nodes), return_inverse=True)[1]
    score, *draws = weighted_metrics.resampled(
        data.metric, predictions, data.labels[nodes], groups, problem.positive, weights
    )
    count = _effective(weights, groups)
    variance = np.mean(np.square(np.array(draws) - score)) * (count + 1) / max(count - 1, 1)
    return float(score), math.sqrt(variance + _unseen(problem, weights, groups) ** 2)


def _owed_to_class_shares(problem: Problem, predictions: np.ndarray, weights: np.ndarray) -> float:
    """Folds with equal shares of the classes tell each model which class is ahead by chance.

    This is Efron's bootstrap estimate of that optimism: other draws of the nodes would tilt the
    predictions towards their own commoner classes, and gain so much by it.
    """
    nodes, rng = problem.held_out, np.random.default_rng(0)
    if problem.data.metric in RANKING_METRICS or predictions.size > _MOST_CELLS_FOR_SHARES:
        return 0.0
    truth, gains = problem.target.truth(problem.data.labels[nodes]), []
    for draw in rng.standard_exponential((weighted_metrics.RESAMPLES, len(nodes))):
        tilt = _TILT * np.log((draw @ truth + 0.5) / (truth.sum(axis=0) + 0.5))
        both = np.stack([draw * weights, weights])
        own, others = problem.scores(predictions + tilt, nodes, both) - problem.scores(
            predictions, nodes, both
        )
        gains.append(own - others)
    return max(float(np.mean(gains)), 0.0)


def _by_chance(problem: Problem, predictions: np.ndarray, weights: np.ndarray) -> float:
    """The score of the same predictions for other nodes.

    A few large groups can score far below it, since what suits the others by luck misleads on each.
    That does not carry over to new groups.
    """
    rng, nodes = np.random.default_rng(0), problem.held_out
    draws = (rng.permutation(predictions) for _ in range(_SHUFFLES))
    return float(np.mean([problem.scores(draw, nodes, weights[None]) for draw in draws]))


def _unknown(reason: str) -> Expectation:
    return Expectation(None, None, reason)


def _effective(weights: np.ndarray, groups: np.ndarray) -> float:
    """Kish's number of independent nodes that would say as much."""
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], weights)
    return float(totals.sum() ** 2 / np.square(totals).sum()) if totals.any() else 0.0


def _scored_classes(problem: Problem) -> np.ndarray | None:
    """[held-out nodes, classes] of booleans, if each class counts however rare it is."""
    data = problem.data
    if data.metric not in (*RANKING_METRICS, "macro_f1"):
        return None
    truth = problem.target.truth(data.labels[problem.held_out]) > 0
    return truth[:, truth.any(axis=0)]


def _too_rare(problem: Problem) -> str | None:
    data = problem.data
    if _scored_classes(problem) is None or (data.task, data.num_classes) != ("classification", 2):
        return None
    sizes = np.bincount(data.labels[problem.held_out], minlength=2)
    if sizes.min() >= _FEWEST_NODES:
        return None
    return f"only {sizes.min()} of the held-out labels are {class_names(data)[sizes.argmin()]!r}"


def _unseen(problem: Problem, weights: np.ndarray, groups: np.ndarray) -> float:
    """The error that no bootstrap shows, as where every one of a few nodes was right."""
    if not METRICS[problem.data.metric].higher_is_better:
        return 0.0

    def error(rows: np.ndarray) -> float:
        """Groups fail as a whole less often than nodes do, so they count as something between."""
        counts = (_effective(weights[rows], own[rows]) for own in (groups, np.arange(len(groups))))
        return _UNSEEN_MISTAKES / (math.sqrt(math.prod(counts)) + 2)

    truth = _scored_classes(problem)
    if truth is None or not truth.size:
        return error(np.ones(len(groups), bool))
    errors = np.array([error(own) for own in truth.T])
    is_of_one_class = problem.data.metric in RANKING_METRICS and len(errors) == 2
    return float(errors.max() if is_of_one_class else np.linalg.norm(errors) / len(errors))
