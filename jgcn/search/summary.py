"""What the report says of a fitted predictor, as plain JSON values."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from jgcn.data import Dataset, leaks
from jgcn.data.blocks import blanked_names
from jgcn.data.dataset import class_names, unlabelled
from jgcn.data.splits import note_unseen_classes, without_default_split
from jgcn.prediction import tables
from jgcn.prediction.blend import PRIOR, Blend
from jgcn.prediction.ensemble import WITH_LABELS
from jgcn.prediction.node_ids import node_ids
from jgcn.search import ranking
from jgcn.search.assembly import Assembled
from jgcn.search.problem import Problem
from jgcn.search.trial import Trial
from jgcn.training import weighted_metrics
from jgcn.training.objectives import METRICS

_BINS, _MOST_DISPUTED = 15, 20


def summarise(
    dataset: Dataset,
    problem: Problem,
    trials: Sequence[Trial],
    assembled: Assembled,
    score_of: Callable[[Trial], float],
) -> dict[str, Any]:
    ensemble, main, plain, of_test_nodes = assembled
    data, target, held_out = problem.data, problem.target, problem.held_out
    labels, sign, names = (
        data.labels[held_out],
        METRICS[data.metric].sign,
        class_names(dataset),
    )
    calibrated, weights, coverage = main.calibrated, main.shift.weights, ensemble.coverage
    final = ensemble.blends[WITH_LABELS]
    refitted = {part.source for part in final.parts} - {PRIOR}
    refitted -= {run_id for trial in trials for run_id in trial.run_ids}
    left_out = dataset.encoding.get("left_out_columns", {})
    late = [name for name, reason in left_out.items() if reason == leaks.LATE]
    late += blanked_names(dataset.encoding) + [column.name for column in problem.left_out]
    networks = [
        t for t in trials if t.epochs and t.learner.learns_by_gradient and not t.is_baseline
    ]
    split = data.splits[0]._replace(test=problem.test)
    summary = {
        "dataset": dataset.name,
        "task": data.task,
        "metric": data.metric,
        "positive_class": problem.positive_class,
        "kind": problem.kind,
        "homophily": problem.homophily,
        "notes": list(without_default_split(dataset).notes),
        "unseen_classes": note_unseen_classes(dataset.labels, names, [split]),
        "left_out": late,
        "telling": [column.name for column in problem.telling],
        "without_telling": None,
        "nodes": data.graph.num_nodes,
        "folds": len(problem.folds),
        "kept_together": list(problem.kept_together),
        "train_nodes": len(problem.folds[0].train),
        "held_out_nodes": len(labels),
        "test_nodes": len(problem.test),
        "query_nodes": problem.query_size,
        "unlabelled_nodes": len(unlabelled(dataset)),
        "is_weighted": main.shift.is_weighted,
        "use_valid_labels": problem.use_valid_labels,
        "refits": len(refitted) // max(len(problem.refit_folds), 1),
        "reads_labels": plain is not main,
        "smoothing": [[*part.source, part.weight] for part in final.smoothing],
        "cross_fitted_score": problem.scores(calibrated.predictions, held_out)[0],
        "expected_score": main.expectation.score,
        "standard_error": main.expectation.standard_error,
        "no_estimate": main.expectation.reason,
        "score_without_labels": plain.expectation.score,
        "constant_score": _constant_score(problem, weights),
        "baselines": {t.name: score_of(t) for t in trials if t.is_baseline and t.epochs},
        "network_score": score_of(max(networks, key=lambda t: t.score)) if networks else None,
        "leaderboard": _leaderboard(trials, {p.source: p.weight for p in main.choice.parts}, sign),
        "coverage": coverage,
        "too_few_labels": math.isinf(final.residuals.bound(coverage)),
        "disputed": _disputed(dataset, problem, assembled, names),
    }
    rows = tables.Rows(held_out, labels, calibrated.estimates, calibrated.spreads)
    summary["held_out"] = _trust(problem, calibrated.blend, rows, weights, coverage)
    if calibrated.answers is not None:
        summary |= _by_class(problem, calibrated.answers, labels, names)
        own_bounds = final.residuals.own_bounds(coverage, target.num_classes)
        summary["has_own_bound"] = np.isfinite(own_bounds).tolist()
    if target.objective.one_class_per_node:
        summary |= _of_rare_class(problem, calibrated.estimates, labels, names)
    if len(problem.test) and ensemble.rows:
        rows = tables.Rows._make(a if a is None else a[problem.test] for a in ensemble.rows)
        rows = rows._replace(estimates=of_test_nodes)
        ones, predictions = (
            np.ones((1, len(problem.test))),
            problem.predictions(rows.estimates, final),
        )
        summary["test"] = _trust(problem, final, rows, ones[0], coverage)
        (summary["test_score"],) = weighted_metrics.scores(
            data.metric, predictions, rows.labels, ones, problem.positive
        )
    return _plain(summary)


def calibration(confidences: np.ndarray, right: np.ndarray) -> tuple[float, list[list[float]]]:
    """The expected calibration error, and each bin's mean confidence, share right and size."""
    bins = np.minimum(confidences * _BINS, _BINS - 1).astype(int)
    sizes = np.bincount(bins)
    stated, found = (np.bincount(bins, values)[sizes > 0] for values in (confidences, right))
    sizes = sizes[sizes > 0]
    rows = np.stack([stated / sizes, found / sizes, sizes], axis=1)
    return float(abs(stated - found).sum() / len(bins)), rows.tolist()


