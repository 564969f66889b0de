"""Reads what earlier releases stored as today's formats have it.

An encoding is upgraded in `jgcn.data.options`, since users also pass those in themselves.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import notes

Arrays = dict[str, np.ndarray]
_UNEVEN_SCALE = f"{notes.MARK}the features are of very uneven scale"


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
    """Those that load a stored data set again. Without a `task`, fractions were classes too."""
    source = dict(facts.get("source") or {})
    if source and "task" not in source and any("." in name for name in facts["class_names"]):
        source["task"] = "classification"
    return source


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
