"""From the trials so far to an `Ensemble`."""

from __future__ import annotations

import functools
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgcn.data import Dataset, Split, drift
from jgcn.data.blocks import edge_names, features_of
from jgcn.data.dataset import class_names, quick_fingerprint
from jgcn.prediction import intervals, tables
from jgcn.prediction.blend import NO_SMOOTHING, PRIOR, Blend, Part
from jgcn.prediction.ensemble import WITH_LABELS, WITHOUT_LABELS, Ensemble
from jgcn.prediction.learner import Member
from jgcn.prediction.learners import constant
from jgcn.prediction.training_data import TrainingData
from jgcn.search import calibration, ensemble, expectation, shift
from jgcn.search.calibration import Calibrated
from jgcn.search.ensemble import SMOOTHINGS, Choice
from jgcn.search.expectation import Expectation
from jgcn.search.schedule import scored
from jgcn.search.shift import Shift
from jgcn.search.trial import Trial
from jgcn.search.trials import Trials
from jgcn.training.inference import Programs
from jgcn.training.objectives import METRICS

_MOST_KEPT, _MOST_WITHOUT_LABELS = 20, 4  # The trials whose estimates of all nodes are kept ready.
_MOST_LAG = 6  # In standard errors. A trial that is further behind the best adds nothing.
_LEAST_HOMOPHILY = 0.1  # For Correct & Smooth to be tried.
_OF_EARLIER_RELEASE = (
    "an earlier release began this search, and its trials chose their epochs on the nodes that "
    "would score them. Give a new --out"
)

Refits = Mapping[str, Sequence[str]]


class Selection(NamedTuple):
    """The ensembles, whose sources are trials' numbers. `plain` reads no labels."""

    main: Choice
    plain: Choice


class Judged(NamedTuple):
    """An ensemble with all that the held-out nodes say of it."""

    choice: Choice
    shift: Shift
    calibrated: Calibrated
    expectation: Expectation


class Assembled(NamedTuple):
    """`plain` reads no labels, and may be `main`. `test` are the test nodes' estimates."""

    ensemble: Ensemble
    main: Judged
    plain: Judged
    test: np.ndarray


