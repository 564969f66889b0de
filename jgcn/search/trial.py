"""A trial's state, and the worker that trains it."""

from __future__ import annotations

import dataclasses
import threading
from typing import Any, NamedTuple

from jgcn.prediction.learner import Candidate, Learner
from jgcn.prediction.learners import learner
from jgcn.search.candidates import BASELINES


class Worker(NamedTuple):
    """Its number picks its device. Once `stopping` is set, its training raises `Stopped`."""

    number: int
    stopping: threading.Event | None


@dataclasses.dataclass(frozen=True)
class Trial:
    """A candidate and a seed, with a run on each fold. Scores are means over those.

    Attributes:
        name: the candidate's, or that of the one that it is a variation of.
        score: on the validation nodes, at the best epoch, negated if lower is better.
        smoothed_score: the best mean over some epochs in a row. Trials are compared by it.
        gain: how much of `smoothed_score` the second half of the epochs brought.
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
    smoothed_score: float = 0.0
    gain: float = 0.0
    seconds: float = 0.0
    spent: float = 0.0
    error: str | None = None

    @property
    def is_baseline(self) -> bool:
        return self.name in BASELINES

    @property
    def learner(self) -> Learner:
        return learner(self.candidate.model)

    @property
    def reads_labels(self) -> bool:
        return self.learner.reads_labels(self.candidate)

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
