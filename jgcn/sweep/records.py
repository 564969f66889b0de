"""What is stored of a data set and of a run: plain JSON values, and named arrays."""

import importlib.metadata
import math
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jgcn.data import Dataset
from jgcn.sweep.snapshots import Arrays, Snapshot
from jgcn.training.trainer import Scores

Record = dict[str, Any]


def dataset_record(dataset: Dataset) -> Record:
    return {
        "name": dataset.name,
        "fingerprint": dataset.fingerprint,
        "nodes": dataset.graph.num_nodes,
        "entries": dataset.graph.num_edges,
        "features": dataset.features.shape[1],
        "classes": dataset.num_classes,
        "class_names": list(dataset.class_names),
        "multi_label": dataset.labels.ndim == 2,
        "split": dataset.split,
        "split_sizes": [[len(nodes) for nodes in split] for split in dataset.splits],
        "synthetic_features": dataset.synthetic_features,
        "majority_scores": _majority_scores(dataset),
        "notes": list(dataset.notes),
        "encoding": dataset.encoding,
    }


def result_record(snapshot: Snapshot, metric: str) -> Record:
    """A diverged run has no scores, so that no mean takes them in."""
    state, curves = snapshot.state, snapshot.curves()
    kept, diverged = Scores(*state["kept/record"]), bool(state["diverged"])
    scores = {
        "train_score": kept.train_score,
        "valid_score": kept.valid_score,
        "test_score": kept.test_score,
        "train_loss": kept.train_loss,
        "valid_loss": kept.valid_loss,
        "final_train_loss": curves["train_loss"][-1],
        "final_valid_loss": curves["valid_loss"][-1],
        "cut": kept.cut,
        "predicted_classes": kept.classes,
    }
    return {
        "status": "diverged" if diverged else "done",
        "epochs": snapshot.epoch,
        "best_epoch": int(state["kept/epoch"]),
        "parameters": sum(array.size for array in snapshot.group("variables/params/").values()),
        "metric": metric,
        **{name: None if diverged else _number(value) for name, value in scores.items()},
        "seconds": round(snapshot.seconds, 3),
        "tracked": sorted(set(snapshot.series()) - {"epoch"}),
    }


def kept_variables(snapshot: Snapshot) -> dict[str, Any]:
    """The variables of the selected epoch."""
    return {"params": {}, **unflatten_dict(snapshot.group("kept/variables/"), sep="/")}


def result_arrays(snapshot: Snapshot, model: Any) -> Arrays:
    variables = kept_variables(snapshot)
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


def _number(value: Any) -> float | None:
    """The shortest decimal that gives the same float back: 0.814, not 0.8140000104904175."""
    return float(str(value)) if math.isfinite(value) else None


def _majority_scores(dataset: Dataset) -> dict[str, float]:
    """The test scores, averaged over the splits, of always giving the commonest training class."""
    rows = []
    for train, valid, test in dataset.splits:
        known, scored = dataset.labels[train], dataset.labels[test if len(test) else valid]
        if known.ndim == 2:
            truth, chosen = scored > 0, np.broadcast_to(known.mean(axis=0) > 0.5, scored.shape)
            accuracy = np.mean(truth == chosen)
        else:
            classes, commonest = np.arange(dataset.num_classes), np.bincount(known).argmax()
            truth = scored[:, None] == classes
            chosen = np.broadcast_to(classes == commonest, truth.shape)
            accuracy = np.mean(scored == commonest)
        sizes, shares = truth.sum(axis=0) + chosen.sum(axis=0), truth.mean(axis=0)
        f1 = 2 * (truth & chosen).sum(axis=0)[sizes > 0] / sizes[sizes > 0]
        ranked = shares[1:] if known.ndim == 1 and len(shares) == 2 else shares[shares > 0]
        rows.append([accuracy, f1.mean(), 0.5, ranked.mean()])
    names = ("accuracy", "macro_f1", "roc_auc", "average_precision")
    return dict(zip(names, np.mean(rows, axis=0).tolist(), strict=True))
