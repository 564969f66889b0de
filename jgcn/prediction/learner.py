"""`Learner`: a kind of ensemble member, such as a network or a forest."""

from __future__ import annotations

import dataclasses
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import Dataset
from jgcn.data.catalogue import Shape
from jgcn.data.views import view
from jgcn.prediction.target import Target
from jgcn.prediction.transform import Arrays
from jgcn.results.folder import ResultFolder
from jgcn.results.run import short_hash
from jgcn.sweep.grid import ModelSpec
from jgcn.sweep.runner import Runner
from jgcn.training.inference import Programs
from jgcn.training.objectives import METRICS

_PER_ENTRY, _PER_NODE, _PER_OUTPUT = 3e-6, 5e-5, 2e-6  # Seconds, as of a hundred trees.


class Candidate(NamedTuple):
    """A model with its settings.

    Attributes:
        model: a built-in network's name, or another learner's.
        features: the name of the `Transform` that makes its features.
        epochs: after so many it is first judged. A forest's are its trees.
        settings: with its `depth`, the hops that it sees.
    """

    model: str
    features: str
    epochs: int
    settings: Mapping[str, Any]

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec.of(self.model, **self.settings)

    @property
    def depth(self) -> int:
        """The multiplications by P that have an effect."""
        is_blind = self.model == "mlp" or self.settings.get("propagation_weight") == 0
        return 0 if is_blind else self.settings["depth"]

    @property
    def has_several_steps(self) -> bool:
        """In an epoch."""
        return bool(self.settings.keys() & {"batch_size", "partitions"})

    def changed(self, **settings: Any) -> Candidate:
        return self._replace(settings={**self.settings, **settings})


class Member(NamedTuple):
    """What a learner made of one fold.

    Attributes:
        record: plain JSON values, with the `model`. A network's is its run's record.
        features: the name of its `Transform`.
        scale: its own `TargetScale`, as a list, or None.
        variables: by their paths.
    """

    record: dict[str, Any]
    features: str
    scale: Any
    variables: Arrays


