"""What is stored of a data set and of a run: plain JSON values, and named arrays."""

import importlib.metadata
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from jgcn.data import Dataset, drift, links, target_mean
from jgcn.data.dataset import groups_of
from jgcn.data.examples import Pairs
from jgcn.results.run import Run
from jgcn.training import weighted_metrics
from jgcn.training.objectives.base import objective_for
from jgcn.training.snapshots import Arrays, Snapshot

Record = dict[str, Any]


def dataset_record(dataset: Dataset) -> Record:
    scale = objective_for(dataset.task).target_scale
    return {
        "name": dataset.name,
        "fingerprint": dataset.fingerprint,
        "nodes": dataset.graph.num_nodes,
        "entries": dataset.graph.num_edges,
        "features": dataset.features.shape[1],
        "classes": dataset.num_classes,
        "class_names": list(dataset.class_names),
        "task": dataset.task,
        "predicts": dataset.predicts,
        "multi_label": dataset.task == "multilabel",  # Format 1 promises it.
        "split": dataset.split,
        "split_sizes": [[len(nodes) for nodes in split] for split in dataset.splits],
        "synthetic_features": dataset.synthetic_features,
        "majority_scores": _majority_scores(dataset),
        "heuristic_scores": _heuristic_scores(dataset),
        "target_scales": [scale(dataset.labels[split.train]) for split in dataset.splits],
        "notes": list(dataset.notes),
        "encoding": dataset.encoding,
        "schema": [table.to_json() for table in dataset.schema],
        "profile": drift.profile(dataset),
    }


def result_arrays(snapshot: Snapshot, model: Any) -> Arrays:
    variables = snapshot.best_variables()
    tree = {"curves": snapshot.curves(), "track": snapshot.series(), "variables": variables}
    if hasattr(model, "gates"):
        alpha, beta = model.gates(variables["params"])
        tree["gates"] = {"alpha": alpha, "beta": beta}
    return {name: np.asarray(array) for name, array in flatten_dict(tree, sep="/").items()}


def validation_arrays(snapshot: Snapshot, run: Run, dataset: Dataset, with_outputs: bool) -> Arrays:
    """The `resampled` scores that runs are compared by, and the cross-fitted `outputs`.

    A regression on a logarithmic scale that is scored by squared errors also gets its `mean`.
    """
    split = dataset.splits[run.settings["seed"] % len(dataset.splits)]
    outputs = snapshot.state["cross_fitted/outputs"][: len(split.valid)]
    if not len(outputs) or not np.isfinite(outputs).all():
        return {}
    objective = objective_for(dataset.task, run.settings)
    metric, labels = run.settings["metric"], dataset.labels[split.valid]
    scale = objective.target_scale(dataset.labels[split.train])
    predictions, groups = objective.comparable(outputs, scale), groups_of(dataset, split.valid)
    resampled = weighted_metrics.resampled(metric, predictions, labels, groups, objective.positive)
    arrays = {"validation/resampled": resampled}
    if scale and target_mean.is_wanted(scale, metric):
        arrays["validation/mean"] = np.array(target_mean.TargetMean.fit(scale, predictions, labels))
    return arrays | {"validation/outputs": outputs} if with_outputs else arrays


def environment() -> Record:
    versions = {}
    for package in ("jgcn", "jax", "jaxlib", "flax", "optax", "numpy"):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = "not installed"
    devices = jax.devices()
    return {"versions": versions, "devices": f"{len(devices)} × {devices[0].device_kind}"}


def _heuristic_scores(dataset: Dataset) -> dict[str, dict[str, float]]:
    """For links, by name and metric. They are of the same part as `_majority_scores`."""
    if not isinstance(dataset.examples, Pairs):
        return {}
    pairs = next(filter(len, dataset.splits[0][::-1]))
    labels, ones = dataset.labels[pairs], np.ones((1, len(pairs)))
    return {
        name: {
            metric: float(weighted_metrics.scores(metric, np.c_[0 * own, own], labels, ones)[0])
            for metric in objective_for(dataset.task).metrics
        }
        for name, own in links.heuristics(dataset, dataset.examples.ends[pairs]).items()
    }


def _majority_scores(dataset: Dataset) -> dict[str, float]:
    """The scores, averaged over the splits, of always giving the commonest training class.

    They are those of the test nodes, or else of the last part that is not empty.
    """
    objective, labels = objective_for(dataset.task), dataset.labels
    found = [
        objective.majority_scores(
            labels[split.train], labels[next(filter(len, split[::-1]))], dataset.num_classes
        )
        for split in dataset.splits
    ]
    return {metric: float(np.mean([one[metric] for one in found])) for metric in objective.metrics}
