"""Decides what a free worker trains next. It trains nothing, and reads no clock."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jgcn.prediction.learner import Candidate
from jgcn.search import portfolio
from jgcn.search.candidates import BASELINES, CANDIDATES, ON_HOPS, RELATIONAL
from jgcn.search.costs import Costs
from jgcn.search.problem import Problem
from jgcn.search.trial import Trial
from jgcn.search.trials import suited
from jgcn.search.variations import vary
from jgcn.training.objectives import METRICS

_EVERY = BASELINES | CANDIDATES | RELATIONAL | ON_HOPS
_MOST_EPOCHS = 3200
_MOST_TRIALS = 150  # The programs of each take 300 memory maps, and Linux allows 65,530.
_PATIENCE = 20  # Trials without a gain, after which the search ends.
_LEADERS, _NARROWEST = 3, 32
_PARTITION_NODES, _LEAST_PARTITIONS = 16_000, 16
_SHORTEST_STEP, _SAVING_SECONDS = 5, 1
# In standard errors of the validation score: the gain that keeps a trial going, how far behind the
# best it may expect to end, and the lead that counts as progress.
_LEAST_GAIN, _MOST_LAG, _PROGRESS = 0.1, 0.5, 0.25
# Shares of the budget: one step's most, a trial's most before it is judged, and where new trials
# give way to the leaders. Until then the leaders get `_LEADERS_SHARE` of the work.
_STEP, _GRACE, _LATE, _LEADERS_SHARE = 0.06, 0.2, 0.6, 0.4


class Step(NamedTuple):
    """Trains a trial, which may be new, until it has so many epochs."""

    trial: Trial
    epochs: int


class Time(NamedTuple):
    """Seconds: those left for trials, and the whole budget."""

    left: float
    budget: float


class Schedule:
    """`max_trials` counts the trials after the baselines."""

    def __init__(self, problem: Problem, costs: Costs, max_trials: int | None) -> None:
        self._problem, self._costs = problem, costs
        self._most = min(math.inf if max_trials is None else max_trials, _MOST_TRIALS)

    def next_step(
        self, trials: Sequence[Trial], busy: Collection[int], noise: float, time: Time | None
    ) -> Step | None:
        """Without `time`, the answer depends on the trials' scores alone.

        Args:
            trials: by number, with those that have only just started.
            busy: the numbers of those in training.
            noise: the standard error of a validation score.
            time: what a step must fit in.
        """
        tried = {trial.name for trial in trials}
        first = self._problem.first_baselines if time else self._problem.baselines
        if name := next((name for name in first if name not in tried), None):
            trial = self._trial(trials, name, BASELINES[name])
            return self._sized(trial, trials, time if trials else None)
        free = [t for t in trials if t.number not in busy and not t.error]
        young = [t for t in free if self._is_young(t, trials, time)]
        promising, new = self._promising(free, trials, noise), self._new(trials, noise, time)
        queues = [young, promising, new]
        if time and not self._leaders_are_due(trials, time):
            queues = [young, new, promising]
        queues.append(self._new(trials, noise, time, share=1))  # Rather than nothing.
        steps = (self._sized(trial, trials, time) for queue in queues for trial in queue)
        return next(filter(None, steps), None)

    def is_exhausted(self, trials: Sequence[Trial], noise: float) -> bool:
        """Whether more time would not be used."""
        return self.next_step(trials, (), noise, None) is None

    def _is_young(self, trial: Trial, trials: Sequence[Trial], time: Time | None) -> bool:
        """Where epochs cost little beside compiling, a trial gets more before it is judged."""
        if time and trial.seconds > _GRACE * time.budget:
            return False
        is_network = trial.learner.learns_by_gradient and not trial.is_baseline
        can_go_on = is_network and trial.epochs < _MOST_EPOCHS
        is_cheap = bool(time) and trial.seconds < self._costs.start(trials) / 3
        return trial.epochs < trial.candidate.epochs or (can_go_on and is_cheap)

    def _promising(self, free: list[Trial], trials: Sequence[Trial], noise: float) -> list[Trial]:
        """Those that still gain, and could lead if they gained as much again. The best first.

        Only networks set the mark: an ensemble gains from one even if it stays behind a forest.
        """
        marks = [
            trial.smoothed_score for trial in scored(trials) if trial.learner.learns_by_gradient
        ]
        best, found = max(marks, default=0), []
        for trial in free:
            is_learning = trial.gain > _LEAST_GAIN * noise and 0 < trial.epochs < _MOST_EPOCHS
            if is_learning and trial.smoothed_score + trial.gain >= best - _MOST_LAG * noise:
                found.append(trial)
        return sorted(found, key=lambda trial: -trial.smoothed_score - trial.gain)

    def _leaders_are_due(self, trials: Sequence[Trial], time: Time) -> bool:
        further = sum(t.seconds * max(1 - t.candidate.epochs / t.epochs, 0) for t in scored(trials))
        is_late = time.left < (1 - _LATE) * time.budget
        return is_late or further < _LEADERS_SHARE * sum(trial.spent for trial in trials)

    def _new(
        self, trials: Sequence[Trial], noise: float, time: Time | None, share: float = _GRACE
    ) -> Iterator[Trial]:
        """The portfolio in its order. Then variations take turns with the other candidates."""
        if beyond_baselines(trials) >= self._most or self._is_stale(trials, noise):
            return
        kind, tried = self._problem.kind, {trial.name for trial in trials}
        own, others = (
            [self._trial(trials, name, _EVERY[name]) for name in names if name not in tried]
            for names in (self._order(trials), portfolio.others(kind))
        )
        variations = self._variations(trials)
        rest = [*others[:1], *variations] if len(trials) % 3 == 0 else variations
        for trial in (*own, *rest, *others):
            if fitting := self._fitted(trial, trials, time, share):
                yield fitting

    def _order(self, trials: Sequence[Trial]) -> list[str]:
        """While a trial that reads more than P leads, two in three do. Otherwise they are last.

        On a large graph the cheap networks come first, and then the baselines that are left.
        """
        problem, plain = self._problem, list(portfolio.ORDERS[self._problem.kind])
        on_hops = ON_HOPS if problem.is_large and problem.data.features.shape[1] else {}
        first = [*on_hops, *problem.baselines]
        if not problem.edge_fingerprint:
            return [*first, *plain]
        best = max(scored(trials), key=lambda trial: trial.smoothed_score, default=None)
        leads = best and (best.learner.needs_more_than_p or best.name in RELATIONAL)
        is_due = leads and beyond_baselines(trials) % 3 != 2
        return [*first, *RELATIONAL, *plain] if is_due else [*first, *plain, *RELATIONAL]

    def _is_stale(self, trials: Sequence[Trial], noise: float) -> bool:
        done = scored(trials)
        is_share = METRICS[self._problem.data.metric].higher_is_better
        if is_share and any(t.smoothed_score > 1 - 1e-6 and not t.is_baseline for t in done):
            return True
        best, since = -math.inf, len(self._problem.baselines)
        for trial in (trial for trial in done if trial.learner.learns_by_gradient):
            if trial.smoothed_score > best + _PROGRESS * noise:
                best, since = trial.smoothed_score, max(trial.number, since)
        return len(trials) - since > _PATIENCE

    def _variations(self, trials: Sequence[Trial]) -> list[Trial]:
        rng = np.random.default_rng([self._problem.seed, len(trials)])
        networks = [trial for trial in scored(trials) if not trial.is_baseline]
        leaders = sorted(networks, key=lambda trial: -trial.smoothed_score)[:_LEADERS]
        parents = [leaders[index] for index in rng.permutation(len(leaders))]
        return [self._trial(trials, parent.name, vary(parent.candidate, rng)) for parent in parents]

    def _trial(self, trials: Sequence[Trial], name: str, candidate: Candidate) -> Trial:
        seed = (self._problem.seed * 1000 + len(trials)) % 2**27
        return Trial(len(trials), name, suited(candidate, self._problem), seed)

    def _fitted(
        self, trial: Trial, trials: Sequence[Trial], time: Time | None, share: float
    ) -> Trial | None:
        """Made cheaper until half of its first epochs fit this share of the budget, or None."""
        while time:
            room = time.left - self._costs.start(trials)
            needed = trial.candidate.epochs / 2 * self._costs.epoch(trial, trials)
            if needed + self._costs.once(trial) <= min(room, share * time.budget):
                break
            if not (cheaper := self._cheaper(trial)):
                return None
            trial = Trial(trial.number, trial.name, cheaper, trial.seed)
        return trial

    def _cheaper(self, trial: Trial) -> Candidate | None:
        """Partitions take many steps an epoch. They suit a graph whose neighbours are alike."""
        candidate, problem = trial.candidate, self._problem
        if trial.is_baseline:
            return None
        may_cut = problem.is_large and problem.is_homophilous and trial.learner.learns_by_gradient
        if may_cut and not candidate.has_several_steps:
            count = max(problem.data.graph.num_nodes // _PARTITION_NODES, _LEAST_PARTITIONS)
            return candidate.changed(partitions=count)._replace(epochs=candidate.epochs // 8)
        width = candidate.settings.get("width", 0)
        return candidate.changed(width=width // 2) if width > _NARROWEST else None

    def _sized(self, trial: Trial, trials: Sequence[Trial], time: Time | None) -> Step | None:
        """Doubles a trial's epochs, or does what of that fits into one step."""
        first = trial.candidate.epochs
        goal = first if trial.epochs < first else min(2 * trial.epochs, _MOST_EPOCHS)
        if not time:
            return Step(trial, goal)
        each = self._costs.epoch(trial, trials)
        room = time.left - (_SAVING_SECONDS if trial.epochs else self._costs.start(trials))
        if room < each:
            return None
        seconds = min(room, max(_STEP * time.budget, _SHORTEST_STEP))
        seconds /= 1 if trial.epochs else 2  # A new trial's speed is a guess.
        return Step(trial, min(goal, trial.epochs + max(int(seconds / each), 1)))


def beyond_baselines(trials: Sequence[Trial]) -> int:
    return sum(not trial.is_baseline for trial in trials)


def scored(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.epochs]
