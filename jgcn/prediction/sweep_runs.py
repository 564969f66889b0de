"""A sweep's run, or the mean of its seeds, as a predictor."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import flax.errors
import jax
import numpy as np
import pandas as pd
import scipy.special

from jgcn.common.errors import InputError, check_choice
from jgcn.data import Dataset
from jgcn.data.target_mean import TargetMean
from jgcn.models import registry
from jgcn.prediction import tables
from jgcn.prediction.loading import restore
from jgcn.prediction.model import Request
from jgcn.prediction.node_ids import predicted_ids
from jgcn.prediction.training_data import TrainingData
from jgcn.results import model_checks
from jgcn.results.collection import Results
from jgcn.training import trained
from jgcn.training.inference import Programs
from jgcn.training.trained import TrainedRun

_logger = logging.getLogger(__name__)


def choose_runs(
    results: Results,
    run_id: str | None = None,
    model: str | None = None,
    depth: int | None = None,
    all_seeds: bool = False,
) -> list[str]:
    """Returns the id of the named or else the best run, followed on request by its other seeds.

    The best run is the best seed of the best configuration, both by validation, among those of
    `model` (a model's or a variant's name) and `depth`.
    """
    done = {i: r for i, r in results.records.items() if r["result"]["status"] == "done"}
    if run_id is None:
        run_id = _best_run(results, model, depth)
    elif run_id not in done:
        raise InputError(f"There is no finished run {run_id!r}. Take a run_id from runs.csv.")

    def configuration(record: Mapping[str, Any]) -> tuple[Any, ...]:
        settings = record["settings"] | {"seed": None}
        return record["model"], record["model_version"], record["data"], settings

    wanted = configuration(done[run_id])
    others = [i for i in done if all_seeds and i != run_id and configuration(done[i]) == wanted]
    return [run_id, *others]


def chosen(results: Results, run_ids: Sequence[str]) -> tuple[TrainingData, SweepRuns]:
    training = TrainingData.from_json(results.datasets[results.records[run_ids[0]]["data"]])
    means = [results.arrays(run_id, "validation").get("mean") for run_id in run_ids]
    return training, SweepRuns(
        records=[results.records[run_id] for run_id in run_ids],
        runs=restore(results, run_ids),
        means=[None if mean is None else TargetMean(*mean) for mean in means],
    )


@dataclasses.dataclass(frozen=True, eq=False)
class SweepRuns:
    """Runs that differ in their seeds alone, and whose probabilities or values are averaged.

    Attributes:
        means: for each, what turns a value of a heavy-tailed target into a mean.
    """

    records: Sequence[Mapping[str, Any]]
    runs: Sequence[TrainedRun]
    means: Sequence[TargetMean | None]

    @property
    def record(self) -> Mapping[str, Any]:
        return self.records[0]

    @property
    def title(self) -> str:
        record, settings = self.record, self.record["settings"]
        own = f"{record['model']}, depth {settings['depth']}, seed {settings['seed']}"
        seeds = f", averaged over {len(self.runs)} seeds" if len(self.runs) > 1 else ""
        return f"run {record['run_id']} ({own}){seeds}"

    @property
    def is_float64(self) -> bool:
        return self.record["settings"]["precision"] == "float64"

    @property
    def task(self) -> str:
        return self.runs[0]._rule.task

    @functools.cached_property
    def programs(self) -> Programs:
        return Programs(pads=self.record["model"] in registry.BUILT_IN)

    def applied(self, training: TrainingData, data: Dataset, is_own: bool) -> AppliedRuns:
        self._check_code(data, is_own)
        known, has_splits = np.zeros(0, int), False
        if trained.reads_labels(self.runs[0]):
            known, has_splits = np.flatnonzero(data.is_labelled), is_own and bool(data.splits)
            if not is_own:
                _logger.info(
                    "This run spreads labels, and starts from all %d known ones.", len(known)
                )
        by_run = [
            data.splits[run.settings["seed"] % len(data.splits)].train if has_splits else known
            for run in self.runs
        ]
        return AppliedRuns(self, training, dataclasses.replace(data), by_run)

    def kept_table(self, training: TrainingData, request: Request) -> None:
        return None

    def embeddings(self, data: Dataset, is_own: bool) -> np.ndarray:
        run = self.runs[0]
        self._check_code(data, is_own)
        if trained.has_label_input(run):
            kind = (
                "Label propagation"
                if registry.takes_labels(run.model)
                else "A run with label_input"
            )
            raise InputError(f"{kind} gives no embeddings. Leave out --embeddings.")
        try:
            return trained.embeddings(run, data)
        except (flax.errors.FlaxError, TypeError) as error:
            raise InputError(
                f"{self.record['model']} gives no embeddings: with num_classes=None it must run on "
                "the variables that it has with classes. Leave out --embeddings, or choose a model "
                "with a separate last layer."
            ) from error

    def _check_code(self, data: Dataset, is_own: bool) -> None:
        """A user's model that has no stored check must still give its stored losses."""
        record = self.record
        if is_own and not record.get("check") and record["model"] not in registry.BUILT_IN:
            with jax.enable_x64(self.is_float64):
                if not model_checks.gives_its_losses(record, self.runs[0].variables, data):
                    raise model_checks.changed_code(record)


