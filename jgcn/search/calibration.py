"""Calibrates an ensemble's probabilities, classes and intervals for the nodes to be predicted."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jgcn.data import target_mean
from jgcn.data.target_mean import TargetMean
from jgcn.prediction import intervals
from jgcn.prediction.blend import Blend
from jgcn.prediction.conformal import Residuals
from jgcn.prediction.intervals import Intervals
from jgcn.search.ensemble import Choice
from jgcn.search.problem import Problem
from jgcn.search.shift import Shift

_PRIOR_POWERS, _LEAST_F1_GAIN = (0.25, 0.5, 0.75, 1.0), 0.01
_FEWEST_QUERY_NODES = 100  # To tell how the final predictor's estimates differ from the folds'.


class Calibrated(NamedTuple):
    """A blend, and what it makes of the held-out nodes, each without the help of its own label.

    Attributes:
        estimates: their probabilities, or values on the target's scale.
        predictions: as `weighted_metrics` scores them.
        answers: their classes. None for regression.
        spreads: their usual errors. None for classes.
    """

    blend: Blend
    estimates: np.ndarray
    predictions: np.ndarray
    answers: np.ndarray | None = None
    spreads: np.ndarray | None = None


def calibrate(
    problem: Problem, choice: Choice, shift: Shift, features: Callable[[], np.ndarray]
) -> Calibrated:
    """`features` gives those of all nodes, as `intervals` takes them."""
    if problem.target.scale:
        return _of_values(problem, choice, shift, features()[problem.held_out])
    return _of_classes(problem, choice, shift)


def for_final(problem: Problem, choice: Choice, blend: Blend, final: np.ndarray) -> Blend:
    """Carries the calibration over from the cross-fitted estimates to the final predictor's.

    That has other epochs and weights, and more labels and members than a fold, so its probabilities
    spread otherwise. `final` are its estimates of the query nodes.
    """
    target, folds = problem.target, np.concatenate(choice.query)
    if not target.scale:
        crossed, chosen, folds = (
            1 - target.tempered(own, blend.temperature)
            for own in (choice.held_out, choice.as_chosen, folds)
        )
        residuals = blend.residuals.carried_over(crossed, chosen)
        if len(final) >= _FEWEST_QUERY_NODES:
            residuals = residuals.carried_over(folds, 1 - final)
        return blend._replace(residuals=residuals)
    if (mean := blend.intervals.mean) and len(final) >= _FEWEST_QUERY_NODES:
        then, now = (
            np.mean(mean.of(target.scale.unscaled(z)) - mean.lowest) for z in (folds, final)
        )
        mean = mean._replace(factor=float(mean.factor * then / now) if now else mean.factor)
    return blend._replace(intervals=blend.intervals._replace(mean=mean))


def _of_classes(problem: Problem, choice: Choice, shift: Shift) -> Calibrated:
    target, weights = problem.target, shift.weights
    truth = target.truth(problem.data.labels[problem.held_out])
    temperature = target.best_temperature(choice.held_out, truth, weights)
    estimates = target.tempered(choice.held_out, temperature)
    offsets, crossed = _offsets(problem, estimates, weights)
    residuals = Residuals.of(1 - estimates, shift.residual_weights, truth)
    blend = Blend(choice.parts, choice.smoothing, temperature, offsets, residuals, Intervals())
    predictions = problem.predictions(estimates, blend._replace(offsets=crossed))
    return Calibrated(blend, estimates, predictions, answers=target.answers(estimates, crossed))


def _offsets(
    problem: Problem, estimates: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Favours the rare classes, unless the metric counts right answers or F1 gains too little.

    Returns the offsets by all nodes, and each node's by the other blocks.
    """
    target, metric, blocks = problem.target, problem.data.metric, problem.blocks
    none = np.zeros(target.num_classes, np.float32)
    if metric in target.objective.mean_metrics:
        return none, none
    metric = metric if metric == "micro_f1" else "macro_f1"
    outputs, prior = target.outputs(estimates), target.outputs(problem.prior()[None])[0]
    options = np.stack([none, *(-power * prior for power in _PRIOR_POWERS)])
    subsets = weights * (blocks != np.arange(blocks.max() + 2)[:, None])  # The last has all.
    scores = np.stack(
        [problem.scores(outputs + own, problem.held_out, subsets, metric) for own in options]
    )
    scores[0] += _LEAST_F1_GAIN
    chosen = options[np.nan_to_num(scores).argmax(axis=0)]
    return chosen[-1], chosen[blocks]


def _of_values(problem: Problem, choice: Choice, shift: Shift, features: np.ndarray) -> Calibrated:
    target, scale, blocks = problem.target, problem.target.scale, problem.blocks
    assert scale
    estimates, labels = choice.held_out, problem.data.labels[problem.held_out]
    errors = target.errors(estimates, labels)
    spread, spreads = intervals.fit_spread(features, estimates, errors, blocks)
    found = Intervals(
        intervals.limits_of(problem.data.labels[problem.data.is_labelled]), None, spread
    )
    predictions = found.values(scale, estimates)
    if target_mean.is_wanted(scale, problem.data.metric):
        medians = scale.unscaled(estimates[:, 0])

        def with_mean(rows: np.ndarray) -> Intervals:
            return found._replace(
                mean=TargetMean.fit(scale, medians[rows], labels[rows], shift.weights[rows])
            )

        for block in np.unique(blocks) if np.ptp(blocks) else ():
            is_own = blocks == block
            predictions[is_own] = with_mean(~is_own).values(scale, estimates[is_own])
        found = with_mean(blocks >= 0)
    residuals = Residuals.of(errors / spreads, shift.residual_weights)
    blend = Blend(choice.parts, choice.smoothing, 1.0, np.zeros(1, np.float32), residuals, found)
    return Calibrated(blend, estimates, predictions, spreads=spreads)
