"""Turns labels, given as indices or as text, into class indices and class names."""

import re
import shlex
from collections.abc import Sequence

import numpy as np

from jgcn.common.errors import InputError
from jgcn.common.wording import count, listed
from jgcn.data import numeric_labels, spellings
from jgcn.data.dataset import DOMINANT_SHARE, UNLABELLED
from jgcn.data.notes import Caution
from jgcn.data.options import Options
from jgcn.data.raw import RawData

_MAX_UNUSED_CLASSES = 1000
_INTEGER = re.compile("0{0,9}[0-9]{1,18}|-[1-9][0-9]{0,17}")


def make_labels(raw: RawData, options: Options) -> tuple[np.ndarray, tuple[str, ...]]:
    """Returns `Dataset.labels` and the class names. Adds to `raw.notes`."""
    trained = tuple(options.encoding["class_names"]) if options.encoding else None
    if raw.labels is None:
        if options.for_training and trained is None:
            raise InputError(
                f"{raw.source} has no labels. Give a node table with --nodes and --label_column, "
                "or a file of ids and labels with --labels."
            )
        if options.task == "regression" and trained:
            return np.full(raw.num_nodes, np.nan), trained
        return np.full(raw.num_nodes, UNLABELLED, np.int32), trained or ()

    given = raw.labels[:, 0] if raw.labels.shape[1:] == (1,) else raw.labels
    if given.ndim not in (1, 2) or len(given) != raw.num_nodes or given.dtype.kind not in "biufOSU":
        raise InputError(
            f"{raw.source} has {raw.num_nodes:,} nodes, but labels of {given.dtype} and shape "
            f"{given.shape}. Give one label to each node."
        )
    if given.ndim == 1 and given.dtype.kind in "OSU":
        given = _as_meant(raw, given, options)
    may_be_values = trained is None or options.task == "regression"
    if may_be_values and (values := numeric_labels.as_target(raw, given, options)) is not None:
        raw.encoding["task"] = "regression"
        return values, trained or (raw.encoding.get("label_column") or "value",)
    if options.task != "auto":
        raw.encoding["task"] = options.task
    if given.ndim == 1 and options.task == "multilabel":
        labels, raw.class_names = _classes(raw, given, options)
        given = np.where(labels[:, None] < 0, -1, labels[:, None] == range(len(raw.class_names)))
    if given.ndim == 2:
        tasks, names = _tasks(raw, given)
        sums = tasks.sum(axis=1)
        if options.task == "classification" and sums.max() > 1:
            raise InputError(
                f"{raw.source}: {raw.node(sums.argmax())} has several labels. Give each node one, "
                "or leave out --task."
            )
        if options.task == "multilabel":
            is_multilabel = True
        elif options.is_version_1:
            is_multilabel = (sums != 1).any()
        else:
            is_multilabel = (options.encoding or {}).get("multilabel", sums.max() > 1)
        if is_multilabel:
            raw.encoding["multilabel"] = True
            return _in_order(raw, tasks, names, trained or names), trained or names
        if zeros := np.sum(sums == 0):
            raw.notes.append(
                f"The labels are one-hot, so a row of zeros is no label: {count(zeros, 'node')}."
            )
        given = np.where(sums == 1, tasks.argmax(axis=1), UNLABELLED)
    raw.encoding["multilabel"] = False
    labels, names = _classes(raw, given, options)
    if trained is None:
        _check_classes(raw, labels, names, options)
        return labels, names
    return _as_in_training(raw, labels, names, trained), trained


def _as_meant(raw: RawData, given: np.ndarray, options: Options) -> np.ndarray:
    """Labels as text, with "" for each mark of a missing one, and one spelling for each class."""
    texts = [value if type(value) is str else as_text(value) for value in given.tolist()]
    distinct = {"" if text in options.unlabelled_values else text for text in set(texts)}
    marks = missing_marks(raw.source, distinct, options, raw.notes)
    respelt = (
        {}
        if options.encoding
        else spellings.commonest(texts, {*options.keep_labels, *options.unlabelled_values, *marks})
    )
    for rarer, usual in respelt.items():
        raw.notes.append(f"The label {rarer!r} counts as {usual!r}, unless it is in --keep_labels.")
    respelt |= dict.fromkeys(marks, "")
    return np.array([respelt.get(text, text) for text in texts] if respelt else texts, object)


