"""Trains the candidates on each graph, and stores their validation scores. It sees no test label.

A candidate's epochs are doubled while that gains something, for about half a minute. One that
would lead if it gained as much again gets five times as long, as it would get more in a search.
"""

import concurrent.futures
import csv
import sys
from pathlib import Path
from typing import Any

from benchmarks.fit.graphs import load
from jgcn.common.capacity import cores
from jgcn.results.folder import ResultFolder
from jgcn.search.candidates import CANDIDATES
from jgcn.search.options import FitOptions
from jgcn.search.problem import Problem
from jgcn.search.trial import Trial
from jgcn.search.trials import Trials, suited
from jgcn.sweep.execution import Execution

TRIALS = Path(__file__).with_name("trials.csv")
_COLUMNS = ("graph", "kind", "candidate", "epochs", "score", "steady", "gain", "seconds", "spent")
_MOST_SECONDS, _LEAST_GAIN, _MOST_EPOCHS = 30, 0.001, 1600


def stored() -> list[dict[str, str]]:
    return list(csv.DictReader(TRIALS.read_text().splitlines())) if TRIALS.exists() else []


def study(graph: str, names: list[str], data: Path, work: Path) -> None:
    """Adds a row for each of these candidates that has none on this graph."""
    done = {row["candidate"]: float(row["steady"]) for row in stored() if row["graph"] == graph}
    seen = list(done.values())
    if not (names := [name for name in names if name not in done]):
        return
    dataset = load(graph, data, work)
    problem = Problem.of(dataset, FitOptions(first_seed=0, use_valid_labels=False))
    trials = Trials(problem, ResultFolder.in_memory(), Execution(workers=1))

    def trained(name: str) -> Trial:
        trial = Trial(0, name, suited(CANDIDATES[name], problem), 0)
        trial = trials.train(trial, trial.candidate.epochs // 4)
        while not trial.error and trial.epochs < _MOST_EPOCHS:
            is_young = trial.epochs < trial.candidate.epochs
            seen.append(trial.smoothed_score)
            is_promising = trial.smoothed_score + trial.gain >= max(seen)
            affordable = int(
                _MOST_SECONDS * (5 if is_promising else 1) * trial.epochs / trial.seconds
            )
            epochs = min(max(2 * trial.epochs, trial.candidate.epochs), affordable)
            if epochs < 1.2 * trial.epochs or not (is_young or trial.gain > _LEAST_GAIN):
                break
            trials.discard(trial)
            trial = trials.train(trial, epochs)
        return trial

    with concurrent.futures.ThreadPoolExecutor(cores()) as pool:
        for trial in pool.map(trained, names):
            if trial.error:
                print(f"{trial.name} on {graph}: {trial.error}", file=sys.stderr)
                continue
            scores = (f"{value:.4f}" for value in (trial.score, trial.smoothed_score, trial.gain))
            times = (f"{value:.1f}" for value in (trial.seconds, trial.spent))
            rows: list[Any] = [] if TRIALS.exists() else [_COLUMNS]
            rows.append((graph, problem.kind, trial.name, trial.epochs, *scores, *times))
            with TRIALS.open("a") as file:
                csv.writer(file, lineterminator="\n").writerows(rows)
