"""Why a node got its prediction: how that changes when one thing at a time is removed.

To try every candidate on the whole graph would take too long. So they are screened in one pass, on
copies of the node's neighbourhood, and the strongest are then measured on the whole graph.
"""

from collections.abc import Sequence

import numpy as np

from jgcn.data import Dataset
from jgcn.data.structure import adjacency_of_rows
from jgcn.prediction import causes, removals
from jgcn.prediction.model import Applied
from jgcn.prediction.removals import Removal

_MOST_NODES, _MOST_ENTRIES = 12_000, 600_000  # Of all copies together.
_FEWEST_NODES = 64  # Of one copy.
_LEAST_EFFECT = 1e-6  # Of the prediction's size. Less is rounding.


def effects(applied: Applied, node: int, output: int, most: int) -> list[tuple[Removal, float]]:
    """By how much each raises that output of the node, the largest change first."""
    found, nodes = causes.candidates(applied.data, applied.known, node), np.array([node])
    if len(found) > most:
        screened = abs(_screened(applied, node, found)[:, output])
        found = [found[k] for k in np.argsort(-screened, kind="stable")[:most]]
    whole = float(applied.values(nodes)[0, output])
    measured = [(one, whole - value_without(applied, node, [one])[output]) for one in found]
    moved = (pair for pair in measured if abs(pair[1]) > _LEAST_EFFECT * abs(whole))
    return sorted(moved, key=lambda pair: -abs(pair[1]))


def value_without(applied: Applied, node: int, gone: Sequence[Removal]) -> np.ndarray:
    """[outputs]"""
    changed = applied.on(*removals.without(applied.data, applied.known, gone))
    return changed.values(np.array([node]))[0].astype(float)


def _screened(applied: Applied, node: int, found: Sequence[Removal]) -> np.ndarray:
    """[candidates, outputs]: about their effects."""
    count = len(found) + 1
    nodes = _neighbourhood(applied.data, node, found, count)
    own = count * np.searchsorted(nodes, node) + np.arange(count)
    values = applied.on(*removals.copies(applied.data, applied.known, nodes, found)).values(own)
    return values[-1] - values[:-1]


def _neighbourhood(data: Dataset, node: int, found: Sequence[Removal], copies: int) -> np.ndarray:
    """The nearest nodes, and those that ages are counted back from."""
    order = causes.nearest(data, node)[: max(_MOST_NODES // copies, _FEWEST_NODES)]
    among = adjacency_of_rows(data)[order][:, order].tocoo()
    entries = np.bincount(np.maximum(among.row, among.col), minlength=len(order)).cumsum()
    kept = [*order[: max(np.searchsorted(entries, _MOST_ENTRIES / copies), _FEWEST_NODES)]]
    kept += [one.node for one in found if one.node is not None]
    if (times := data.edges.times) is not None and len(times):
        last = np.nan_to_num(times, nan=-np.inf).argmax()
        kept += [data.edges.senders[last], data.edges.receivers[last]]
    if data.times is not None:
        kept.append(np.nan_to_num(data.times, nan=-np.inf).argmax())
    return np.unique(kept)
