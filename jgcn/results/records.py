"""What is stored of a data set and of a run: plain JSON values, and named arrays."""

import importlib.metadata
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from jgcn.data import Dataset
from jgcn.data.dataset import held_features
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
        "features": held_features(dataset).shape[1],
        "classes": dataset.num_classes,
        "class_names": list(dataset.class_names),
        "task": dataset.task,
        "multi_label": dataset.task == "multilabel",  # Format 1 promises it.
        "split": dataset.split,
        "split_sizes": [[len(nodes) for nodes in split] for split in dataset.splits],
        "synthetic_features": dataset.synthetic_features,
        "majority_scores": _majority_scores(dataset),
        "target_scales": [scale(dataset.labels[split.train]) for split in dataset.splits],
        "notes": list(dataset.notes),
        "encoding": dataset.encoding,
    }


def result_arrays(snapshot: Snapshot, model: Any) -> Arrays:
    variables = snapshot.best_variables()
    tree = {"curves": snapshot.curves(), "track": snapshot.series(), "variables": variables}
    if hasattr(model, "gates"):
        alpha, beta = model.gates(variables["params"])
        tree["gates"] = {"alpha": alpha, "beta": beta}
    return {name: np.asarray(array) for name, array in flatten_dict(tree, sep="/").items()}


def environment() -> Record:
    versions = {}
    for package in ("jgcn", "jax", "jaxlib", "flax", "optax", "numpy"):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = "not installed"
    devices = jax.devices()
    return {"versions": versions, "devices": f"{len(devices)} × {devices[0].device_kind}"}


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
