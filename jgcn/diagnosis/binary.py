"""Brings data into the form that the stability measurements take, and says how."""

import numpy as np
import scipy.sparse.linalg

from jgcn.data import Dataset, matrices
from jgcn.training.objectives.base import objective_for


def two_classes(dataset: Dataset) -> tuple[np.ndarray, str | None]:
    """Returns labels of 0 and 1, and a sentence if they are not the data's own.

    The choice reads the first split's training labels alone.
    """
    labels, known = dataset.labels, dataset.labels[dataset.splits[0].train]
    names = dataset.class_names or tuple(map(str, range(dataset.num_classes)))
    if not objective_for(dataset.task).has_classes:
        middle = np.median(known)
        is_high = labels > middle if middle < known.max() else labels >= middle
        return is_high.astype(
            np.int32
        ), f"The label is the side of the training median, {middle:g}."
    if not objective_for(dataset.task).one_class_per_node:
        task = int(np.abs(known.mean(axis=0) - 0.5).argmin())
        said = f"The label is task {names[task]}, the most balanced one among the training nodes."
        return np.maximum(labels[:, task], 0).astype(np.int32), said
    if dataset.num_classes <= 2:
        return np.maximum(labels, 0), None
    sizes = np.bincount(known, minlength=dataset.num_classes)
    side, totals = np.zeros(len(sizes), np.int32), np.zeros(2, int)
    for label in np.argsort(-sizes, kind="stable"):
        side[label] = totals.argmin()
        totals[side[label]] += sizes[label]
    ones = ", ".join(name for name, one in zip(names, side, strict=True) if one)
    said = (
        f"The classes are merged into two of about equal size in training. Label 1 holds: {ones}."
    )
    return side[np.maximum(labels, 0)], said


def narrowed(features: matrices.Matrix, width: int) -> np.ndarray:
    """X on its `width` leading right singular vectors, if it has more columns than that."""
    x = features.astype(np.float32, copy=False)
    if min(x.shape) <= width or not matrices.count_nonzero(x):
        x = matrices.dense("Dense features", x, "Lower the width.")
        if x.shape[1] <= width:
            return x
        return x @ np.linalg.svd(x, full_matrices=False)[2][:width].T
    start = np.random.default_rng(0).standard_normal(min(x.shape))
    return x @ scipy.sparse.linalg.svds(x, width, v0=start)[2].T