class AppliedRuns:
    """A sweep's runs on one graph. `by_run` are the nodes whose labels each reads."""

    def __init__(
        self, model: SweepRuns, training: TrainingData, data: Dataset, by_run: Sequence[np.ndarray]
    ) -> None:
        self._model, self._training, self._by_run = model, training, by_run
        self.data, self.known = data, np.unique(np.concatenate(by_run))

    def table(self, request: Request) -> pd.DataFrame:
        nodes, coverage, threshold = request
        if coverage is not None:
            raise InputError(
                "Only the predictor of a fit has sets and intervals. Leave out --coverage."
            )
        outputs, objective = self._outputs(nodes), trained.objective_of(self._model.runs[0])
        found, ids, names = (
            self._mean(outputs),
            predicted_ids(self.data),
            self._training.class_names,
        )
        answers, ids = objective.decide(found), ids if nodes is None else ids[nodes]
        if threshold:
            answers = threshold.answers(found)
        elif self._model.record["settings"]["threshold"] == "valid":
            answers = self._above_threshold(outputs, found, names[1]).astype(np.int32)
        if nodes is None and len(answers) > 1 and answers.min() == answers.max():
            kind = "class" if objective.has_classes else "value"
            _logger.warning(
                "Every %s gets the same %s. `jgcn diagnose` looks for the cause.",
                self.data.predicts,
                kind,
            )
        if not objective.has_classes:
            return pd.DataFrame({"id": ids, "value": answers})
        chosen = objective.indicators(answers.astype(np.int32), found.shape[1])
        return tables.class_table(ids, names, chosen, found.astype(outputs.dtype))

    def values(self, nodes: np.ndarray) -> np.ndarray:
        return self._mean(self._outputs(nodes))

    def on(self, data: Dataset, known: np.ndarray) -> AppliedRuns:
        """Each run keeps to its own labels, unless the nodes are others."""
        is_alike = data.labels is self.data.labels
        by_run = [np.intersect1d(own, known) if is_alike else known for own in self._by_run]
        return AppliedRuns(self._model, self._training, data, by_run)

    def _outputs(self, nodes: np.ndarray | None) -> np.ndarray:
        if self.data.examples:
            runs, rows = self._model.runs, slice(None) if nodes is None else nodes
            of_nodes = trained.outputs(runs, self.data, None, self._model.programs)
            found = zip(runs, of_nodes, strict=True)
            return np.stack([trained.read_out(run, self.data, own)[rows] for run, own in found])
        nodes = np.arange(self.data.num_predicted) if nodes is None else nodes
        pairs, programs = zip(self._model.runs, self._by_run, strict=True), self._model.programs
        each = (trained.outputs([run], self.data, known, programs, nodes) for run, known in pairs)
        return np.concatenate(list(each))

    def _mean(self, outputs: np.ndarray) -> np.ndarray:
        each = map(trained.predictions, self._model.runs, outputs)
        pairs = zip(self._model.means, each, strict=True)
        return np.mean([mean.of(own) if mean else own for mean, own in pairs], axis=0)

    def _above_threshold(
        self, outputs: np.ndarray, probabilities: np.ndarray, second: str
    ) -> np.ndarray:
        """Whether each node gets the second of two classes, by the runs' mean threshold."""
        of_odds = np.array([run.result["cut"] for run in self._model.runs], outputs.dtype)
        threshold = float(scipy.special.expit(of_odds.astype(np.float64)).mean())
        _logger.info("Validation chose %r above a probability of %.6g.", second, threshold)
        if len(of_odds) > 1:
            return probabilities[:, 1] > threshold
        # A lone run decides as in training, by log-odds, which do not round to 0 or 1.
        return outputs[0, :, 1] - outputs[0, :, 0] > of_odds[0]


def _best_run(results: Results, model: str | None, depth: int | None) -> str:
    if not any(record["result"]["status"] == "done" for record in results.records.values()):
        raise InputError("The result folder has no finished run. Run the sweep to its end first.")
    runs = results.runs
    if model is not None:
        check_choice("--model", model, dict.fromkeys([*runs["model"], *runs["variant"]]))
        runs = runs[(runs["model"] == model) | (runs["variant"] == model)]
    if depth is not None:
        check_choice("--depth", str(depth), [str(d) for d in sorted(set(runs["depth"]))])
        runs = runs[runs["depth"] == depth]
    if not (runs["status"] == "done").any():
        raise InputError("No run of that model and depth finished. Choose others from summary.csv.")
    if len(runs.drop_duplicates(["dataset", "metric"])) > 1:
        raise InputError("These runs differ in data or metric. Give a --run_id from runs.csv.")
    records = {run_id: results.records[run_id] for run_id in runs["run_id"]}
    datasets = {record["data"]: results.datasets[record["data"]] for record in records.values()}
    return Results(records, datasets).best_runs()[0]["run_id"]
