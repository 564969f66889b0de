"""Reads what earlier releases stored as today's formats have it.

An encoding is upgraded in `jgcn.data.options`, since users also pass those in themselves.
"""

import logging
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import notes

Arrays = dict[str, np.ndarray]
_UNEVEN_SCALE = f"{notes.MARK}the features are of very uneven scale"
_logger = logging.getLogger(__name__)


def check_version(place: str, stored: Mapping[str, Any], latest: int) -> None:
    if stored.get("version", latest) > latest:
        raise InputError(f"{place} is from a later release. Upgrade jgcn.")


def typed_notes(sentences: Iterable[str]) -> list[str]:
    """A stored note is a sentence, whose start marks its kind."""

    def typed(note: str) -> str:
        if note.startswith(_UNEVEN_SCALE):
            return notes.UnevenScale(note)
        return notes.Caution(note) if note.startswith(notes.MARK) else note

    return [*map(typed, sentences)]


def data_flags(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Those that load a stored data set again.

    Without a `task`, fractions were classes too, and without `scale_features` none was scaled.
    """
    source = dict(facts.get("source") or {})
    if source and "task" not in source and any("." in name for name in facts["class_names"]):
        source["task"] = "classification"
    return {"scale_features": "none", **source} if source else {}


def checkpoint_state(state: Arrays, version: int, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
    """Version 1 is not cross-fitted. No later epoch can make up for that, so none is the best."""
    if version > 1:
        return state
    fills = {"cross_fitted/merits": np.inf, "cross_fitted/outputs": np.nan}
    return state | {key: np.full(shapes[key], fill, np.float32) for key, fill in fills.items()}


def fit_summary(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The estimate of version 1 is of nodes like the labelled ones."""
    return {
        **dict.fromkeys(("positive_class", "without_telling", "no_estimate")),
        **dict.fromkeys(("unseen_classes", "left_out", "telling", "kept_together"), ()),
        **dict.fromkeys(("query_nodes", "unlabelled_nodes", "is_weighted", "too_few_labels"), 0),
        **summary,
    }


def trial(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Of a search's state."""
    return {"smoothed_score" if name == "steady" else name: value for name, value in stored.items()}


def predictor(
    description: dict[str, Any], arrays: Arrays
) -> tuple[dict[str, Any], Arrays, Arrays | None]:
    """Also returns the rows of the training graph's nodes, which version 1 held itself."""
    version, description, arrays, rows = arrays["version"], deepcopy(description), {**arrays}, None
    if version < 2:
        _logger.warning(
            "An earlier release fitted this predictor, so its sets may miss a rare class, and its "
            "intervals have one width. To mend that, run the fit again with a new --out."
        )
        rows = {name: arrays[f"arrays/{name}"] for name in ("labels", "estimates")}
        has_text = "ids" in description
        rows["ids"] = np.array(description["ids"], object) if has_text else arrays["arrays/ids"]
        description["data"]["nodes"] = len(rows["ids"])
        for name in description["blends"]:
            added = _with_one_bound(arrays.pop(f"blends/{name}/residuals"))
            arrays |= {f"blends/{name}/{key}": array for key, array in added.items()}
    if version < 3:
        description["data"]["has_quick_fingerprint"] = True
        description["members"]["prior"] = [{"model": "constant"}, "given", None]
        arrays["members/prior/estimate"] = arrays.pop("arrays/prior")
    return description, arrays, rows


def _with_one_bound(residuals: np.ndarray) -> Arrays:
    """A blend of version 1 has one bound for all classes, and no limits."""
    return {
        "residuals/values": np.sort(residuals),
        "residuals/weights": np.ones(len(residuals)),
        "residuals/classes": np.full(len(residuals), -1),
        "limits": np.array([-np.inf, np.inf]),
        "mean": np.zeros(0),
    }
