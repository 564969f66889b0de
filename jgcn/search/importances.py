"""What an ensemble's held-out score loses when one thing is shuffled (Breiman, 2001).

Each fold's own members score it, so no node is judged by a model that has seen its label.
"""

from __future__ import annotations

import concurrent.futures
import logging
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jgcn.data import views
from jgcn.data.dataset import groups_of
from jgcn.prediction.blend import PRIOR, Blend
from jgcn.prediction.inputs import Inputs
from jgcn.prediction.learner import Member, Query
from jgcn.prediction.learners import constant
from jgcn.search import shuffles
from jgcn.search.costs import Costs
from jgcn.search.shuffles import Shuffle
from jgcn.search.trial import Trial
from jgcn.search.trials import Trials
from jgcn.training import weighted_metrics
from jgcn.training.objectives import METRICS

_MOST_NODES = 20_000  # Of a fold's held-out ones.
_SECONDS_BETWEEN_LINES = 30
_logger = logging.getLogger(__name__)


class Importances:
    """`blend` has trials' numbers for its sources."""

    def __init__(self, trials: Trials, every: Sequence[Trial], blend: Blend) -> None:
        self._problem, self._blend = trials.problem, blend
        self._trials = [every[part.source] for part in blend.parts if part.source != PRIOR]
        self._members: list[Mapping[Any, Member]] = [
            {trial.number: trials.member(trial, trial.run_ids[k]) for trial in self._trials}
            | {PRIOR: constant.member_of(self._problem.prior(k))}
            for k in range(len(self._problem.folds))
        ]
        names = {trial.candidate.features for trial in self._trials}
        self._view = views.view(self._problem.data, 1)
        self._inputs = Inputs(self._view.data, {n: trials.transformed(n)[0] for n in names})
        self._held_out = [
            np.sort(np.random.default_rng(0).permutation(fold.valid)[:_MOST_NODES])
            for fold in self._view.data.splits
        ]

    def measure(self, seconds: float, workers: int) -> list[list[Any]]:
        """Rows of name, kind, importance and standard error. Those are None where time ran out."""
        problem, deadline = self._problem, time.monotonic() + seconds
        wanted = shuffles.shuffles(self._view.data, [own.name for own in problem.left_out])
        found: dict[int, np.ndarray] = {}
        if seconds > 2 * (slowest := self._guess()):
            _logger.info("Measuring what matters.")
            start = last_line = time.monotonic()
            whole = self._scores(None)
            slowest = time.monotonic() - start

            def measure(index: int) -> None:
                nonlocal slowest, last_line
                if (start := time.monotonic()) + slowest < deadline:
                    found[index] = whole - self._scores(wanted[index])
                    slowest = (slowest + time.monotonic() - start) / 2
                if time.monotonic() > last_line + _SECONDS_BETWEEN_LINES:
                    last_line = time.monotonic()
                    _logger.info("Measured %d of %d.", len(found), len(wanted))

            pool = concurrent.futures.ThreadPoolExecutor(1 if problem.is_large else workers)
            try:
                list(pool.map(measure, range(len(wanted))))
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
        rows = [[own.name, own.kind, *_with_error(found.get(k))] for k, own in enumerate(wanted)]
        return sorted(rows, key=lambda row: math.inf if row[2] is None else -row[2])

    def _guess(self) -> float:
        """Of the seconds that one shuffle takes on a large graph."""
        if not self._problem.is_large:
            return 0.0
        costs = Costs(self._problem)
        return sum(map(costs.once, self._trials)) + self._blend.is_smoothed * costs.smoothing() / 4

    def _scores(self, shuffle: Shuffle | None) -> np.ndarray:
        """The score and its bootstrap's draws, negated if lower is better."""
        problem, inputs, estimates = self._problem, self._inputs, []
        inputs = inputs.on(shuffle.of(inputs.data)) if shuffle and shuffle.of else inputs
        for members, fold, nodes in zip(
            self._members, inputs.data.splits, self._held_out, strict=True
        ):
            is_of_labels = shuffle is not None and shuffle.of is None
            data = shuffles.labels(inputs.data, fold.train) if is_of_labels else inputs.data
            query = Query(problem.target, data, fold.train, problem.programs, nodes)
            estimates.append(inputs.estimates(self._blend, members, query))
        nodes, metric = self._view.nodes[np.concatenate(self._held_out)], problem.data.metric
        predictions = problem.predictions(np.concatenate(estimates), self._blend)
        groups = np.unique(groups_of(problem.data, nodes), return_inverse=True)[1]
        return METRICS[metric].sign * weighted_metrics.resampled(
            metric, predictions, problem.data.labels[nodes], groups, problem.positive
        )


def _with_error(losses: np.ndarray | None) -> list[float | None]:
    if losses is None or not np.isfinite(losses).all():
        return [None, None]
    return [float(losses[0]) + 0.0, float(losses[1:].std())]
