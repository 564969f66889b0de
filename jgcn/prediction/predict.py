"""Classes, probabilities and embeddings for every node, from the runs in a result folder."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import flax.errors
import numpy as np
import scipy.special

from jgcn.common.errors import InputError, check_choice
from jgcn.data import Dataset
from jgcn.data.target_mean import TargetMean
from jgcn.models import registry
from jgcn.prediction import sources
from jgcn.prediction.loading import restore
from jgcn.results import model_checks
from jgcn.results.collection import Results
from jgcn.training import trained
from jgcn.training.objectives.base import Objective, objective_for
from jgcn.training.trained import TrainedRun

_logger = logging.getLogger(__name__)


class Prediction(NamedTuple):
    """What one run, or several together, say of each node.

    Attributes:
        classes: [nodes] class indices or values; or, for a multi-label task, [nodes, tasks] of 0
            and 1.
        chosen: the same as [nodes, classes or tasks] of booleans. None for regression.
        probabilities: [nodes, classes or tasks]. None for regression.
        threshold: the probability above which the second class is chosen, if validation chose one.
    """

    classes: np.ndarray
    chosen: np.ndarray | None
    probabilities: np.ndarray | None
    threshold: float | None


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


def predict(
    results: Results, run_ids: Sequence[str], dataset: Dataset, allow_shift: bool = False
) -> Prediction:
    """Averages the runs' probabilities, and their thresholds if validation chose those.

    Load `dataset` with the `encoding` of the data that the runs were trained on, and for float64
    runs under `jax.enable_x64`, so that P is not rounded.
    """
    runs, objective = _restore(results, run_ids, dataset), _objective(results, run_ids[0])
    labelled, fingerprint = None, results.records[run_ids[0]]["data"]
    if dataset.fingerprint != fingerprint:
        sources.check_shift(dataset, results.datasets[fingerprint], allow_shift)
        if trained.reads_labels(runs[0]):
            labelled = np.flatnonzero(dataset.is_labelled)
            _logger.info(
                "This run spreads labels, and starts from all %d known ones.", len(labelled)
            )
    outputs = trained.outputs(runs, dataset, labelled)
    each = [*map(trained.predictions, runs, outputs)]
    for index, run_id in enumerate(run_ids):
        if (mean := results.arrays(run_id, "validation").get("mean")) is not None:
            each[index] = TargetMean(*mean).of(each[index])
    probabilities = np.mean(each, axis=0)
    classes, threshold = objective.decide(probabilities), None
    if not objective.has_classes:
        return _noting_sameness(Prediction(classes, None, None, None))
    if runs[0].settings["threshold"] == "valid":
        odds_thresholds = np.array([run.result["cut"] for run in runs], outputs.dtype)
        threshold = float(scipy.special.expit(odds_thresholds.astype(np.float64)).mean())
        # A lone run decides as in training, by log-odds, which do not round to 0 or 1.
        odds = outputs[0, :, 1] - outputs[0, :, 0]
        classes = odds > odds_thresholds[0] if len(runs) == 1 else probabilities[:, 1] > threshold
    classes = classes.astype(np.int32)
    chosen = objective.indicators(classes, probabilities.shape[1])
    return _noting_sameness(
        Prediction(classes, chosen, probabilities.astype(outputs.dtype), threshold)
    )


def _noting_sameness(found: Prediction) -> Prediction:
    if len(found.classes) > 1 and found.classes.min() == found.classes.max():
        kind = "value" if found.chosen is None else "class"
        _logger.warning("Every node gets the same %s. `jgcn diagnose` looks for the cause.", kind)
    return found


def embed(results: Results, run_id: str, dataset: Dataset) -> np.ndarray:
    """Returns [nodes, width]: the output of the run's model with `num_classes=None`."""
    (run,) = _restore(results, [run_id], dataset)
    if trained.has_label_input(run):
        kind = "Label propagation" if registry.takes_labels(run.model) else "A run with label_input"
        raise InputError(f"{kind} gives no embeddings. Leave out --embeddings.")
    try:
        return trained.embeddings(run, dataset)
    except (flax.errors.FlaxError, TypeError) as error:
        raise InputError(
            f"{results.records[run_id]['model']} gives no embeddings: with num_classes=None it "
            "must run on the variables that it has with classes. Leave out --embeddings, or choose "
            "a model with a separate last layer."
        ) from error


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


def _objective(results: Results, run_id: str) -> Objective:
    return objective_for(results.datasets[results.records[run_id]["data"]]["task"])


def _restore(results: Results, run_ids: Sequence[str], dataset: Dataset) -> list[TrainedRun]:
    runs, record = restore(results, run_ids), results.records[run_ids[0]]
    features = results.datasets[record["data"]]["features"]
    if (width := dataset.features.shape[1]) != features:
        raise InputError(
            f"{dataset.name} has {width:,} features, and run {run_ids[0]} was "
            f"trained on {features:,}. Give a graph with the same feature columns."
        )
    unchecked = not record.get("check") and record["model"] not in registry.BUILT_IN
    if (
        unchecked
        and dataset.fingerprint == record["data"]
        and not model_checks.gives_its_losses(record, runs[0].variables, dataset)
    ):
        raise model_checks.changed_code(record)
    return runs
