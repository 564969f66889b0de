"""How long a candidate's epoch will take: a count of its work, scaled by the trials so far."""

import statistics
from collections.abc import Sequence

from jgcn.prediction import forest
from jgcn.search.candidates import Candidate
from jgcn.search.problem import Problem
from jgcn.search.trial import Trial
from jgcn.sweep import timing
from jgcn.sweep.resources import shape_of

_TREE_PER_ROW = 5e-6  # Seconds on one core.
_COMPACT_COLUMNS = 140


class Costs:
    def __init__(self, problem: Problem) -> None:
        self._folds, self._labels = len(problem.folds), len(problem.folds[0].train)
        self._shape, self._stored = shape_of(problem.data), timing.stored_features(problem.data)

    def epoch(self, trial: Trial, trials: Sequence[Trial]) -> float:
        """The seconds of an epoch on every fold."""
        if trial.epochs:
            return trial.seconds / trial.epochs + 1e-6
        ratios = [
            other.seconds / other.epochs / self._work(other.candidate)
            for other in _compiled(trials)
            if not other.candidate.settings.get("smooth_alpha")
        ]
        return self._work(trial.candidate) * (statistics.median(ratios) if ratios else 1)

    def start(self, trials: Sequence[Trial]) -> float:
        """The seconds that a new trial takes besides its epochs."""
        latest = [trial.spent - trial.seconds for trial in _compiled(trials)][-5:]
        return statistics.median(latest) if latest else timing.COMPILING

    def _work(self, candidate: Candidate) -> float:
        if candidate.is_forest:
            rows = min(self._labels, forest.MOST_ROWS)
            return self._folds * (rows * _TREE_PER_ROW + timing.EMPTY_EPOCH)
        settings, shape, stored = candidate.settings, self._shape, self._stored
        if candidate.features == "compact":
            shape = shape._replace(features=min(shape.features + 10, _COMPACT_COLUMNS))
            stored = shape.nodes * shape.features
        return self._folds * timing.epoch_seconds(candidate.model, settings, shape, stored)


def _compiled(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.epochs > 1 and not trial.candidate.is_forest]
