"""What a search stores between its steps, so that it can resume."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from jgcn.results import migrations
from jgcn.results.folder import ResultFolder
from jgcn.search.problem import Problem
from jgcn.search.trial import Trial

VERSION = 2


@dataclasses.dataclass
class State:
    """Of one problem.

    Attributes:
        trials: by number.
        due: for a search without a clock, the epochs that this round's trials have yet to reach.
        refits: the ids of the runs on more labels, by that of the trial's run that they repeat.
        seconds: that all commands have taken.
        charged: the part of the budget that they have used up.
    """

    trials: list[Trial] = dataclasses.field(default_factory=list)
    due: dict[int, int] = dataclasses.field(default_factory=dict)
    refits: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    seconds: float = 0.0
    charged: float = 0.0

    @classmethod
    def load(cls, folder: ResultFolder, problem: Problem) -> State:
        """A trial whose files are lost starts again. So does all, if this file is damaged."""
        # Trials that read P alone hold whatever else the edges have.
        name = next(filter(folder.has, map(_name, (problem.identity, problem.identity_by_p))), None)
        stored: Any = name and folder.read_json(name)
        if isinstance(stored, dict):
            migrations.check_version(folder.path, stored, VERSION)
        try:
            trials = [*map(Trial.from_json, map(migrations.trial, stored["trials"]))]
            state = cls(trials, dict(stored["due"]), stored["refits"], *stored["seconds"])
        except (KeyError, TypeError):
            return cls()
        for trial in trials:
            if not _has(folder, trial, trial.run_ids):
                trials[trial.number] = Trial(trial.number, trial.name, trial.candidate, trial.seed)
                state.charged = max(state.charged - trial.spent, 0)
        owners = {run_id: trial for trial in trials for run_id in trial.run_ids}
        state.refits = {
            old: new
            for old, new in state.refits.items()
            if old in owners and _has(folder, owners[old], new)
        }
        return state

    def save(self, folder: ResultFolder, problem: Problem) -> None:
        stored = {
            "version": VERSION,
            "trials": [trial.to_json() for trial in self.trials],
            "due": list(self.due.items()),
            "refits": self.refits,
            "seconds": [self.seconds, self.charged],
        }
        folder.write_json(_name(problem.identity), stored)


def _has(folder: ResultFolder, trial: Trial, run_ids: Iterable[str]) -> bool:
    return all(trial.learner.is_stored(folder, trial.candidate, run_id) for run_id in run_ids)


def _name(identity: str) -> str:
    return f"searches/{identity}.json"