def _constant_score(problem: Problem, weights: np.ndarray) -> float:
    """Of giving every node the commonest class, the mean, or for MAE the median."""
    known, count = problem.data.labels[problem.folds[0].train], len(problem.held_out)
    if problem.target.scale:
        predictions = np.full(
            count, np.median(known) if problem.data.metric == "mae" else known.mean()
        )
    else:
        predictions = problem.predictions(np.tile(problem.prior(), (count, 1)))
    return problem.scores(predictions, problem.held_out, weights[None])[0]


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
            "is_network": trial.learner.learns_by_gradient,
            "reads_labels": trial.reads_labels,
            "features": trial.candidate.features,
            "epochs": trial.epochs,
            "best_epoch": trial.best_epoch,
            "seconds": round(trial.seconds, 2),
            "settings": str(trial.candidate.spec),
            "error": trial.error,
        }
        for trial in sorted(ended, key=lambda t: -t.score if t.epochs else math.inf)
    ]


def _trust(
    problem: Problem, blend: Blend, rows: tables.Rows, weights: np.ndarray, coverage: float
) -> dict[str, Any]:
    """How well the sets or intervals cover these nodes, and how true their probabilities are."""
    target, estimates = problem.target, rows.estimates
    if target.scale:
        table = tables.fitted_table(target, (), rows, blend, coverage)
        covered = table["known_label"].between(table["lower"], table["upper"])
        size = np.median(table["upper"] - table["lower"])
        return {"covered": np.average(covered, weights=weights), "size": size}
    truth = target.truth(rows.labels)
    sets = tables.sets(target, blend, estimates, target.answers(estimates, blend.offsets), coverage)
    with np.errstate(invalid="ignore"):
        by_class = (weights @ (sets * truth)) / (weights @ truth)
    found = {
        "covered": np.average((sets >= truth).all(axis=1), weights=weights),
        "covered_by_class": by_class.tolist(),
        "size": np.average(sets.sum(axis=1), weights=weights),
    }
    if target.objective.one_class_per_node:  # Of the likeliest class. Otherwise of every label.
        likeliest = np.arange(len(truth)), estimates.argmax(axis=1)
        estimates, truth = estimates[likeliest], truth[likeliest]
    error, bins = calibration(estimates.ravel(), truth.ravel())
    return found | {"calibration_error": error, "bins": bins}


def _by_class(
    problem: Problem, answers: np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> dict[str, Any]:
    target = problem.target
    # A spare column, since scikit-learn takes a lone one for two classes.
    truth, chosen = (
        np.pad(target.objective.indicators(own, len(names)), ((0, 0), (0, 1)))
        for own in (labels, answers)
    )
    *shares, sizes = precision_recall_fscore_support(
        truth, chosen, average=None, zero_division=np.nan
    )
    rows = zip(names, sizes.astype(int), *shares, strict=False)
    found: dict[str, Any] = {"classes": [*map(list, rows)]}
    if target.objective.one_class_per_node:
        found["confusion"] = confusion_matrix(labels, answers, labels=range(len(names))).tolist()
    return found


def _of_rare_class(
    problem: Problem, estimates: np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> dict[str, Any]:
    """Of two it is the positive one."""
    sizes = np.bincount(problem.data.labels[problem.known], minlength=len(names))
    rare = problem.positive if len(names) == 2 else int(np.where(sizes, sizes, np.inf).argmin())
    found: dict[str, Any] = {"rare_class": names[rare]}
    is_member = labels == rare
    if ranking.is_rare(is_member, len(names)) or (problem.positive_class and is_member.any()):
        found["ranking"] = ranking.ranking(estimates[:, rare], is_member)
    return found


def _disputed(
    dataset: Dataset, problem: Problem, assembled: Assembled, names: Sequence[str]
) -> list[list[Any]]:
    """Id, known label, prediction, the label's probability, and whether the node was held out."""
    target, nodes = problem.target, np.concatenate(problem.folds[0][:2])
    # One that reads a label would repeat it.
    estimates, labels = assembled.plain.choice.unsmoothed[nodes], problem.data.labels[nodes]
    order = np.argsort(nodes)
    places = order[np.searchsorted(nodes, problem.held_out, sorter=order)]
    estimates[places] = assembled.main.calibrated.estimates
    truth = target.truth(labels)
    doubts = abs(estimates - truth).max(axis=1)
    if target.scale:
        known, said = labels, target.scale.unscaled(estimates[:, 0])
    else:
        chosen = target.objective.indicators(target.objective.decide(estimates), len(names))
        known, said = tables.joined(names, truth > 0), tables.joined(names, chosen)
    rows = [i for i in np.argsort(-doubts, kind="stable") if known[i] != said[i]][:_MOST_DISPUTED]
    ids, is_held_out = node_ids(dataset)[nodes], np.isin(nodes, problem.held_out)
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