class Assembler:
    """Keeps the trials' estimates, which threads may ask for."""

    def __init__(self, dataset: Dataset, trials: Trials, coverage: float, source: Any) -> None:
        self._dataset, self._trials, self._problem = dataset, trials, trials.problem
        self._coverage, self._source = coverage, source
        self._estimates: dict[int, tuple[tuple[str, ...], list[np.ndarray]]] = {}
        self._held_out: dict[int, tuple[tuple[str, ...], np.ndarray]] = {}
        self._noises: dict[tuple[str, ...], float] = {}
        self._locks: dict[int, threading.Lock] = {}
        self._flattered: set[tuple[str, ...]] = set()

    def estimates(self, trial: Trial) -> list[np.ndarray]:
        """Of all nodes, in each fold."""
        with self._locks.setdefault(trial.number, threading.Lock()):
            run_ids, found = self._estimates.get(trial.number, ((), []))
            if run_ids != trial.run_ids:
                found = self._by_fold(trial, trial.run_ids, self._problem.folds)
                self._estimates[trial.number] = trial.run_ids, found
            return found

    def held_out(self, trial: Trial) -> np.ndarray:
        """Its estimates of the held-out nodes, from epochs that they did not choose."""
        run_ids, found = self._held_out.get(trial.number, ((), np.zeros(0)))
        if run_ids == trial.run_ids:
            return found
        if (crossed := self._trials.cross_fitted(trial)) is None:
            crossed = self._problem.held_out_rows(self.estimates(trial))
            if trial.learner.learns_by_gradient and trial.epochs > 1:
                self._flattered.add(trial.run_ids)
        self._held_out[trial.number] = trial.run_ids, crossed
        return crossed

    def fair_score(self, trial: Trial) -> float:
        """Its score on the held-out nodes, with epochs that they did not choose."""
        problem = self._problem
        if (crossed := self._trials.cross_fitted(trial)) is None:
            return METRICS[problem.data.metric].sign * trial.score
        return problem.scores(problem.predictions(crossed), problem.held_out)[0]

    def noise(self, trials: Sequence[Trial]) -> float:
        """The standard error of the best trial's validation score."""
        if not (best := max(scored(trials), key=lambda trial: trial.smoothed_score, default=None)):
            return 0.0
        if best.run_ids not in self._noises:
            predictions = self._problem.predictions(self.held_out(best))
            error = expectation.score_with_error(self._problem, predictions)[1]
            self._noises[best.run_ids] = float(np.nan_to_num(error))
        return self._noises[best.run_ids]

    def contenders(
        self, trials: Sequence[Trial], noise: float, most: int = _MOST_KEPT
    ) -> list[Trial]:
        """Those that may join an ensemble."""
        ranked = sorted(scored(trials), key=lambda trial: -trial.smoothed_score)
        near = [
            trial
            for trial in ranked
            if trial.smoothed_score >= ranked[0].smoothed_score - _MOST_LAG * noise
        ]
        plain = [trial for trial in ranked if not trial.reads_labels]
        chosen = [*ranked[:3], *near[:most], *plain[:_MOST_WITHOUT_LABELS]]
        return list({trial.number: trial for trial in chosen}.values())

    def select(self, trials: Sequence[Trial], smooth: bool) -> Selection:
        """Every trial within the noise takes part, since to pick among those would be luck."""
        problem, noise = self._problem, self.noise(trials)
        kept = {trial.number for trial in self.contenders(trials, noise)}
        self._estimates = {n: own for n, own in self._estimates.copy().items() if n in kept}
        every = {
            trial.number: self.held_out(trial)
            for trial in self.contenders(trials, noise, len(trials))
        }
        priors = [self._prior(k) for k in range(len(problem.folds))]
        sources: dict[Any, np.ndarray] = {**every, PRIOR: problem.held_out_rows(priors)}

        def by_fold(source: Any) -> list[np.ndarray]:
            return priors if source == PRIOR else self.estimates(trials[source])

        # Smoothing would carry later edges into the held-out nodes' estimates.
        may_help = smooth and not (
            problem.data.is_split_by_time or problem.homophily < _LEAST_HOMOPHILY
        )
        smoothings = SMOOTHINGS if may_help else ()
        main = ensemble.choose(problem, sources, by_fold, smoothings, problem.folds)
        readers = {trial.number for trial in trials if trial.reads_labels}
        is_smoothed = any(part.source != NO_SMOOTHING for part in main.smoothing)
        if not is_smoothed and not readers & {part.source for part in main.parts}:
            return Selection(main, main)
        plain = {source: own for source, own in sources.items() if source not in readers}
        return Selection(main, ensemble.choose(problem, plain, by_fold, (), problem.folds))

    def assemble(self, selection: Selection, trials: Sequence[Trial], refits: Refits) -> Assembled:
        problem, members = self._problem, {PRIOR: constant.member_of(self._problem.prior())}
        main = plain = self._judged(selection.main, trials, refits)
        judged = {WITH_LABELS: main}
        if selection.plain is not selection.main:
            plain = judged[WITHOUT_LABELS] = self._judged(selection.plain, trials, refits)
        kept = self._still_valid(trials)

        @functools.cache
        def estimates(run_id: str) -> np.ndarray:
            if run_id in kept:
                return kept[run_id]
            return self._trials.estimates(members[run_id], problem.known)

        blends, finals = {}, {}
        for name, own in judged.items():
            blend = self._of_runs(own.calibrated.blend, trials, refits, members)
            finals[name] = blend.combine(problem.asking(problem.known), lambda i, _: estimates(i))
            blends[name] = calibration.for_final(
                problem, own.choice, blend, finals[name][problem.query]
            )

        names = {member.features for member in members.values()}
        final, spreads = finals[WITH_LABELS], None
        if problem.target.scale:
            names.add(intervals.FEATURES)
            spreads = blends[WITH_LABELS].intervals.spreads(
                self._trials.transformed(intervals.FEATURES)[1].dense_features(), final
            )
        fitted = Ensemble(
            target=problem.target,
            coverage=self._coverage,
            members=members,
            transforms={name: self._trials.transformed(name)[0] for name in sorted(names)},
            blends=blends,
            known=np.sort(problem.known),
            score_without_labels=plain.expectation.score,
            rows=tables.rows_of(self._dataset, final, spreads),
            programs=Programs() if problem.is_large else problem.programs,
        )
        return Assembled(fitted, main, plain, self._of_test_nodes(fitted, final))

    def _of_test_nodes(self, fitted: Ensemble, final: np.ndarray) -> np.ndarray:
        problem = self._problem
        if not (problem.data.is_split_by_time and len(problem.test)):
            return final[problem.test]

        def estimates(run_id: str, _: Any) -> np.ndarray:
            return self._trials.estimates_then(fitted.members[run_id], problem.known, problem.test)

        return fitted.blends[WITH_LABELS].combine(problem.asking(problem.known), estimates)

    @functools.cached_property
    def training_data(self) -> TrainingData:
        dataset, left_out = self._dataset, {column.name for column in self._problem.left_out}
        return TrainingData(
            name=dataset.name,
            fingerprint=quick_fingerprint(dataset),
            has_quick_fingerprint=True,
            nodes=dataset.graph.num_nodes,
            features=dataset.features.shape[1],
            class_names=class_names(dataset),
            synthetic_features=dataset.synthetic_features,
            encoding=dataset.encoding,
            profile={k: v for k, v in drift.profile(dataset).items() if k not in left_out},
            source=self._source,
            blanked_features=features_of(self._problem.left_out),
            unread_edge_columns=edge_names(self._problem.left_out),
        )

    def _judged(self, choice: Choice, trials: Sequence[Trial], refits: Refits) -> Judged:
        problem = self._problem
        members = [trials[part.source] for part in choice.parts if part.source != PRIOR]
        if len(problem.refit_folds) > 1 and refits:  # They hold nodes out, and are weighted anew.
            choice = self._chosen_again(choice, members, refits)
        found = shift.measure(problem, choice, self.features)
        calibrated = calibration.calibrate(problem, choice, found, self.features)
        expected = expectation.expect(problem, calibrated.predictions, found)
        if any(trial.run_ids in self._flattered for trial in members):
            expected = Expectation(None, None, _OF_EARLIER_RELEASE)
        return Judged(choice, found, calibrated, expected)

    def features(self) -> np.ndarray:
        """By which nodes are compared, and their errors predicted."""
        return self._trials.features(intervals.FEATURES)

    def _prior(self, fold: int) -> np.ndarray:
        data = self._problem.data
        return np.broadcast_to(self._problem.prior(fold), (data.graph.num_nodes, data.num_classes))

    def _still_valid(self, trials: Sequence[Trial]) -> dict[str, np.ndarray]:
        """By run id, the kept estimates that the predictor's further labels would not change."""
        return {
            run_id: own
            for number, kept in self._estimates.copy().items()
            if not (trials[number].reads_labels and self._problem.use_valid_labels)
            if not self._problem.data.is_split_by_time
            for run_id, own in zip(*kept, strict=True)
        }

    def _by_fold(
        self, trial: Trial, run_ids: Sequence[str], folds: Sequence[Split]
    ) -> list[np.ndarray]:
        found = []
        for run_id, (train, valid, _) in zip(run_ids, folds, strict=True):
            member = self._trials.member(trial, run_id)
            found.append(self._trials.estimates(member, train))
            if self._problem.data.is_split_by_time:
                found[-1][valid] = self._trials.estimates_then(member, train, valid)
        return found

    def _chosen_again(self, choice: Choice, members: Sequence[Trial], refits: Refits) -> Choice:
        problem, folds = self._problem, self._problem.refit_folds
        every: dict[Any, list[np.ndarray]] = {PRIOR: [self._prior(0)] * len(folds)}
        for trial in members:
            run_ids = refits.get(trial.run_ids[0]) or trial.run_ids * len(folds)
            every[trial.number] = self._by_fold(trial, run_ids, folds)
        held_out = {source: problem.held_out_rows(own, folds) for source, own in every.items()}
        for trial in members:
            if trial.run_ids[0] not in refits and trial.epochs > 1:
                held_out[trial.number] = self.held_out(trial)
        smoothings = [part.source for part in choice.smoothing if part.source != NO_SMOOTHING]
        return ensemble.choose(problem, held_out, every.__getitem__, smoothings, folds)

    def _of_runs(
        self,
        blend: Blend,
        trials: Sequence[Trial],
        refits: Refits,
        members: dict[str, Member],
    ) -> Blend:
        """Shares each trial's weight out among its runs, which it adds to `members`.

        A refit on all labels cannot be validated, so it does not replace its trial's own run.
        """
        parts, folds = list[Part](), self._problem.refit_folds
        for part in blend.parts:
            run_ids = [PRIOR]
            if part.source != PRIOR:
                trial = trials[part.source]
                run_ids = list(trial.run_ids)
                if folds and (again := refits.get(run_ids[0])):
                    run_ids = [*again, *run_ids] if len(folds) == 1 else list(again)
                members |= {run_id: self._trials.member(trial, run_id) for run_id in run_ids}
            parts += [part._replace(source=i, weight=part.weight / len(run_ids)) for i in run_ids]
        return blend._replace(parts=parts)
