"""Trains the remedies of failing verdicts within a time budget, and confirms each case's best.

A remedy is first trained on the case's own seeds. The best of several would look better than it is,
so it and the case are then both trained on fresh seeds. Only validation scores are read.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import logging
import statistics
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import scaling
from jgcn.diagnosis.cases import Case, Record
from jgcn.diagnosis.gathering import share_removed
from jgcn.diagnosis.remedies import Remedy
from jgcn.distributed.devices import Hardware
from jgcn.results.noise import BySeed, Validation, compare
from jgcn.results.run import Run
from jgcn.sweep.job import Job, OnProgress
from jgcn.sweep.runner import Runner
from jgcn.training import weighted_metrics
from jgcn.training.objectives import METRICS
from jgcn.training.objectives.base import objective_for

_FRESH_SEEDS = 3
_logger = logging.getLogger(__name__)


@dataclasses.dataclass
class Outcome:
    """What is known of one case's remedies. Scores are by seed, and higher is better.

    Attributes:
        before: the case's own.
        after: of each remedy that was tried.
        confirmed: the best one's gain on fresh seeds, and its noise.
    """

    case: Case
    remedies: Sequence[Remedy]
    before: dict[int, float]
    after: dict[Remedy, list[float]] = dataclasses.field(default_factory=dict)
    confirmed: tuple[float, float] | None = None

    @property
    def best(self) -> Remedy | None:
        return max(self.after, key=self.gain, default=None)

    def gain(self, remedy: Remedy) -> float:
        return statistics.fmean(self.after[remedy]) - statistics.fmean(self.before.values())

    @property
    def promising(self) -> Remedy | None:
        return self.best if self.best and self.gain(self.best) > 0 else None

    def as_finding(self) -> dict[str, Any]:
        """`remedy_helped` is None where the time did not suffice to tell."""
        best, (gain, noise) = self.best, self.confirmed or (None, None)
        helped = None if gain is None or noise is None else gain > noise
        if not helped:
            is_settled = helped is False or not self.promising
            helped = False if is_settled and len(self.after) == len(self.remedies) else None
        return {
            "remedies": [
                {"advice": one.advice, "flags": one.flags}
                | {"gain": self.gain(one) if one in self.after else None}
                for one in self.remedies
            ],
            "remedy": best and best.flags,
            "remedy_valid_score": best and statistics.fmean(self.after[best]),
            "remedy_helped": helped,
            "remedy_gain": best and self.gain(best),
            "remedy_fresh_gain": gain,
            "remedy_noise": noise,
        }


class RemedyTrials:
    """The runner's folder keeps all runs, so the same call goes on where the time ran out."""

    def __init__(self, runner: Runner, seconds: float, on_progress: OnProgress) -> None:
        self._runner, self._seconds, self._on_progress = runner, seconds, on_progress
        self._started, self._stopping = time.monotonic(), threading.Event()
        how = runner.execution
        self._workers = Hardware.here(how.graph_shards, how.memory_limit).workers(how.workers)
        self._done = self._planned = 0
        self._run_seconds: dict[Remedy | None, float] = {}

    def run(self, failing: Sequence[tuple[Case, Sequence[Remedy]]]) -> list[Outcome]:
        """Every case's first remedy comes before any second one, and confirming before both."""
        outcomes = [
            Outcome(
                case, self._triable(own), _scores(self._validation(case.records, case.validation))
            )
            for case, own in failing
        ]
        turns = itertools.zip_longest(*([(o, one) for one in o.remedies] for o in outcomes))
        waiting = [trial for turn in turns for trial in turn if trial]
        self._planned = len(waiting) + len(outcomes)
        timer = threading.Timer(min(self._seconds, threading.TIMEOUT_MAX), self._stopping.set)
        timer.start()
        try:
            while waiting and self._left() > self._to_confirm(outcomes, waiting[0][0]):
                now, waiting = waiting[: self._workers], waiting[self._workers :]
                self._try(now)
            due = [outcome for outcome in outcomes if outcome.promising]
            self._planned = self._done + len(due)
            for outcome in due:
                self._confirm(outcome)
        finally:
            timer.cancel()
        self._on_progress(1, self._done, self._planned)
        return outcomes

    def _triable(self, remedies: Sequence[Remedy]) -> list[Remedy]:
        """Features are scaled before their rows are normalised, which cannot be undone."""
        is_normalised = self._runner.dataset.encoding.get("normalize_features")
        return [one for one in remedies if not (one.scales_features and is_normalised)]

    def _left(self) -> float:
        return self._started + self._seconds - time.monotonic()

    def _to_confirm(self, outcomes: Sequence[Outcome], next_one: Outcome) -> float:
        """The seconds to keep back, for one more round and for each remedy and its case afresh."""
        per_seed = [self._run_seconds[best] for one in outcomes if (best := one.promising)]
        fresh = sum(2 * _FRESH_SEEDS * seconds for seconds in per_seed) / self._workers
        slowest = max((self._run_seconds[remedy] for remedy in next_one.after), default=0)
        return fresh + slowest * len(next_one.before)

    def _try(self, trials: Sequence[tuple[Outcome, Remedy]]) -> None:
        trained = self._train([(one, one.runs(list(o.before))) for o, one in trials])
        for (outcome, remedy), scores in zip(trials, trained, strict=True):
            if scores:
                outcome.after[remedy] = list(_scores(scores).values())
            elif not self._stopping.is_set():
                _logger.warning("Left out, since it fails or lacks memory: %s", remedy.flags)
                outcome.remedies = [other for other in outcome.remedies if other != remedy]
        self._done += len(trials)

    def _confirm(self, outcome: Outcome) -> None:
        case, remedy = outcome.case, outcome.promising
        assert remedy
        used = {record["settings"]["seed"] for record in case.records}
        seeds = _fresh(used)
        own = [Run(case.records[0]["model"], {**case.settings, "seed": seed}) for seed in seeds]
        before, after = self._train([(None, own), (remedy, remedy.runs(seeds))])
        if before and after:
            lead = compare(_as_share(case.metric), after, before)
            outcome.confirmed = lead.size, lead.noise
            self._done += 1

    def _train(self, trials: Sequence[tuple[Remedy | None, list[Run]]]) -> list[BySeed]:
        """Each trial's scores, or none if it was stopped or failed. They share jobs."""
        found: list[BySeed] = [{} for _ in trials]
        scales = [bool(remedy and remedy.scales_features) for remedy, _ in trials]
        for is_scaled in dict.fromkeys(scales):
            if self._stopping.is_set():
                break
            indices = [index for index, own in enumerate(scales) if own == is_scaled]
            counted = sum(trials[index][0] is not None for index in indices)  # Not a case's own.
            execute = functools.partial(
                Job.run, on_progress=functools.partial(self._report, counted)
            )
            runner = self._scaled if is_scaled else self._runner
            try:
                groups = runner.train([trials[i][1] for i in indices], execute, self._stopping)
            except InputError:  # One of them would not fit the memory.
                for index in indices if len(indices) > 1 else ():
                    (found[index],) = self._train([trials[index]])
                continue
            for index, group in zip(indices, groups, strict=True):
                remedy, runs = trials[index]
                scores = self._validation(group.records, group.results.validation(group.run_ids))
                if len(scores) == len(runs):
                    found[index] = scores
                    seconds = (one["result"].get("seconds") or 0 for one in group.records)
                    self._run_seconds[remedy] = max(seconds)
        return found

    def _report(self, trials: int, share: float, *_: int) -> None:
        done = min((self._done + trials * share) / self._planned, 1)
        spent = min(1 - self._left() / self._seconds, 1)
        self._on_progress(max(done, spent), self._done, self._planned)

    @functools.cached_property
    def _scaled(self) -> Runner:
        dataset = self._runner.dataset
        features = dataset.features
        scaled = scaling.apply("standard", scaling.learn("standard", features), features)
        return self._runner.on(dataclasses.replace(dataset, features=scaled))

    def _validation(self, records: Sequence[Record], stored: BySeed) -> BySeed:
        """By seed, of the runs that ended. One that diverged scores as a constant guess does.

        An error becomes the share of a constant guess's error that is removed.
        """
        dataset, found = self._runner.dataset, {}
        for record in records:
            result, settings = record["result"], record["settings"]
            seed, metric = settings["seed"], settings["metric"]
            if result["status"] in ("done", "diverged"):
                valid = dataset.splits[seed % len(dataset.splits)].valid
                chance = objective_for(dataset.task, settings).chance(metric, dataset.labels[valid])
                blind = np.full(1 + weighted_metrics.RESAMPLES, chance)
                score, nodes, resampled = stored.get(seed, (chance, len(valid), blind))
                if not METRICS[metric].higher_is_better:
                    score = share_removed(score, chance)
                    resampled = None if resampled is None else share_removed(resampled, chance)
                found[seed] = Validation(score, nodes, resampled)
        return found


def _scores(runs: BySeed) -> dict[int, float]:
    return {seed: run.score for seed, run in runs.items()}


def _as_share(metric: str) -> str:
    """The share of a constant guess's error that is removed behaves as R² does."""
    return metric if METRICS[metric].higher_is_better else "r2"


def _fresh(used: set[int]) -> list[int]:
    after = itertools.count(max(used) + 1 if max(used) < 2**30 else 0)
    return list(itertools.islice((seed for seed in after if seed not in used), _FRESH_SEEDS))
