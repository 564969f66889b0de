"""Loads a graph to predict on, encoded as that of training was, whose facts are `trained`."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jgcn.common.errors import InputError
from jgcn.data import notes
from jgcn.data.options import FIXED

if TYPE_CHECKING:
    from jgcn.data import Dataset

PATHS = ("dataset", "data_dir", "edges", "nodes", "features", "labels")
ENCODE_ALIKE = "Load it with load_dataset(…, encoding=…), and the encoding of the training data."
_MOST_NAMED = 5
_logger = logging.getLogger(__name__)


def stored_source(trained: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The data flags of training. Those given now win, so a file that moved can be named anew."""
    if not trained.get("source"):
        raise InputError(
            "These runs were trained from Python, so the folder does not say where their graph is. "
            "Give it with --dataset, or with --edges and --nodes."
        )
    for name in PATHS:
        path = Path(trained["source"].get(name) or "")
        if name not in given and path.is_absolute() and not path.exists():
            fix = "--edges, with the other files" if name == "edges" else f"--{name}"
            raise InputError(
                f"Training read {path}, which is no longer there. Give its new place with {fix}."
            )
    return {**trained["source"], **given}


def load(
    source: Mapping[str, Any],
    trained: Mapping[str, Any],
    is_meant: bool = False,
    of_fit: bool = False,
) -> Dataset:
    """Says so if it is not the data of training. `is_meant` says whether the user named it."""
    from jgcn.data.dataset import quick_fingerprint

    dataset = _encoded_alike(source, trained)
    if (quick_fingerprint(dataset) if of_fit else dataset.fingerprint) != trained["fingerprint"]:
        _note_other_data(dataset, is_meant)
    return dataset


def _encoded_alike(source: Mapping[str, Any], trained: Mapping[str, Any]) -> Dataset:
    from jgcn.data import load_dataset

    encoding = trained["encoding"]
    fixed = {"scale_features": "none", **encoding} if encoding else {}  # Version 1 lacks it.
    for name in FIXED:
        if name in source and name in fixed and (source[name] or 0) != (fixed[name] or 0):
            raise InputError(f"--{name} was {fixed[name]} in training, and must stay. Omit it.")
    arguments: dict[str, Any] = dict(source, encoding=encoding or None, for_training=False)
    return load_dataset(arguments.pop("dataset", "csbm"), **arguments)


def _note_other_data(dataset: Dataset, is_meant: bool) -> None:
    notes.log_others(dataset.notes)
    if not is_meant:
        _logger.warning("The data has changed since training. Predicting on it as it is now.")


def check_shift(dataset: Dataset, trained: Mapping[str, Any], allow_shift: bool) -> None:
    """Refuses another graph whose features do not mean what those of training did."""
    from jgcn.data import drift

    problems = drift.far_columns(dataset, trained.get("profile"))
    if (recipe := trained["synthetic_features"] or "").startswith(("random", "identity")):
        problem = f"the features ({recipe}) only tell the training graph's nodes apart"
        if dataset.graph.num_nodes != trained["nodes"]:
            problems.append(problem)
        else:
            _logger.warning("These must be the nodes of training, in their order: %s.", problem)
    if not problems:
        return
    said = f"{dataset.name} is far from the data of training: {'; '.join(problems[:_MOST_NAMED])}."
    if not allow_shift:
        raise InputError(
            f"{said} Check the units, the spelling and the order of the headers. To predict all "
            "the same, add --allow_shift."
        )
    _logger.warning("%s The predictions may be poor, however sure they look.", said)


def check_encoding(dataset: Dataset, encoding: Mapping[str, Any]) -> None:
    """Refuses data whose features may look like those of training, and mean something else."""
    for key in ("columns", "scaling", *FIXED):
        if key in encoding and key in dataset.encoding and encoding[key] != dataset.encoding[key]:
            raise InputError(
                f"{dataset.name} was not encoded as in training ({key}). {ENCODE_ALIKE}"
            )
