"""What the report says of a fitted predictor, as plain JSON values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jgcn.data import Dataset
from jgcn.data.splits import without_default_split
from jgcn.prediction import tables
from jgcn.prediction.members import PRIOR
from jgcn.prediction.predictor import WITH_LABELS, Predictor
from jgcn.prediction.target import conformal_bound
from jgcn.search.assembly import Selection
from jgcn.search.ensemble import Choice
from jgcn.search.problem import Problem
from jgcn.search.trial import Trial
from jgcn.training.objectives import METRICS

_BINS, _MOST_DISPUTED = 15, 20


def summarise(
    dataset: Dataset,
    problem: Problem,
    trials: Sequence[Trial],
    selection: Selection,
    predictor: Predictor,
    noise: float,
) -> dict[str, Any]:
    """`noise` is the standard error of the ensemble's score."""
    data, target, main = problem.data, problem.target, selection.main
    labels, sign = data.labels[problem.held_out], METRICS[data.metric].sign
    weights = {part.source: part.weight for part in main.blend.parts}
    crossed, luck = _score(problem, main, main.held_out, labels), _luck(main, trials, noise)
    plain = _score(problem, selection.plain, selection.plain.held_out, labels)
    constant = target.objective.majority_scores(
        data.labels[problem.folds[0].train], labels, data.num_classes
    )[data.metric]
    refitted = {p.source for p in predictor.blends[WITH_LABELS].parts} - {PRIOR}
    refitted -= {run_id for trial in trials for run_id in trial.run_ids}
    summary = {
        "dataset": dataset.name,
        "task": data.task,
        "metric": data.metric,
        "kind": problem.kind,
        "homophily": problem.homophily,
        "notes": list(without_default_split(dataset).notes),
        "nodes": data.graph.num_nodes,
        "folds": len(problem.folds),
        "train_nodes": len(problem.folds[0].train),
        "held_out_nodes": len(labels),
        "test_nodes": len(problem.test),
        "use_valid_labels": problem.use_valid_labels,
        "refits": len(refitted) // max(len(problem.refit_folds), 1),
        "reads_labels": selection.plain is not main,
        "smoothing": [[*part.source, part.weight] for part in main.blend.smoothing],
        "cross_fitted_score": crossed,
        "epoch_allowance": luck,
        "expected_score": crossed - sign * luck,
        "standard_error": noise,
        "score_without_labels": plain - sign * _luck(selection.plain, trials, noise),
        "constant_score": float(constant),
        "baselines": {t.name: sign * t.score for t in trials if t.is_baseline and t.epochs},
        "leaderboard": _leaderboard(trials, weights, sign),
        "coverage": predictor.coverage,
        "held_out": _trust(problem, main, main.held_out, labels, predictor.coverage),
        "disputed": _disputed(dataset, problem, selection, predictor.data["class_names"]),
    }
    if not target.scale:
        summary |= _by_class(problem, main, labels, predictor.data["class_names"])
    if len(problem.test):
        estimates = predictor.arrays["estimates"][problem.test]
        labels = dataset.labels[problem.test]
        summary["test"] = _trust(problem, main, estimates, labels, predictor.coverage)
        summary["test_score"] = _score(problem, main, estimates, labels)
    return _plain(summary)


def calibration(confidences: np.ndarray, right: np.ndarray) -> tuple[float, list[list[float]]]:
    """The expected calibration error, and each bin's mean confidence, share right and size."""
    bins = np.minimum(confidences * _BINS, _BINS - 1).astype(int)
    sizes = np.bincount(bins)
    stated, found = (np.bincount(bins, values)[sizes > 0] for values in (confidences, right))
    sizes = sizes[sizes > 0]
    rows = np.stack([stated / sizes, found / sizes, sizes], axis=1)
    return float(abs(stated - found).sum() / len(bins)), rows.tolist()


def _score(problem: Problem, choice: Choice, estimates: np.ndarray, labels: np.ndarray) -> float:
    outputs, metric = problem.target.outputs(estimates), problem.data.metric
    offsets = choice.blend.offsets * metric.endswith("f1")
    return problem.target.score(metric, outputs + offsets, labels)


def _luck(choice: Choice, trials: Sequence[Trial], noise: float) -> float:
    """What the members owe to their best epoch, which all validation nodes helped to pick."""
    parts = [part for part in choice.blend.parts if part.source != PRIOR]
    leads = (
        part.weight * (trials[part.source].score - trials[part.source].steady) for part in parts
    )
    return min(sum(leads), noise)


