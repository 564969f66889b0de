"""A trial, and how the `Runner` is asked to train it further."""

from __future__ import annotations

import dataclasses
import threading
import time
from typing import Any, NamedTuple

import numpy as np

from jgcn.data import Dataset, Split
from jgcn.data.dataset import held_features
from jgcn.errors import InputError
from jgcn.prediction.loading import target_scale
from jgcn.prediction.members import Member
from jgcn.prediction.preprocessing import Preprocessing
from jgcn.results.collection import Results
from jgcn.results.folder import ResultFolder
from jgcn.results.run import Run, short_hash
from jgcn.search.candidates import BASELINES, Candidate
from jgcn.search.problem import Problem
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.runner import Runner
from jgcn.training.objectives import METRICS

_WINDOW = 9  # Epochs. A mean over them takes most of the luck out of the best one's score.


class Stopped(Exception):
    """The search has ended while a trial was in training."""


class Worker(NamedTuple):
    """Its number picks its device. Once `stopping` is set, its training raises `Stopped`."""

    number: int
    stopping: threading.Event | None


_ALONE = Worker(0, None)


@dataclasses.dataclass(frozen=True)
class Trial:
    """A candidate and a seed, with a run on each fold. Scores are means over those.

    Attributes:
        name: the candidate's, or that of the one that it is a variation of.
        score: on the validation nodes, at the best epoch, negated if lower is better.
        steady: likewise, the best mean over some epochs in a row. Trials are compared by it.
        gain: how much of `steady` the second half of the epochs brought.
        seconds: that its epochs took.
        spent: the seconds that it took a worker, with compiling and saving.
        error: why it cannot be trained further.
    """

    number: int
    name: str
    candidate: Candidate
    seed: int
    epochs: int = 0
    best_epoch: int = 0
    run_ids: tuple[str, ...] = ()
    score: float = 0.0
    steady: float = 0.0
    gain: float = 0.0
    seconds: float = 0.0
    spent: float = 0.0
    error: str | None = None

    @property
    def is_baseline(self) -> bool:
        return self.number < len(BASELINES)

    @property
    def title(self) -> str:
        own = self.candidate
        return self.name if self.is_baseline else f"{own.model}, depth {own.depth}"

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"candidate": self.candidate._asdict()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Trial:
        candidate, run_ids = Candidate(**stored["candidate"]), tuple(stored["run_ids"])
        return dataclasses.replace(cls(**stored), candidate=candidate, run_ids=run_ids)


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
        start, folds = time.monotonic(), len(self.problem.folds)
        seeds = range(trial.seed * folds, (trial.seed + 1) * folds)  # Each picks its fold.
        runs = self._runs(trial, seeds, epochs=epochs)
        try:
            results = self._run(self._runner(trial.candidate.features, False), runs, worker)
            found = self._scored(trial, results, epochs)
        except InputError as error:  # It needs too much memory.
            found = dataclasses.replace(trial, error=str(error))
        return dataclasses.replace(found, spent=trial.spent + time.monotonic() - start)

    def refit(self, trial: Trial, worker: Worker = _ALONE) -> str | None:
        """Trains on all known labels, up to the trial's best epoch. Returns the run's id."""
        runs = self._runs(trial, [trial.seed], epochs=trial.best_epoch, select="last")
        try:
            results = self._run(self._runner(trial.candidate.features, True), runs, worker)
        except InputError:  # It needs too much memory, so the trial's own run serves.
            return None
        ((run_id, record),) = results.records.items()
        return run_id if record["result"]["status"] == "done" else None

    def member(self, trial: Trial, run_id: str) -> Member:
        """One of a trial's runs, or its refit."""
        record = self.folder.run(run_id)
        data = record and self.folder.read_json(f"data/{record['data']}.json")
        variables = self.folder.read_arrays(f"runs/{run_id}.npz", "variables/")
        if not record or not data or variables is None:
            raise InputError(
                f"Run {run_id} in {self.folder.path} is damaged. Delete runs/{run_id}.json there, "
                "and run the same command again."
            )
        return Member(record, trial.candidate.features, target_scale(record, data), variables)

    def discard(self, trial: Trial) -> None:
        """Deletes the runs of a trial's earlier state."""
        for run_id in trial.run_ids:
            for ending in ("json", "npz"):
                self.folder.delete(f"runs/{run_id}.{ending}")

    def _runs(self, trial: Trial, seeds: Any, **settings: Any) -> list[Run]:
        return Grid(trial.candidate.specification, [1], settings, seeds).runs(warn=False)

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
                    nothing = self.problem.folds[0].test
                    whole = Split(np.sort(self.problem.known), nothing, nothing)
                    data = self._named(data, f"{form}, all labels", splits=(whole,))
                other = next(iter(self._runners.values()), None)
                self._runners[form, refits] = (
                    other.on(data) if other else Runner(data, self._execution, self.folder)
                )
            return self._runners[form, refits]

    def _named(self, data: Dataset, name: str, **changes: Any) -> Dataset:
        fields: Any = {f.name: vars(data).get(f.name) for f in dataclasses.fields(Dataset)}
        fields |= {"features": held_features(data), "name": f"{self.problem.data.name} ({name})"}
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
