"""How the `Runner` is asked to train a trial further."""

from __future__ import annotations

import dataclasses
import threading
import time
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import Dataset
from jgcn.prediction.loading import target_scale
from jgcn.prediction.members import Member
from jgcn.prediction.preprocessing import Preprocessing
from jgcn.results.collection import Results
from jgcn.results.folder import ResultFolder
from jgcn.results.run import Run, short_hash
from jgcn.search import forests
from jgcn.search.candidates import Candidate
from jgcn.search.problem import Problem
from jgcn.search.trial import Stopped, Trial, Worker
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.runner import Runner
from jgcn.training.objectives import METRICS

_WINDOW = 9  # Epochs. A mean over them takes most of the luck out of the best one's score.
_ALONE = Worker(0, None)


@dataclasses.dataclass(frozen=True, eq=False)
class _Form(Dataset):
    """The problem's data with its features in another form, which need not be hashed again."""

    origin: str = ""

    @property
    def fingerprint(self) -> str:
        return self.origin


class Trials:
    """Trains trials in `folder`, and keeps the latest state of each. Threads may share it."""

    def __init__(self, problem: Problem, folder: ResultFolder, execution: Execution) -> None:
        self.problem, self.folder, self._execution = problem, folder, execution
        self._forms: dict[str, tuple[Preprocessing, Dataset]] = {}
        self._runners: dict[tuple[str, bool], Runner] = {}
        self._locks: dict[Any, threading.Lock] = {}
        folder.create()

    def form(self, name: str) -> tuple[Preprocessing, Dataset]:
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._forms:
                data, file = self.problem.data, f"preprocessing/{self._origin(name)}.npz"
                stored = self.folder.read_arrays(file)
                preprocessing = Preprocessing(name, stored or {})
                features = preprocessing.apply(data)
                if stored is None:
                    self.folder.write_arrays(file, preprocessing.arrays)
                self._forms[name] = preprocessing, self._named(data, name, features=features)
            return self._forms[name]

    def train(self, trial: Trial, epochs: int, worker: Worker = _ALONE) -> Trial:
        """Returns the trial after so many epochs in all, or as it was and with an `error`."""
        start = time.monotonic()
        if trial.candidate.is_forest:
            found = self._forests(trial, worker).train(trial, epochs)
        else:
            found = self._train_network(trial, epochs, worker)
        return dataclasses.replace(found, spent=trial.spent + time.monotonic() - start)

    def refit(self, trial: Trial, worker: Worker = _ALONE) -> list[str]:
        """Trains on each of the `refit_folds`, up to the best epoch. Returns the runs' ids."""
        if trial.candidate.is_forest:
            return self._forests(trial, worker).refit(trial)
        folds = len(self.problem.refit_folds)
        runs = self._runs(trial, folds, epochs=trial.best_epoch, select="last")
        try:
            results = self._run(self._runner(trial.candidate.features, True), runs, worker)
        except InputError:  # It needs too much memory, so the trial's own run serves.
            return []
        is_done = all(record["result"]["status"] == "done" for record in results.records.values())
        return list(results.records) * is_done

    def member(self, trial: Trial, run_id: str) -> Member:
        """One of a trial's runs, or its refit."""
        if trial.candidate.is_forest:
            return forests.member(self.folder, trial, run_id)
        record = self.folder.run(run_id)
        data = record and self.folder.read_json(f"data/{record['data']}.json")
        variables = self.folder.read_arrays(f"runs/{run_id}.npz", "variables/")
        if not record or not data or variables is None:
            raise InputError(
                f"Run {run_id} in {self.folder.path} is damaged. Delete runs/{run_id}.json there, "
                "and run the same command again."
            )
        return Member(record, trial.candidate.features, target_scale(record, data), variables)

    def cross_fitted(self, trial: Trial) -> np.ndarray | None:
        """A network's estimates of the held-out nodes. None if its runs have not stored them."""
        if trial.candidate.is_forest:
            return None
        problem, found = self.problem, []
        for run_id, fold in zip(trial.run_ids, problem.folds, strict=True):
            arrays = self.folder.read_arrays(f"runs/{run_id}.npz", "validation/") or {}
            if "outputs" not in arrays:
                return None
            objective = problem.target.objective
            scale = objective.target_scale(problem.data.labels[fold.train])
            found.append(objective.predictions(arrays["outputs"].astype(np.float64), scale))
        return problem.target.of_predictions(np.concatenate(found))

    def discard(self, trial: Trial) -> None:
        """Deletes the runs of a trial's earlier state."""
        for run_id in trial.run_ids:
            for name in (f"runs/{run_id}.json", f"runs/{run_id}.npz", forests.file_of(run_id)):
                self.folder.delete(name)

    def _forests(self, trial: Trial, worker: Worker) -> forests.Forests:
        data = self.form(trial.candidate.features)[1]
        return forests.Forests(self.problem, self.folder, data, worker)

    def _train_network(self, trial: Trial, epochs: int, worker: Worker) -> Trial:
        runs = self._runs(trial, len(self.problem.folds), epochs=epochs)
        try:
            results = self._run(self._runner(trial.candidate.features, False), runs, worker)
            return self._scored(trial, results, epochs)
        except InputError as error:  # It needs too much memory.
            return dataclasses.replace(trial, error=str(error))

    def _runs(self, trial: Trial, folds: int, **settings: Any) -> list[Run]:
        seeds = range(trial.seed * folds, (trial.seed + 1) * folds)  # Each picks its fold.
        return Grid(
            trial.candidate.specification, [1], self.problem.settings | settings, seeds
        ).runs(warn=False)

    def _run(self, runner: Runner, runs: list[Run], worker: Worker) -> Results:
        job = runner.plan(runs, worker.stopping)
        results = job.run(first_worker=worker.number)
        if len(results.records) < len(runs):
            raise Stopped
        job.drop_earlier_checkpoints()
        return results

    def _runner(self, form: str, refits: bool) -> Runner:
        data = self.form(form)[1]
        with self._locks.setdefault(Runner, threading.Lock()):
            if (form, refits) not in self._runners:
                if refits:
                    folds = tuple(f._replace(valid=f.test) for f in self.problem.refit_folds)
                    data = self._named(data, f"{form}, refit {self.problem.seed}", splits=folds)
                other = next(iter(self._runners.values()), None)
                self._runners[form, refits] = (
                    other.on(data)
                    if other
                    else Runner(data, self._execution, self.folder, stores_outputs=True)
                )
            return self._runners[form, refits]

    def _named(self, data: Dataset, name: str, **changes: Any) -> Dataset:
        fields: Any = {f.name: vars(data).get(f.name) for f in dataclasses.fields(Dataset)}
        fields |= {"features": data.features, "name": f"{self.problem.data.name} ({name})"}
        return _Form(**(fields | changes), origin=self._origin(name))

    def _origin(self, name: str) -> str:
        return short_hash([self.problem.fingerprint, name])

    def _scored(self, trial: Trial, results: Results, epochs: int) -> Trial:
        found = [record["result"] for record in results.records.values()]
        if bad := [result for result in found if result.get("valid_score") is None]:
            return dataclasses.replace(trial, error=bad[0].get("error", "It diverged."))
        sign = METRICS[self.problem.data.metric].sign
        score = steady = earlier = sign * float(np.mean([one["valid_score"] for one in found]))
        if not trial.candidate.settings.get("smooth_alpha"):  # Which the curves are from before.
            curves = [sign * results.arrays(i, "curves")["valid_score"] for i in results.records]
            steady = float(np.mean([*map(_steady, curves)]))
            earlier = float(np.mean([_steady(curve[: (len(curve) + 1) // 2]) for curve in curves]))
        return dataclasses.replace(
            trial,
            epochs=epochs,
            best_epoch=round(np.mean([one["best_epoch"] for one in found])),
            run_ids=tuple(results.records),
            score=score,
            steady=steady,
            gain=max(steady - earlier, 0),
            seconds=sum(one["seconds"] for one in found),
        )


def suited(candidate: Candidate, problem: Problem) -> Candidate:
    """With a form of the features that makes sense for this data."""
    if candidate.model == "label_propagation":  # It reads none.
        return candidate
    is_kept = candidate.features in problem.forms
    return candidate if is_kept else candidate._replace(features=problem.forms[0])


def _steady(curve: np.ndarray) -> float:
    width = min(_WINDOW, len(curve))
    return float(np.nanmax(np.convolve(curve, np.ones(width) / width, "valid")))
