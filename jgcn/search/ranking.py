"""How well the held-out nodes of a rare class are found, for whoever must choose a threshold."""

from typing import Any

import numpy as np

_RARE = 0.4  # Of an even share.
_MOST_POINTS = 200
_TOP_SHARES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_THRESHOLDS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002)
_FEWEST_TOP = 5


def is_rare(is_member: np.ndarray, classes: int) -> bool:
    return bool(0 < is_member.mean() <= _RARE / classes)


def ranking(probabilities: np.ndarray, is_member: np.ndarray) -> dict[str, Any]:
    """`curve` has recall and precision. `top` has k before them, and `thresholds` the threshold
    and how many nodes reach it.

    >>> ranking(np.array([0.95, 0.75, 0.05]), np.array([True, False, True]))["thresholds"][:2]
    [[0.9, 1, 0.5, 1.0], [0.7, 2, 0.5, 0.5]]
    """
    shuffled = np.random.default_rng(0).permutation(len(is_member))  # Ties fall by chance.
    order = shuffled[np.argsort(-probabilities[shuffled], kind="stable")]
    ranked, hits = probabilities[order], np.cumsum(is_member[order]).tolist()

    def of_top(count: int) -> list[float]:
        return [hits[count - 1] / hits[-1], hits[count - 1] / count]

    ends = 1 + np.flatnonzero(np.append(np.diff(ranked) != 0, True))  # Of runs of ties.
    some = np.geomspace(1, len(ends), _MOST_POINTS).round().astype(int)
    ends = ends if len(ends) <= _MOST_POINTS else ends[np.unique(some) - 1]
    tops = sorted({round(share * len(order)) for share in _TOP_SHARES})
    reached = {int(np.sum(ranked >= own)): own for own in reversed(_THRESHOLDS)}
    return {
        "nodes": len(order),
        "members": hits[-1],
        "curve": [*map(of_top, ends.tolist())],
        "top": [[k, *of_top(k)] for k in tops if k >= _FEWEST_TOP],
        "thresholds": [[reached[k], k, *of_top(k)] for k in sorted(reached) if k],
    }
