"""The trials that are forests. A tree counts as an epoch, and a forest on one fold as a run."""

from __future__ import annotations

import dataclasses
import time

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import Dataset
from jgcn.prediction import forest
from jgcn.prediction.members import Member
from jgcn.results.folder import ResultFolder
from jgcn.results.run import short_hash
from jgcn.search.problem import Problem
from jgcn.search.trial import Trial, Worker
from jgcn.training.objectives import METRICS


def file_of(run_id: str) -> str:
    return f"forests/{run_id}.npz"


@dataclasses.dataclass(frozen=True)
class Forests:
    """`data` has the features in the trial's form."""

    problem: Problem
    folder: ResultFolder
    data: Dataset
    worker: Worker

    def train(self, trial: Trial, count: int) -> Trial:
        """Returns the trial with so many trees in all."""
        start, metric = time.monotonic(), self.data.metric
        by_fold, scores = [], []
        for fold, (train, valid, _) in enumerate(self.problem.folds):
            features = self._inputs(trial, train)
            earlier = [_read(self.folder, trial.run_ids[fold])] if trial.epochs else []
            new = self._trees(trial, features, train, range(trial.epochs, count))
            by_fold.append(grown := forest.joined(earlier + new))
            predictions = self.problem.predictions(forest.estimates(grown, features[valid]))
            scores.append(self.problem.scores(predictions, valid)[0])
        if not np.isfinite(score := METRICS[metric].sign * float(np.mean(scores))):
            return dataclasses.replace(trial, error="Its score is not defined.")
        return dataclasses.replace(
            trial,
            epochs=count,
            best_epoch=count,
            run_ids=tuple(self._store(by_fold, trial, "fold")),
            score=score,
            steady=score,
            seconds=trial.seconds + time.monotonic() - start,
        )

    def refit(self, trial: Trial) -> list[str]:
        by_fold = []
        for train, _, _ in self.problem.refit_folds:
            trees = self._trees(trial, self._inputs(trial, train), train, range(trial.epochs))
            by_fold.append(forest.joined(trees))
        return self._store(by_fold, trial, "refit")

    def _inputs(self, trial: Trial, known: np.ndarray) -> np.ndarray:
        reads_labels = trial.candidate.reads_labels
        return forest.inputs(self.problem.target, self.data, known if reads_labels else None)

    def _trees(
        self, trial: Trial, features: np.ndarray, known: np.ndarray, indices: range
    ) -> list[forest.Forest]:
        truth, found = self.problem.target.truth(self.data.labels[known]), []
        for tree in forest.trees(features[known], truth, trial.seed, indices):
            self.worker.check()
            found.append(tree)
        return found

    def _store(self, by_fold: list[forest.Forest], trial: Trial, kind: str) -> list[str]:
        """All folds at once, so that a step that is stopped leaves no file that nothing names."""
        run_ids = []
        for fold, grown in enumerate(by_fold):
            own = [trial.candidate.specification, trial.seed, len(grown["roots"]), f"{kind} {fold}"]
            run_ids.append(short_hash([self.problem.fingerprint, *own]))
            self.folder.write_arrays(file_of(run_ids[-1]), grown)
        return run_ids


def member(folder: ResultFolder, trial: Trial, run_id: str) -> Member:
    record = {"model": forest.NAME, "reads_labels": trial.candidate.reads_labels}
    return Member(record, trial.candidate.features, None, _read(folder, run_id))


def _read(folder: ResultFolder, run_id: str) -> forest.Forest:
    if not (arrays := folder.read_arrays(name := file_of(run_id))):
        raise InputError(
            f"{folder.place(name)} is damaged. Delete it, and run the same command again."
        )
    return arrays
