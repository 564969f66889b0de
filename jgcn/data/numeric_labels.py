"""Labels as numbers: when they are a regression target, and how they are read as one."""

import numpy as np

from jgcn.data.options import Options
from jgcn.data.raw import RawData, listed
from jgcn.errors import InputError

_FEW_VALUES, _MANY_COUNTS = 12, 10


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
    known = found[~np.isnan(found)]
    if options.task == "auto" and not (known[np.isfinite(known)] % 1).any():
        return None
    if (bad := abs(found) > np.finfo(np.float32).max).any():
        raise InputError(
            f"{raw.source}: {raw.node(np.argmax(bad))} has the label {found[np.argmax(bad)]}. Give "
            "a finite number, or leave it blank."
        )
    if not options.encoding:
        _check(raw, known, options)
    return found


def look_like_counts(names: list[str], sizes: np.ndarray) -> bool:
    """Whether classes, in their order, are many whole numbers that thin out or skip values."""
    if len(names) < _MANY_COUNTS or not all(_number(name) is not None for name in names):
        return False
    numbers = np.array(names, float)
    span = np.ptp(numbers)
    thins_out = sizes[numbers > numbers.max() - span / 4].sum() < sizes.sum() / 20
    return bool(sizes.min() < 5 and (thins_out or span > 1.5 * len(names)))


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
    if options.task == "auto" and len(distinct) <= _FEW_VALUES:
        raw.notes.append(
            f"Warning: the task is regression, though the labels are only {listed(distinct)}. If "
            "those are classes, add --task=classification."
        )
    elif options.task == "auto":
        raw.notes.append("The labels are fractional numbers, so the task is regression.")
    if distinct[0] == -1 and distinct[1] >= 0:
        raw.notes.append(
            "Warning: -1 counts as a value. If it marks a missing label, add "
            "--unlabelled_values=-1."
        )
