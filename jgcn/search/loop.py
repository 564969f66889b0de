"""Keeps the workers busy with the schedule's steps, and ends in time to finish the predictor."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import datetime
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from jgcn.common.wording import count
from jgcn.prediction.blend import PRIOR
from jgcn.prediction.learner import Stopped
from jgcn.prediction.predictor import Predictor
from jgcn.search.assembly import Assembler, Selection
from jgcn.search.costs import Costs
from jgcn.search.schedule import Schedule, Step, Time, beyond_baselines, scored
from jgcn.search.state import State
from jgcn.search.trial import Trial, Worker
from jgcn.search.trials import Trials
from jgcn.training.objectives import METRICS

_ROUND = 4  # The steps that a search without a clock decides on at once, on any machine.
_POLL_SECONDS, _SECONDS_BETWEEN_LINES, _PAGE_SECONDS = 0.25, 30, 3
_FIRST_ANSWER_SECONDS = 8  # After these, a first predictor does not wait for every baseline.
# Shares of the budget: when finishing is rehearsed, to learn how long it takes; the most that
# finishing may take with smoothing; the most for refits; and how long a step may overrun.
_REHEARSAL, _MOST_FINISHING, _MOST_REFITS, _GRACE = 0.6, 0.2, 0.2, 0.02
_logger = logging.getLogger(__name__)

Publish = Callable[[Selection, State], Predictor]


@dataclasses.dataclass(frozen=True)
class Limits:
    """`seconds` may be infinite. `started` is the `time.monotonic()` that they count from.

    `afterwards` of them are kept for what follows the search.
    """

    seconds: float
    max_trials: int | None
    workers: int
    started: float
    afterwards: float = 0.0


class Search:
    """One command's part of a search. `publish` makes a predictor, and stores it.

    Attributes:
        ending: "running", and then "budget", "max_trials", "exhausted" or "interrupted".
        writing: the seconds to leave for what only the last predictor gets.
    """

    def __init__(
        self, trials: Trials, assembler: Assembler, limits: Limits, publish: Publish
    ) -> None:
        self._trials, self._assembler, self._limits = trials, assembler, limits
        self._problem, self._publish = trials.problem, publish
        self.state = State.load(trials.folder, self._problem)
        self._before = self.state.seconds, self.state.charged
        self._costs = Costs(self._problem)
        self._schedule = Schedule(self._problem, self._costs, limits.max_trials)
        self._refits = len(self._problem.refit_folds)
        self._noise, self._best, self._last_line = 0.0, -math.inf, time.monotonic()
        self._smoothing = self._costs.smoothing() if self._problem.is_large else 0.0
        self._finishing, self._smooth = 1.0, self._smoothing < _MOST_FINISHING * limits.seconds
        self._has_answer = self._has_published = False
        self._rehearsed: Selection | None = None
        self.ending, self.writing = "running", 0.0

    @property
    def seconds(self) -> float:
        """That all commands have taken."""
        return self._before[0] + time.monotonic() - self._limits.started

    @property
    def spare_seconds(self) -> float:
        """Once it has ended: those for what follows, which gets some even after an overrun."""
        left = self._limits.seconds - self._charged() - self.writing - _PAGE_SECONDS / 2
        return max(left, self._limits.afterwards / 2)

    def run(self) -> Predictor:
        """Ctrl-C ends the search, and still gives a predictor."""
        selection = None
        try:
            self._search()
            selection = self._assembler.select(self.state.trials, self._smooth)
            self._refit(selection)
        except KeyboardInterrupt:
            self.ending = "interrupted"
            _logger.info("Stopping, to save the best predictor so far.")
        self._save()
        selection = selection or self._assembler.select(self.state.trials, self._smooth)
        predictor = self._publish(selection, self.state)
        self._save(is_final=self.ending == "budget")
        return predictor

    def _search(self) -> None:
        trials, limits = self.state.trials, self._limits
        running: dict[Any, tuple[int, Step]] = {}
        with self._workers() as (pool, stopping):
            while self._left() > -_GRACE * limits.seconds or self._has_nothing(running):
                free = set(range(limits.workers)) - {worker for worker, _ in running.values()}
                for worker in sorted(free):
                    if step := self._next_step({step.trial.number for _, step in running.values()}):
                        own = Worker(worker, stopping)
                        running[pool.submit(self._train, step, own)] = worker, step
                if not running:
                    break
                for future in _first_done(running, self._left() + _GRACE * limits.seconds):
                    del running[future]
                    self._record(future.result())
                self._say_best()
                if running or not self._schedule.is_exhausted(trials, self._noise):
                    self._publish_if_due()  # On the core of a worker that has just become free.
        self.ending = "budget"
        if self._schedule.is_exhausted(trials, self._assembler.noise(trials)):
            is_full = beyond_baselines(trials) == limits.max_trials
            self.ending = "max_trials" if is_full else "exhausted"

    def _has_nothing(self, running: dict[Any, Any]) -> bool:
        """However short the budget is, something is trained."""
        return not scored(self.state.trials) and bool(running or not self.state.trials)

    def _next_step(self, busy: set[int]) -> Step | None:
        state, limits = self.state, self._limits
        if limits.max_trials is None:
            return self._decided(busy, Time(self._left(), limits.seconds))
        if not state.due and not busy:
            self._noise = self._assembler.noise(state.trials)
            while len(state.due) < _ROUND and (step := self._decided(set(state.due), None)):
                state.due[step.trial.number] = step.epochs
        waiting = (
            Step(state.trials[n], epochs) for n, epochs in state.due.items() if n not in busy
        )
        return next(waiting, None)

    def _decided(self, busy: set[int], left: Time | None) -> Step | None:
        trials = self.state.trials
        step = self._schedule.next_step(trials, busy, self._noise, left)
        if step and step.trial.number == len(trials):
            trials.append(step.trial)
        return step

    def _train(self, step: Step, worker: Worker) -> Trial:
        """In a worker's thread, which also makes the estimates that an ensemble will need."""
        trial = self._trials.train(step.trial, step.epochs, worker)
        others = [other for other in self.state.trials if other.number != trial.number]
        is_late = self._left() < self._limits.seconds / 2
        is_judged = trial.epochs >= trial.candidate.epochs or is_late
        if is_judged and trial in self._assembler.contenders([*others, trial], self._noise):
            self._assembler.estimates(trial)
        return trial

    def _record(self, trial: Trial) -> None:
        trials = self.state.trials
        earlier, trials[trial.number] = trials[trial.number], trial
        self.state.due.pop(trial.number, None)
        self._save()
        if earlier.run_ids != trial.run_ids:
            self._trials.discard(earlier)
        if trial.error:
            _logger.info("Trial %d (%s) ends: %s", trial.number, trial.name, trial.error)
        if self._limits.max_trials is None:
            self._noise = self._assembler.noise(trials)

    def _publish_if_due(self) -> None:
        """For a first answer, after the baselines, and once more to time what finishing takes."""
        trials, budget = self.state.trials, self._limits.seconds
        ended = {trial.name for trial in trials if trial.epochs or trial.error}
        is_late = self._charged() > _REHEARSAL * budget
        is_due = not self._has_published or (is_late and not self._rehearsed)
        if not is_due or self._left() < 2 * self._finishing:
            return
        if not ended.issuperset(self._problem.first_baselines):
            has_waited = time.monotonic() - self._limits.started > _FIRST_ANSWER_SECONDS
            if scored(trials) and has_waited and not self._has_answer:
                self._publish(self._assembler.select(trials, smooth=False), self.state)
                self._has_answer = True
            return
        self._assembler.features()  # They are made once, and so are no part of finishing.
        start, is_whole = time.monotonic(), self._has_published or self._before[0] > 0
        selection = self._assembler.select(trials, is_whole and self._smooth)
        self._publish(selection, self.state)
        self._has_published, self._rehearsed = True, selection if is_late else None
        self._finishing = taken = time.monotonic() - start
        if not is_whole:  # There will be more members, and smoothing if it can be afforded.
            self._smooth = 3 * taken + self._smoothing < _MOST_FINISHING * budget
            self._finishing = 2 * taken + self._smoothing if self._smooth else 1.2 * taken

    def _refit(self, selection: Selection) -> None:
        """Trains the members again on more labels, the weightiest first, as time allows."""
        loads, chosen = [0.0] * self._limits.workers, []
        for trial, seconds in self._to_refit(selection):
            if min(loads) + seconds < self._left(with_refits=False):
                loads[loads.index(min(loads))] += seconds
                chosen.append(trial)
        if chosen:
            _logger.info(
                "Training %d of the members again, with the validation labels.", len(chosen)
            )
        with self._workers() as (pool, stopping):
            futures = {
                pool.submit(self._trials.refit, trial, Worker(index, stopping)): trial
                for index, trial in enumerate(chosen)
            }
            grace = _GRACE * self._limits.seconds
            while futures and (left := self._left(with_refits=False) + grace) > 0:
                for future in _first_done(futures, left):
                    trial = futures.pop(future)
                    if run_ids := future.result():
                        self.state.refits[trial.run_ids[0]] = run_ids
                        self._save()

    def _to_refit(self, selection: Selection) -> list[tuple[Trial, float]]:
        """The members that lack a refit, each with the seconds that it would take."""
        trials, parts = self.state.trials, selection.main.parts if self._refits else ()
        members = (trials[part.source] for part in parts if part.source != PRIOR)
        start = self._costs.start(trials)
        return [
            (t, start + self._refits * t.best_epoch * self._costs.epoch(t, trials))
            for t in members
            if t.epochs > 1 and t.run_ids[0] not in self.state.refits
        ]

    def _left(self, with_refits: bool = True) -> float:
        """The seconds for training, after what finishing and the refits will need."""
        budget, refits = self._limits.seconds, 0.0
        if with_refits and self._rehearsed:
            needs = [s for _, s in self._to_refit(self._rehearsed) if s < _MOST_REFITS * budget]
            refits = 1.2 * max([sum(needs) / self._limits.workers, *needs])
        finishing = self._finishing * max(self._refits, 1)  # Two refits are weighted anew.
        reserved = finishing + self.writing + _PAGE_SECONDS + min(refits, _MOST_REFITS * budget)
        return budget - self._charged() - reserved - self._limits.afterwards

    def _charged(self) -> float:
        return self._before[1] + time.monotonic() - self._limits.started

    def _save(self, is_final: bool = False) -> None:
        """What little is left of a budget in the end is not kept for the next command."""
        self.state.seconds, self.state.charged = self.seconds, self._charged()
        if is_final:
            self.state.charged = max(self._limits.seconds, self._before[1])
        self.state.save(self._trials.folder, self._problem)

    def _say_best(self) -> None:
        done = scored(self.state.trials)
        best, now = max(done, key=lambda trial: trial.score, default=None), time.monotonic()
        if best and (best.score > self._best or now > self._last_line + _SECONDS_BETWEEN_LINES):
            self._best, self._last_line = best.score, now
            metric, clock = METRICS[self._problem.data.metric], round(self._charged())
            _logger.info(
                "%s  %s, best validation %s %s (%s)",
                datetime.timedelta(seconds=clock),
                count(len(done), "trial"),
                metric.title,
                metric.text(metric.sign * best.score),
                best.title,
            )

    @contextlib.contextmanager
    def _workers(self) -> Iterator[tuple[concurrent.futures.Executor, threading.Event]]:
        """On leaving, what is in training saves a checkpoint. Nothing waits for a compiler."""
        pool = concurrent.futures.ThreadPoolExecutor(self._limits.workers)
        stopping = threading.Event()
        try:
            yield pool, stopping
        finally:
            stopping.set()
            pool.shutdown(wait=False, cancel_futures=True)


def _first_done(futures: Any, seconds: float) -> list[Any]:
    """Those that have ended, after a wait that is short enough for progress to be shown."""
    wait = min(max(seconds, _POLL_SECONDS), _SECONDS_BETWEEN_LINES / 6)
    done, _ = concurrent.futures.wait(futures, wait, concurrent.futures.FIRST_COMPLETED)
    if any(isinstance(future.exception(), Stopped) for future in done):  # By another's failure.
        done, _ = concurrent.futures.wait(futures)
    return sorted(done, key=lambda future: isinstance(future.exception(), Stopped))