def missing_marks(source: str, labels: set[str], options: Options, notes: list[str]) -> list[str]:
    """Those of the distinct labels that mean none, beyond `unlabelled_values`. Says so."""
    kept = {*options.keep_labels, *(options.encoding or {}).get("class_names", ())}
    if options.encoding or options.task == "regression":
        kept.add("-1")  # Training has decided that, or `numeric_labels` will.
    if not (marks := spellings.missing_marks(labels, kept, source)):
        return []
    fix = f"If it is a class, add --keep_labels={shlex.quote(','.join(marks))}."
    if len(others := labels - {"", *marks}) == 1 and not options.encoding:
        raise InputError(
            f"{source}: {listed(marks)} counts as no label, which leaves the single class "
            f"{listed([*others])}. {fix}"
        )
    notes.append(Caution.of(f"{listed(marks)} counts as no label. {fix}"))
    return marks


def _as_in_training(
    raw: RawData, labels: np.ndarray, names: tuple[str, ...], trained: tuple[str, ...]
) -> np.ndarray:
    respelt = spellings.as_in_training(names, trained)
    renumbered = _renumbered(labels, tuple(respelt[name] for name in names), trained)
    is_new = (labels >= 0) & (renumbered < 0)
    new = listed([names[k] for k in np.unique(labels[is_new])], 5)
    if is_new.sum() > np.sum(labels >= 0) / 2:
        raise InputError(
            f"{raw.source}: most labels are {new}, and the model's classes are "
            f"{listed(trained, 5)}. Spell them as in training, or give those that are no class to "
            "--unlabelled_values."
        )
    if is_new.any():
        raw.notes.append(
            Caution.of(
                f"ignored the labels of {count(is_new.sum(), 'node')} in classes new to the "
                f"model: {new}."
            )
        )
    return renumbered


def _classes(
    raw: RawData, given: np.ndarray, options: Options
) -> tuple[np.ndarray, tuple[str, ...]]:
    is_fractional = given.dtype.kind == "f" and (given[np.isfinite(given)] % 1).any()
    is_text = given.dtype.kind in "OSU" or (is_fractional and options.task != "auto")
    labels, names = _from_text(given) if is_text else _from_indices(raw, given)
    kept = tuple(name for name in names if name not in options.unlabelled_values)
    return _renumbered(labels, names, kept), kept


