"""Asks a trial's learner to train it further, on the features that it wants."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jgcn.data import Dataset, matrices, views
from jgcn.data.dataset import Derivation
from jgcn.distributed import memory
from jgcn.models import registry
from jgcn.prediction.learner import Candidate, CannotFit, FitRequest, Fitted, Member
from jgcn.prediction.learners import learner
from jgcn.prediction.transform import Arrays, Transform
from jgcn.prediction.transforms import transform
from jgcn.results.folder import ResultFolder
from jgcn.results.run import short_hash
from jgcn.search.problem import Problem
from jgcn.search.trial import Trial, Worker
from jgcn.sweep.execution import Execution
from jgcn.sweep.runner import Runner

_ALONE = Worker(0, None)
_MOST_KEPT_CELLS = 2**24
_BATCH_SIZE, _WIDEST_HOPS = 1024, 256


@dataclasses.dataclass(frozen=True, eq=False)
class _Derived(Dataset):
    """The problem's data with other features or folds, which need not be hashed again."""

    origin: str = ""

    @property
    def fingerprint(self) -> str:
        return self.origin


class Trials:
    """Trains trials in `folder`, and keeps the latest state of each. Threads may share it."""

    def __init__(
        self, problem: Problem, folder: ResultFolder, execution: Execution, shared_devices: int = 0
    ) -> None:
        """Workers take turns to train on each of so many `shared_devices`."""
        self.problem, self.folder, self._execution = problem, folder, execution
        self._turns = [threading.Lock() for _ in range(shared_devices)]
        self._in_training: list[Dataset] = []
        self._transformed: dict[str, tuple[Arrays, Dataset]] = {}
        self._runners: dict[str, Runner] = {}
        self._locks: dict[Any, threading.Lock] = {}
        folder.create()

    def transformed(self, name: str) -> tuple[Arrays, Dataset]:
        """What this transform has learned, and the data with its features."""
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._transformed:
                data, file = self.problem.data, f"preprocessing/{self._origin(name)}.npz"
                arrays: Arrays | None = self.folder.read_arrays(file)
                features = None
                if arrays is None:
                    arrays, features = transform(name).fit_apply(views.view(data, 0).data)
                    self.folder.write_arrays(file, arrays)
                if features is None or data.is_split_by_time:
                    features = transform(name).apply(arrays, data)
                derivation = Derivation(data, _once_per_view(transform(name), arrays))
                derived = self._derived(
                    data, name, features=matrices.shareable(features), _derivation=derivation
                )
                self._transformed[name] = arrays, derived
            return self._transformed[name]

    def features(self, name: str) -> np.ndarray:
        """Of all nodes, dense. Under a split by time, the held-out nodes have those of then."""
        data = self.transformed(name)[1]
        if not data.is_split_by_time:
            return data.dense_features()
        features, then = data.dense_features().copy(), views.view(data, 1)
        held_out = self.problem.held_out
        features[held_out] = then.data.dense_features()[then.places(held_out)]
        return features

    def train(self, trial: Trial, epochs: int, worker: Worker = _ALONE) -> Trial:
        """Returns the trial after so many epochs in all, or as it was and with an `error`."""
        start = time.monotonic()
        try:
            changes = self._fit(trial, epochs, worker)._asdict()
        except CannotFit as error:
            changes = {"error": str(error)}
        return dataclasses.replace(trial, **changes, spent=trial.spent + time.monotonic() - start)

    def refit(self, trial: Trial, worker: Worker = _ALONE) -> list[str]:
        """Trains on each of the `refit_folds`, up to the best epoch. Returns the members' ids."""
        try:
            return list(self._fit(trial, trial.best_epoch, worker, is_refit=True).run_ids)
        except CannotFit:  # The trial's own members serve.
            return []

    def member(self, trial: Trial, run_id: str) -> Member:
        """One of a trial's own, or its refit."""
        return trial.learner.member(self.folder, trial.candidate, run_id)

    def estimates(self, member: Member, known: np.ndarray) -> np.ndarray:
        """Of all nodes. The member may read the labels of those `known`."""
        query = self.problem.asking(known)._replace(data=self.transformed(member.features)[1])
        return learner(member.record["model"]).predict(member, query)

    def estimates_then(self, member: Member, known: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Of these nodes, on the graph as it stood at the time of the last of them."""
        then = views.until(self.transformed(member.features)[1], np.append(known, nodes))
        query = self.problem.asking(then.places(known))._replace(data=then.data)
        return learner(member.record["model"]).predict(member, query)[then.places(nodes)]

    def cross_fitted(self, trial: Trial) -> np.ndarray | None:
        """Its estimates of the held-out nodes, if its members have stored them."""
        target, labels, found = self.problem.target, self.problem.data.labels, []
        for run_id, fold in zip(trial.run_ids, self.problem.folds, strict=True):
            own = trial.learner.cross_fitted(self.folder, run_id, target, labels[fold.train])
            if own is None:
                return None
            found.append(own)
        return np.concatenate(found)

    def discard(self, trial: Trial) -> None:
        """Deletes the members of a trial's earlier state."""
        for run_id in trial.run_ids:
            for name in trial.learner.files(trial.candidate, run_id):
                self.folder.delete(name)

    def _fit(self, trial: Trial, epochs: int, worker: Worker, is_refit: bool = False) -> Fitted:
        try:
            request = self._request(trial, epochs, worker, is_refit)
            with self._holding(request.data):
                return trial.learner.fit(request)
        except Exception as error:
            if memory.is_exhausted(error):
                raise CannotFit("It ran out of memory.") from None
            raise

    @contextlib.contextmanager
    def _holding(self, data: Dataset) -> Iterator[None]:
        """Large features stay on the devices only until a trial starts that does not need them."""
        with self._locks.setdefault(Runner, threading.Lock()):
            self._in_training.append(data)
            needed = {own.fingerprint for own in self._in_training}
            for fingerprint, runner in self._runners.items():
                is_large = math.prod(runner.dataset.features.shape) > _MOST_KEPT_CELLS
                if is_large and fingerprint not in needed:
                    runner.release()
        try:
            yield
        finally:
            self._in_training.remove(data)

    def _request(self, trial: Trial, epochs: int, worker: Worker, is_refit: bool) -> FitRequest:
        problem, name = self.problem, trial.candidate.features
        data, earlier = self.transformed(name)[1], None
        if is_refit:
            folds = tuple(fold._replace(valid=fold.test) for fold in problem.refit_folds)
            data = self._derived(data, f"{name}, refit {problem.seed}", splits=folds)
        elif trial.epochs:
            earlier = Fitted(trial.run_ids, trial.epochs, trial.best_epoch, trial.seconds)
        return FitRequest(
            candidate=trial.candidate,
            seed=trial.seed,
            epochs=epochs,
            data=data,
            target=problem.target,
            folder=self.folder,
            earlier=earlier,
            is_refit=is_refit,
            identity=problem.fingerprint + problem.edge_fingerprint,
            score=lambda estimates, nodes: problem.scores(problem.predictions(estimates), nodes)[0],
            runner=functools.partial(self._runner, data),
            settings=problem.settings,
            worker=worker.number,
            stopping=worker.stopping,
            turn=self._turns[worker.number % len(self._turns)] if self._turns else None,
        )

    def _runner(self, data: Dataset) -> Runner:
        with self._locks.setdefault(Runner, threading.Lock()):
            if data.fingerprint not in self._runners:
                other = next(iter(self._runners.values()), None)
                self._runners[data.fingerprint] = (
                    other.on(data)
                    if other
                    else Runner(data, self._execution, self.folder, stores_outputs=True)
                )
            return self._runners[data.fingerprint]

    def _derived(self, data: Dataset, name: str, **changes: Any) -> Dataset:
        fields = {field.name: getattr(data, field.name) for field in dataclasses.fields(Dataset)}
        fields |= {"name": f"{self.problem.data.name} ({name})", **changes}
        return _Derived(**fields, origin=self._origin(name))

    def _origin(self, name: str) -> str:
        reads_edges = transform(name.partition(",")[0]).reads_edges
        return short_hash(
            [self.problem.fingerprint + reads_edges * self.problem.edge_fingerprint, name]
        )


def _once_per_view(own: Transform, arrays: Arrays) -> Callable[[Dataset], matrices.Matrix]:
    """The views of one graph differ in size."""
    known: dict[tuple[int, int], matrices.Matrix] = {}

    def apply(data: Dataset) -> matrices.Matrix:
        if (size := (data.graph.num_nodes, len(data.edges))) not in known:
            known[size] = own.apply(arrays, data)
        return known[size]

    return apply


def suited(candidate: Candidate, problem: Problem) -> Candidate:
    """With a transform that suits the data, and its relations. If large, linear is on hops."""
    model = candidate.model
    if model in registry.BUILT_IN and registry.takes_labels(registry.model_class(model)):
        return candidate  # It reads no features.
    if "relations" in candidate.settings:
        columns = {"edge_input": "columns"} if problem.data.edges.plan else {}
        candidate = candidate.changed(relations=problem.relations, **columns)
    if problem.is_large and candidate.settings.get("propagation_weight") == 0:
        candidate = candidate.changed(input_dropout=0.0, batch_size=_BATCH_SIZE)._replace(epochs=4)
    if "batch_size" in candidate.settings and problem.data.features.shape[1] > _WIDEST_HOPS:
        candidate = candidate._replace(features="compact")
    wanted = (candidate.features, "standard", "compact")
    return candidate._replace(features=next(name for name in wanted if name in problem.transforms))
