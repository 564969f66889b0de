"""Validation on the newest labelled nodes, where those to be predicted are newer still."""

import numpy as np

from jgcn.data import Dataset, Split, views
from jgcn.search.folds import FEWEST_LABELS

_VALID_SHARE, _MOST_SHARE = 0.2, 0.5
_EARLIEST_ASKED, _LATEST_LABELLED = 0.1, 0.95  # As quantiles, so that a few may be out of order.


def are_newest(dataset: Dataset, labelled: np.ndarray, query: np.ndarray) -> bool:
    """Whether the `query` nodes came after the labelled ones."""
    if dataset.times is None or not len(query) or not len(labelled):
        return False
    known, asked = dataset.times[labelled], dataset.times[query]
    first = np.quantile(asked, _EARLIEST_ASKED, method="lower")
    is_later = first >= np.quantile(known, _LATEST_LABELLED) and first > np.median(known)
    return bool(is_later) and views.are_comparable(dataset.times, dataset.edges.times)


def split(dataset: Dataset, labelled: np.ndarray) -> Split | None:
    """Nodes of one time stay together. None if either part would have too little to go by."""
    assert dataset.times is not None
    times = dataset.times[labelled]
    distinct, sizes = np.unique(times, return_counts=True)
    later = 1 - np.cumsum(sizes)[:-1] / len(times)
    if not len(later) or later[-1] > _MOST_SHARE:
        return None
    is_held_out = times > distinct[np.argmin(abs(later - _VALID_SHARE))]
    train, valid = (labelled[is_held_out == side].astype(np.int32) for side in (False, True))
    if any(
        len(own) < FEWEST_LABELS or not np.ptp(dataset.labels[own], axis=0).any()
        for own in (train, valid)
    ):
        return None
    return Split(train, valid, train[:0])
