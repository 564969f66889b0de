"""How long a candidate's epoch will take: a count of its work, scaled by the trials so far."""

import statistics
from collections.abc import Sequence

from jgcn.prediction.learner import Candidate, Sizes
from jgcn.prediction.learners import learner
from jgcn.search.problem import Problem
from jgcn.search.trial import Trial
from jgcn.sweep import timing
from jgcn.sweep.resources import shape_of

_SMOOTHING_STEPS = 700  # With the work between its products.


class Costs:
    def __init__(self, problem: Problem) -> None:
        data, self._folds = problem.data, len(problem.folds)
        self._sizes = Sizes(shape_of(data), timing.stored_features(data), len(data.splits[0].train))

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

    def once(self, trial: Trial) -> float:
        """The seconds of a new trial's passes over all nodes, beside its epochs."""
        return self._folds * trial.learner.overhead(trial.candidate, self._sizes)

    def smoothing(self) -> float:
        """The seconds that trying Correct & Smooth on an ensemble takes."""
        shape = self._sizes.shape
        return self._folds * _SMOOTHING_STEPS * timing.product_seconds(shape, shape.classes)

    def start(self, trials: Sequence[Trial]) -> float:
        """The seconds that a new trial takes besides its epochs."""
        latest = [trial.spent - trial.seconds for trial in _compiled(trials)][-5:]
        return statistics.median(latest) if latest else timing.COMPILING

    def _work(self, candidate: Candidate) -> float:
        return self._folds * learner(candidate.model).cost(candidate, self._sizes)


def _compiled(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.epochs > 1 and trial.learner.learns_by_gradient]