def _leaderboard(
    trials: Sequence[Trial], weights: Mapping[Any, float], sign: int
) -> list[dict[str, Any]]:
    ended = [trial for trial in trials if trial.epochs or trial.error]
    return [
        {
            "trial": trial.number,
            "model": trial.name if trial.is_baseline else trial.candidate.model,
            "depth": trial.candidate.depth,
            "valid_score": sign * trial.score if trial.epochs else None,
            "weight": weights.get(trial.number, 0.0),
            "is_baseline": trial.is_baseline,
            "reads_labels": trial.candidate.reads_labels,
            "features": trial.candidate.features,
            "epochs": trial.epochs,
            "best_epoch": trial.best_epoch,
            "seconds": round(trial.seconds, 2),
            "settings": trial.candidate.specification,
            "error": trial.error,
        }
        for trial in sorted(ended, key=lambda t: -t.score if t.epochs else math.inf)
    ]


def _trust(
    problem: Problem, choice: Choice, estimates: np.ndarray, labels: np.ndarray, coverage: float
) -> dict[str, Any]:
    """How well the sets or intervals cover these nodes, and how true their probabilities are."""
    target, bound = problem.target, conformal_bound(choice.blend.residuals, coverage)
    truth = target.truth(labels)
    found: dict[str, Any] = {"covered": np.mean(target.residuals(estimates, truth) <= bound)}
    if target.scale:
        lower, upper = (target.scale.unscaled(estimates + shift) for shift in (-bound, bound))
        return found | {"size": np.median(upper - lower) if bound < math.inf else None}
    sizes = (1 - estimates <= bound).sum(axis=1)
    if target.objective.one_class_per_node:  # Of the likeliest class. Otherwise of every label.
        likeliest = np.arange(len(truth)), estimates.argmax(axis=1)
        estimates, truth = estimates[likeliest], truth[likeliest]
    error, bins = calibration(estimates.ravel(), truth.ravel())
    found |= {"size": sizes.mean(), "empty": np.mean(sizes == 0)}
    return found | {"calibration_error": error, "bins": bins}


def _by_class(
    problem: Problem, choice: Choice, labels: np.ndarray, names: Sequence[str]
) -> dict[str, Any]:
    target = problem.target
    answers = target.answers(choice.held_out, choice.blend.offsets)
    truth, chosen = (target.objective.indicators(a, len(names)) for a in (labels, answers))
    both, true, said = (a.sum(axis=0) for a in (truth & chosen, truth, chosen))
    with np.errstate(invalid="ignore"):
        columns = true, both / said, both / true, 2 * both / (true + said)
    found: dict[str, Any] = {"classes": [list(row) for row in zip(names, *columns, strict=True)]}
    if target.objective.one_class_per_node:
        cells = np.bincount(labels * len(names) + answers, minlength=len(names) ** 2)
        found["confusion"] = cells.reshape(len(names), -1).tolist()
    return found


def _disputed(
    dataset: Dataset, problem: Problem, selection: Selection, names: Sequence[str]
) -> list[list[Any]]:
    """Id, known label, prediction, the label's probability, and whether the node was held out."""
    target, nodes = problem.target, np.concatenate(problem.folds[0][:2])
    estimates = selection.plain.unsmoothed.copy()  # A model that reads a label would repeat it.
    estimates[problem.held_out] = selection.main.held_out
    estimates, labels = estimates[nodes], problem.data.labels[nodes]
    truth = target.truth(labels)
    doubts = abs(estimates - truth).max(axis=1)
    if target.scale:
        known, said = labels, target.scale.unscaled(estimates[:, 0])
    else:
        chosen = target.objective.indicators(target.objective.decide(estimates), len(names))
        known, said = tables.joined(names, truth > 0), tables.joined(names, chosen)
    rows = [i for i in np.argsort(-doubts, kind="stable") if known[i] != said[i]][:_MOST_DISPUTED]
    ids, is_held_out = tables.node_ids(dataset)[nodes], np.isin(nodes, problem.held_out)
    return [
        [str(ids[i]), known[i], said[i], None if target.scale else 1 - doubts[i], is_held_out[i]]
        for i in rows
    ]


def _plain(value: Any) -> Any:
    """Python's own types, with None for a number that is not finite."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_plain, value)]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
