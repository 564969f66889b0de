"""From the trials so far to a `Predictor`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgcn.data import Dataset, Split
from jgcn.data.dataset import held_features, quick_fingerprint
from jgcn.prediction import tables
from jgcn.prediction.members import PRIOR, Blend, Member, Part
from jgcn.prediction.predictor import WITH_LABELS, WITHOUT_LABELS, Predictor
from jgcn.search import ensemble
from jgcn.search.ensemble import NO_SMOOTHING, SMOOTHINGS, Choice
from jgcn.search.schedule import scored
from jgcn.search.trial import Trial
from jgcn.search.trials import Trials
from jgcn.training.objectives import METRICS

_MOST_TRIALS, _MOST_WITHOUT_LABELS = 20, 4
_MOST_LAG = 6  # In standard errors. A trial that is further behind the best adds nothing.
_HALVES = 20
_LEAST_HOMOPHILY = 0.1  # For Correct & Smooth to be tried.

Refits = Mapping[str, Sequence[str]]


class Selection(NamedTuple):
    """The ensembles, whose sources are trials' numbers. `plain` reads no labels."""

    main: Choice
    plain: Choice


class Assembler:
    """Keeps the trials' estimates, which threads may ask for."""

    def __init__(self, dataset: Dataset, trials: Trials, coverage: float, source: Any) -> None:
        self._dataset, self._trials, self._problem = dataset, trials, trials.problem
        self._coverage, self._programs = coverage, dict[Any, Any]()
        self._estimates: dict[int, tuple[tuple[str, ...], list[np.ndarray]]] = {}
        self._noises: dict[tuple[str, ...], float] = {}
        self._data = {
            "name": dataset.name,
            "fingerprint": quick_fingerprint(dataset),
            "features": held_features(dataset).shape[1],
            "class_names": list(dataset.class_names or map(str, range(dataset.num_classes))),
            "synthetic_features": dataset.synthetic_features,
            "encoding": dataset.encoding,
            "source": source,
        }

    def estimates(self, trial: Trial) -> list[np.ndarray]:
        """Of all nodes, in each fold."""
        run_ids, found = self._estimates.get(trial.number, ((), []))
        if run_ids != trial.run_ids:
            found = self._by_fold(trial, trial.run_ids, self._problem.folds)
            self._estimates[trial.number] = trial.run_ids, found
        return found

    def noise(self, trials: Sequence[Trial]) -> float:
        """The standard error of the best trial's validation score."""
        if not (best := max(scored(trials), key=lambda trial: trial.steady, default=None)):
            return 0.0
        if best.run_ids not in self._noises:
            held_out = self._problem.held_out_rows(self.estimates(best))
            self._noises[best.run_ids] = self.standard_error(held_out)
        return self._noises[best.run_ids]

    def standard_error(self, held_out: np.ndarray) -> float:
        """Scores on random halves of the nodes spread as much as those on new sets of this size."""
        problem, rng, count = self._problem, np.random.default_rng(0), len(held_out)
        outputs, labels = problem.target.outputs(held_out), problem.data.labels[problem.held_out]
        halves = (2 * rng.permutation(count) < count for _ in range(_HALVES))
        scores = [problem.target.score(problem.data.metric, outputs, labels, h) for h in halves]
        spread = float(np.std([score for score in scores if np.isfinite(score)] or [0]))
        return max(spread, METRICS[problem.data.metric].higher_is_better / count)

    def contenders(self, trials: Sequence[Trial], noise: float) -> list[Trial]:
        """Those that may join an ensemble."""
        ranked = sorted(scored(trials), key=lambda trial: -trial.steady)
        near = [trial for trial in ranked if trial.steady >= ranked[0].steady - _MOST_LAG * noise]
        plain = [trial for trial in ranked if not trial.candidate.reads_labels]
        chosen = [*ranked[:3], *near[:_MOST_TRIALS], *plain[:_MOST_WITHOUT_LABELS]]
        return list({trial.number: trial for trial in chosen}.values())

    def select(self, trials: Sequence[Trial], smooth: bool) -> Selection:
        problem, chosen = self._problem, self.contenders(trials, self.noise(trials))
        shape = problem.data.graph.num_nodes, problem.data.num_classes
        every: dict[Any, Any] = {trial.number: self.estimates(trial) for trial in chosen}
        self._estimates = {n: own for n, own in self._estimates.copy().items() if n in every}
        every[PRIOR] = [np.broadcast_to(problem.prior(k), shape) for k in range(len(problem.folds))]
        may_help = smooth and not problem.homophily < _LEAST_HOMOPHILY
        main = ensemble.choose(problem, every, SMOOTHINGS if may_help else (), problem.folds)
        readers = {trial.number for trial in trials if trial.candidate.reads_labels}
        is_smoothed = any(part.source != NO_SMOOTHING for part in main.blend.smoothing)
        if not is_smoothed and not readers & {part.source for part in main.blend.parts}:
            return Selection(main, main)
        plain = {source: own for source, own in every.items() if source not in readers}
        return Selection(main, ensemble.choose(problem, plain, (), problem.folds))

    def after_refits(
        self, selection: Selection, trials: Sequence[Trial], refits: Refits
    ) -> Selection:
        """Where refits hold nodes out, the weights and the calibration are chosen again."""
        if len(self._problem.refit_folds) < 2 or not refits:
            return selection
        main = self._chosen_again(selection.main.blend, trials, refits)
        if selection.plain is selection.main:
            return Selection(main, main)
        return Selection(main, self._chosen_again(selection.plain.blend, trials, refits))

    def predictor(self, selection: Selection, trials: Sequence[Trial], refits: Refits) -> Predictor:
        """Its summary is still empty."""
        problem, members = self._problem, dict[str, Member]()
        blends = {WITH_LABELS: self._of_runs(selection.main.blend, trials, refits, members)}
        if selection.plain is not selection.main:
            blends[WITHOUT_LABELS] = self._of_runs(selection.plain.blend, trials, refits, members)
        forms = {m.features: self._trials.form(m.features)[0] for m in members.values()}
        arrays = {
            "prior": problem.prior(),
            "ids": tables.node_ids(self._dataset),
            "labels": self._dataset.labels,
            "known": problem.known,
        }
        found = Predictor(
            *(problem.target, self._data, self._coverage, members, forms, blends, arrays),
            *({}, self._programs),
        )
        kept = self._still_valid(trials)

        def estimates(run_id: str) -> np.ndarray:
            if run_id in kept:
                return kept[run_id]
            data = self._trials.form(members[run_id].features)[1]
            return members[run_id].estimates(problem.target, data, problem.known, self._programs)

        main = blends[WITH_LABELS]
        arrays["estimates"] = found.combined(main, problem.data, problem.known, estimates)
        return found

    def _still_valid(self, trials: Sequence[Trial]) -> dict[str, np.ndarray]:
        """By run id, the kept estimates that the predictor's further labels would not change."""
        return {
            run_id: own
            for number, kept in self._estimates.copy().items()
            if not (trials[number].candidate.reads_labels and self._problem.use_valid_labels)
            for run_id, own in zip(*kept, strict=True)
        }

    def _by_fold(
        self, trial: Trial, run_ids: Sequence[str], folds: Sequence[Split]
    ) -> list[np.ndarray]:
        data, target = self._trials.form(trial.candidate.features)[1], self._problem.target
        return [
            self._trials.member(trial, run_id).estimates(target, data, fold.train, self._programs)
            for run_id, fold in zip(run_ids, folds, strict=True)
        ]

    def _chosen_again(self, blend: Blend, trials: Sequence[Trial], refits: Refits) -> Choice:
        problem, folds = self._problem, self._problem.refit_folds
        shape = problem.data.graph.num_nodes, problem.data.num_classes
        every: dict[Any, Any] = {PRIOR: [np.broadcast_to(problem.prior(), shape)] * len(folds)}
        for trial in (trials[part.source] for part in blend.parts if part.source != PRIOR):
            run_ids = refits.get(trial.run_ids[0]) or trial.run_ids * len(folds)
            every[trial.number] = self._by_fold(trial, run_ids, folds)
        smoothings = [part.source for part in blend.smoothing if part.source != NO_SMOOTHING]
        return ensemble.choose(problem, every, smoothings, folds)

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
                    run_ids = [*again, *run_ids * (len(folds) == 1)]
                members |= {run_id: self._trials.member(trial, run_id) for run_id in run_ids}
            parts += [part._replace(source=i, weight=part.weight / len(run_ids)) for i in run_ids]
        return dataclasses.replace(blend, parts=parts)
