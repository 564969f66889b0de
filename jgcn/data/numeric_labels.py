"""Labels as numbers: when they are a regression target, and how they are read as one."""

import re

import numpy as np

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import whole_numbers
from jgcn.data.notes import Caution
from jgcn.data.options import Options
from jgcn.data.raw import RawData

_FEW_VALUES, _SENTINELS = 12, (-1, -9, -99, -999, -9999)


def as_target(raw: RawData, given: np.ndarray, options: Options) -> np.ndarray | None:
    """[nodes] of float64, with NaN for no label. None if the labels are classes."""
    if options.task not in ("auto", "regression") or (given.ndim > 1 and options.task == "auto"):
        return None
    if given.ndim > 1:
        raise InputError(
            f"{raw.source} has {given.shape[1]} labels per node, and regression takes one. Name "
            "one --label_column."
        )
    found = given.astype(np.float64) if given.dtype.kind in "biuf" else _parsed(raw, given, options)
    if found is None:
        return None
    found[np.isin(found, [_number(text) or 0 for text in _numeric(options)])] = np.nan
    are_whole = not (found[np.isfinite(found)] % 1).any()
    if options.task == "auto" and are_whole:
        is_array = given.dtype.kind in "biuf"  # There, a negative index means no label.
        values = np.where(found == -1, np.nan, found)
        is_coded = not is_array and any(re.match("0[0-9]", str(label)) for label in set(given))
        if is_coded or not whole_numbers.are_a_quantity(raw, values, may_be_indices=is_array):
            return None
    if (bad := abs(found) > np.finfo(np.float32).max).any():
        raise InputError(
            f"{raw.source}: {raw.node(np.argmax(bad))} has the label {found[np.argmax(bad)]}. Give "
            "a finite number, or leave it blank."
        )
    if not options.encoding:
        found = _without_sentinel(raw, found, options)
        _check(raw, found[~np.isnan(found)], options)
    return found


def _without_sentinel(raw: RawData, found: np.ndarray, options: Options) -> np.ndarray:
    """A value such as -999 that recurs, far below all others, marks a missing label."""
    distinct, sizes = np.unique(found[~np.isnan(found)], return_counts=True)
    if len(distinct) < 3 or distinct[0] not in _SENTINELS or sizes[0] < 2:
        return found
    mark = f"{distinct[0]:g}"
    if mark in options.keep_labels or distinct[1] < (0 if distinct[0] > -99 else distinct[0] / 10):
        return found
    raw.encoding["unlabelled_values"] = [*options.unlabelled_values, mark]
    raw.notes.append(
        Caution.of(f"{mark} counts as no label. If it is a value, add --keep_labels={mark}.")
    )
    return np.where(found == distinct[0], np.nan, found)


def _parsed(raw: RawData, given: np.ndarray, options: Options) -> np.ndarray | None:
    numbers = []
    for node, label in enumerate(given.tolist()):
        is_missing = label is None or label == "" or label in options.unlabelled_values
        if (number := np.nan if is_missing else _number(label)) is None:
            if options.task == "auto":
                return None
            raise InputError(
                f"{raw.source}: {raw.node(node)} has the label {str(label)[:60]!r}, which is no "
                "number. If it marks a missing one, give it to --unlabelled_values."
            )
        numbers.append(number)
    return np.array(numbers, np.float64)


def _numeric(options: Options) -> list[str]:
    return [text for text in options.unlabelled_values if _number(text) is not None]


def _number(label: object) -> float | None:
    try:
        return float(label)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None


def _check(raw: RawData, known: np.ndarray, options: Options) -> None:
    distinct = np.unique(known)
    if len(distinct) < 2:
        found = f"every label is {distinct[0]:g}" if len(distinct) else "no node has a label"
        raise InputError(f"{raw.source}: {found}. Choose another --label_column.")
    if options.task == "auto" and len(distinct) <= min(_FEW_VALUES, len(known) / 2):
        raw.notes.append(
            Caution.of(
                f"the task is regression, though the labels are only {listed(distinct)}. If "
                "those are classes, add --task=classification."
            )
        )
    elif options.task == "auto" and (distinct % 1).any():
        raw.notes.append("The labels are fractional numbers, so the task is regression.")
    elif options.task == "auto":
        raw.notes.append(
            f"The labels are {len(distinct):,} whole numbers from {distinct[0]:g} to "
            f"{distinct[-1]:g}, so the task is regression. For classes, add --task=classification."
        )