class Query(NamedTuple):
    """What a member is asked.

    Attributes:
        data: with the member's features.
        known: the nodes whose labels it may read.
        nodes: of the predicted type. None asks for all nodes of every type.
    """

    target: Target
    data: Dataset
    known: np.ndarray
    programs: Programs
    nodes: np.ndarray | None = None

    @property
    def rows(self) -> np.ndarray | slice:
        return slice(None) if self.nodes is None else self.nodes

    def by(self, estimates: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The answer, from a function of nodes of the predicted type. Others get their mean."""
        if self.nodes is not None:
            return estimates(self.nodes)
        own = estimates(np.arange(self.data.num_predicted))
        return np.vstack([own, np.tile(own.mean(axis=0), (len(self.data.labels) - len(own), 1))])


class Stopped(Exception):
    """The search has ended while a learner was fitting."""


class CannotFit(Exception):
    """The candidate has no score on this data. The message says why."""


@dataclasses.dataclass(frozen=True)
class FitRequest:
    """Asks for a member on each of `data.splits`.

    Attributes:
        data: with the candidate's features, and the metric.
        earlier: the members of an earlier request for fewer epochs, if there was one.
        is_refit: whether it keeps its last epoch, since nothing validates it.
        identity: of the problem, for the members' ids.
        score: of the estimates of some nodes.
        runner: gives one for `data`, which saves into `folder`.
        settings: that every network's runs have.
        worker: its number picks the device.
        stopping: once it is set, fitting raises `Stopped`.
        turn: is held to train on that device, if workers share it.
    """

    candidate: Candidate
    seed: int
    epochs: int
    data: Dataset
    target: Target
    folder: ResultFolder
    earlier: Fitted | None
    is_refit: bool
    identity: str
    score: Callable[[np.ndarray, np.ndarray], float]
    runner: Callable[[], Runner]
    settings: Mapping[str, Any]
    worker: int = 0
    stopping: threading.Event | None = None
    turn: AbstractContextManager | None = None

    def check_stopping(self) -> None:
        if self.stopping and self.stopping.is_set():
            raise Stopped


class Fitted(NamedTuple):
    """A candidate's members. Scores are means over the folds, negated if lower is better.

    Attributes:
        score: on the validation nodes, at the best epoch.
        smoothed_score: likewise, the best mean over some epochs in a row.
        gain: how much of that the second half of the epochs brought.
        seconds: that all of its epochs took.
    """

    run_ids: tuple[str, ...]
    epochs: int
    best_epoch: int
    seconds: float
    score: float = 0.0
    smoothed_score: float = 0.0
    gain: float = 0.0


class Sizes(NamedTuple):
    """Of the data as it was loaded: its shape, its stored features, and a fold's labels."""

    shape: Shape
    stored: int
    labels: int


class Learner:
    """A subclass has `predict`, `cost` and `grow`, or else a `fit` and a store of its own."""

    baselines: ClassVar[Mapping[str, Candidate]] = {}  # Every search starts with these.
    # Whether it is compiled, and chooses its epoch by validation, and so may go on gaining.
    learns_by_gradient: ClassVar[bool] = False
    # Whether it is only for edges that have a direction, types, columns or times.
    needs_more_than_p: ClassVar[bool] = False

    def reads_labels(self, candidate: Candidate) -> bool:
        """Whether its predictions depend on the graph's known labels."""
        return False

    def cost(self, candidate: Candidate, sizes: Sizes) -> float:
        """About the seconds of an epoch on one fold and one core."""
        raise NotImplementedError

    def overhead(self, candidate: Candidate, sizes: Sizes) -> float:
        """About the seconds that its inputs and its estimates of all nodes take, on one core."""
        shape = sizes.shape
        return shape.entries * _PER_ENTRY + shape.nodes * (_PER_NODE + shape.classes * _PER_OUTPUT)

    def grow(self, request: FitRequest, train: np.ndarray, earlier: Arrays | None) -> Arrays:
        """The variables that the labels of the nodes `train` give."""
        raise NotImplementedError

    def halved(self, variables: Arrays) -> Arrays | None:
        """As they were after half of the epochs, if more epochs may bring a gain."""
        return None

    def predict(self, member: Member, query: Query) -> np.ndarray:
        """The estimates of the query's nodes."""
        raise NotImplementedError

    def fit(self, request: FitRequest) -> Fitted:
        """Raises `CannotFit` or `Stopped`, and then has stored nothing."""
        start, candidate, earlier = time.monotonic(), request.candidate, request.earlier
        past, present = (
            dataclasses.replace(request, data=view(request.data, k).data) for k in (0, 1)
        )

        def score_of(variables: Arrays, fold: int) -> float:
            member, split = self._member(candidate, variables), present.data.splits[fold]
            query = Query(request.target, present.data, split.train, Programs(), split.valid)
            estimates = self.predict(member, query)
            return request.score(estimates, request.data.splits[fold].valid)

        members, scores = [], []
        for fold, split in enumerate(past.data.splits):
            before = earlier and self.member(request.folder, candidate, earlier.run_ids[fold])
            variables = self.grow(past, split.train, before.variables if before else None)
            members.append(self._member(candidate, variables))
            if not request.is_refit:
                last, half = score_of(variables, fold), self.halved(variables)
                scores.append((last, score_of(half, fold) if half else last))
        score, halfway = METRICS[request.data.metric].sign * np.mean(scores or [(0, 0)], axis=0)
        if not np.isfinite(score):
            raise CannotFit("Its score is not defined.")
        run_ids = []
        for fold, member in enumerate(members):
            place = f"{'refit' if request.is_refit else 'fold'} {fold}"
            own = [str(candidate.spec), request.seed, request.epochs, place]
            run_ids.append(short_hash([request.identity, *own]))
            (name,) = self.files(candidate, run_ids[-1])
            request.folder.write_arrays(name, member.variables)
        seconds = (earlier.seconds if earlier else 0) + time.monotonic() - start
        scored = float(score), float(score), float(max(score - halfway, 0))
        return Fitted(tuple(run_ids), request.epochs, request.epochs, seconds, *scored)

    def files(self, candidate: Candidate, run_id: str) -> Sequence[str]:
        """Those of a member, in the search's folder."""
        return [f"{candidate.model}s/{run_id}.npz"]

    def is_stored(self, folder: ResultFolder, candidate: Candidate, run_id: str) -> bool:
        return all(map(folder.has, self.files(candidate, run_id)))

    def member(self, folder: ResultFolder, candidate: Candidate, run_id: str) -> Member:
        (name,) = self.files(candidate, run_id)
        if not (variables := folder.read_arrays(name)):
            raise InputError(
                f"{folder.place(name)} is damaged. Delete it, and run the same command again."
            )
        return self._member(candidate, variables)

    def cross_fitted(
        self, folder: ResultFolder, run_id: str, target: Target, train_labels: np.ndarray
    ) -> np.ndarray | None:
        """Of a member's validation nodes, from epochs that they did not choose, if it kept them."""
        return None

    def check_unchanged(self, member: Member) -> None:
        """Refuses a stored member that today's code would compute otherwise."""

    def _member(self, candidate: Candidate, variables: Arrays) -> Member:
        record = {"model": candidate.model, "reads_labels": self.reads_labels(candidate)}
        return Member(record, candidate.features, None, variables)
