"""Whether labels that are whole numbers are a quantity, such as an age, or name classes."""

import re
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.data.raw import RawData

_FEWEST_VALUES, _MOST_ROWS = 10, 50_000
_OF_CLASSES = re.compile(
    "class(es)?|categor(y|ies)|id|code|type|kind|group|cluster|community|department|dept|topic|zip"
)
_OF_QUANTITIES = re.compile(
    "age|count|n|num|total|price|cost|amount|salary|income|revenue|sales|quantity|qty|score|"
    "duration|tenure|(year|month|week|day|hour|minute|second|visit|view|click|point)s"
)
_ORDERED, _UNORDERED = 0.6, 0.2  # Correlations between what consecutive values' nodes are like.


def are_a_quantity(raw: RawData, values: np.ndarray, may_be_indices: bool) -> bool:
    """`values` has NaN for no label. Those that `may_be_indices` are, if they look like them."""
    distinct, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < _FEWEST_VALUES or len(raw.class_names):
        return False
    span = np.ptp(distinct) + 1
    look_like_indices = distinct[0] in (0, 1) and span <= 1.5 * len(distinct)
    name = re.sub("(?<=[a-z])(?=[A-Z])", " ", raw.encoding.get("label_column") or "").lower()
    words = re.findall("[a-z]+", name)
    if (may_be_indices and look_like_indices) or (words and _OF_CLASSES.fullmatch(words[-1])):
        return False
    if any(map(_OF_QUANTITIES.fullmatch, words)):
        return True
    likeness = _likeness_in_order(raw, values, distinct)
    if likeness is not None and not _UNORDERED < likeness < _ORDERED:
        return likeness >= _ORDERED
    if look_like_indices:  # Counts thin out.
        return (
            sizes.min() < 5 and sizes[distinct > distinct[-1] - span / 4].sum() < sizes.sum() / 20
        )
    # Codes are far apart, and recur.
    return bool(span <= 2 * len(distinct) or np.mean(sizes < 3) > 0.25)


def _likeness_in_order(raw: RawData, values: np.ndarray, distinct: np.ndarray) -> float | None:
    """Whether nodes whose values are next to each other are alike, in features or in neighbours.

    None if the nodes of different values do not differ beyond chance.
    """
    nodes = np.flatnonzero(~np.isnan(values))
    nodes = nodes[:: 1 + len(nodes) // _MOST_ROWS]
    ranks = np.searchsorted(distinct, values)
    members = scipy.sparse.csr_array((np.ones(len(nodes)), (ranks[nodes], np.arange(len(nodes)))))
    members = members[members.sum(axis=1) > 0]
    traits = [_neighbours_ranks(raw, ranks, len(distinct))[nodes]]
    features = raw.features  # They have not been checked yet.
    if (
        features is not None
        and features.shape[:-1] == values.shape
        and features.dtype.kind in "biuf"
    ):
        traits.append(features[nodes][:, :1000])
    found = [likeness for own in traits if (likeness := _serial(members, own)) is not None]
    return max(found, default=None)


def _neighbours_ranks(raw: RawData, ranks: np.ndarray, count: int) -> scipy.sparse.csr_array:
    """[nodes, values]: which labels a node's neighbours have."""
    ends = np.append(raw.senders, raw.receivers), np.append(raw.receivers, raw.senders)
    kept = (ranks[ends[1]] < count) & (ends[0] != ends[1])
    cells = ends[0][kept], ranks[ends[1]][kept]
    return scipy.sparse.csr_array((np.ones(kept.sum(), bool), cells), (len(ranks), count))


def _serial(members: scipy.sparse.csr_array, traits: Any) -> float | None:
    """The correlation between consecutive values' mean traits, less what chance adds to each."""
    traits = scipy.sparse.csr_array(traits).astype(np.float64)
    if members.shape[0] * traits.shape[1] > 2**24:
        return None
    mean = traits.mean(axis=0)
    variance = traits.power(2).mean(axis=0) - mean**2
    sizes, varies = members.sum(axis=1)[:, None], variance > 1e-12
    sums = (members @ traits).toarray() - sizes * mean
    scores = sums[:, varies] / np.sqrt(sizes * variance[varies])  # By chance, standard normal.
    excess = np.square(scores).sum() - scores.size
    if not excess > max(6 * np.sqrt(2 * scores.size), 0.2 * scores.size):
        return None
    return float((scores[1:] * scores[:-1]).sum() / excess)