def _tasks(raw: RawData, given: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    if given.dtype.kind == "f":
        given = np.where(np.isnan(given), UNLABELLED, given)
    if (
        given.dtype.kind in "OSU"
        or not given.size
        or not np.isin(given[(given != UNLABELLED).any(axis=1)], (0, 1)).all()
    ):
        raise InputError(
            f"{raw.source}: labels of shape [nodes, tasks] must all be 0 or 1, but for rows of -1 "
            "where a node has none. For one class per node, give a vector."
        )
    tasks = range(given.shape[1])
    names = raw.class_names if len(raw.class_names) == len(tasks) else tasks
    return given.astype(np.int32), tuple(map(str, names))


def _in_order(
    raw: RawData, tasks: np.ndarray, names: tuple[str, ...], wanted: tuple[str, ...]
) -> np.ndarray:
    """Puts named tasks in the order of training. No node has a task that the file never names."""
    if names == wanted or not len(raw.class_names):
        return tasks
    padded = np.hstack([tasks, np.minimum(tasks[:, :1], 0)])
    return padded[:, [names.index(name) if name in names else -1 for name in wanted]]


def as_text(value: object) -> str:
    """Spells a Python value as a table would, with "" for a missing one."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | np.floating) and (np.isnan(value) or value.is_integer()):
        return "" if np.isnan(value) else str(int(value))
    return "" if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)


def natural_order(names: Sequence[str]) -> np.ndarray:
    """The indices that sort by value if all names are integers, and as text otherwise."""
    if not all(map(_INTEGER.fullmatch, names)):
        return np.array(sorted(range(len(names)), key=names.__getitem__))
    lengths, values = (np.fromiter(map(part, names), np.int64) for part in (len, int))
    return np.lexsort((lengths, values))


def _from_text(given: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    texts = [value if type(value) is str else as_text(value) for value in given.tolist()]
    distinct = list(set(texts) - {""})
    names = [distinct[k] for k in natural_order(distinct)]
    indices = {"": UNLABELLED} | {name: index for index, name in enumerate(names)}
    return np.array([indices[text] for text in texts], np.int32), tuple(names)


def _from_indices(raw: RawData, given: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    if given.dtype.kind == "f":
        given = np.where(np.isnan(given), UNLABELLED, given)
        if (bad := (given != np.round(given)) | (abs(given) > 2**53)).any():
            raise InputError(
                f"{raw.source}: {raw.node(np.argmax(bad))} has the label {given[np.argmax(bad)]}. "
                "Labels are classes, so give integers or text."
            )
    given = np.maximum(given.astype(np.int64), UNLABELLED)
    present = np.unique(given[given >= 0])
    size = int(given.max()) + 1
    if size <= len(raw.class_names):
        return given.astype(np.int32), tuple(raw.class_names)
    if size > len(present) + _MAX_UNUSED_CLASSES:  # Codes, such as years, rather than indices.
        labels = np.where(given >= 0, np.searchsorted(present, given), UNLABELLED)
        return labels.astype(np.int32), tuple(map(str, present))
    return given.astype(np.int32), tuple(map(str, range(size)))


def _renumbered(labels: np.ndarray, old: tuple[str, ...], new: tuple[str, ...]) -> np.ndarray:
    if old == new:
        return labels
    indices = {name: index for index, name in enumerate(new)}
    return np.array([*(indices.get(name, UNLABELLED) for name in old), UNLABELLED], np.int32)[
        labels
    ]


def _check_classes(
    raw: RawData, labels: np.ndarray, names: tuple[str, ...], options: Options
) -> None:
    sizes = np.bincount(labels[labels >= 0], minlength=len(names))
    present = [name for name, size in zip(names, sizes, strict=True) if size]
    where = raw.encoding.get("label_column")
    where = f"{raw.source}, column {where!r}" if where else raw.source
    if len(present) < 2:
        found = f"there is a single class, {listed(present)}" if present else "no node has a label"
        raise InputError(
            f"{where}: {found}. Label nodes of at least two classes, or choose "
            "another --label_column."
        )
    most_share = 0.8 if options.label_column else 0.5  # Of a column that the user has named.
    if len(present) > max(20, most_share * sizes.sum()):
        raise InputError(
            f"{where}: {sizes.sum():,} nodes have {len(present):,} different labels, which look "
            "like names or measurements, not classes. Choose another --label_column, or for "
            "measurements add --task=regression."
        )
    if alike := spellings.look_alike(present):
        raw.notes.append(Caution.of(f"{alike[0]!r} and {alike[1]!r} count as different classes."))
    if tiny := [name for name, size in zip(names, sizes, strict=True) if 0 < size < 3]:
        raw.notes.append(
            Caution.of(f"classes of fewer than 3 nodes miss a part of the split: {listed(tiny)}.")
        )
    if sizes.max() >= DOMINANT_SHARE * sizes.sum():
        raw.notes.append(
            Caution.of(
                f"{sizes.max() / sizes.sum():.1%} of the labels are "
                f"{names[sizes.argmax()]!r}, so accuracy says little, and is not the default "
                "--metric. For a sweep, see --class_weight too."
            )
        )
