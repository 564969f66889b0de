"""Whether one configuration validates better than another, beyond what chance can do.

The conclusion, the diagnosis and its remedies all ask here.
`docs/reference/report.md` gives the method.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jgcn.training.objectives import METRICS

_LEVEL = 0.025  # How often, over all the comparisons that were looked at, chance may pass.


class Validation(NamedTuple):
    """One run's score on its validation nodes.

    Attributes:
        score: at the selected epoch.
        nodes: how many there are.
        resampled: from `weighted_metrics.resampled`, of the cross-fitted outputs. Runs of earlier
            releases lack it, and are compared as if they had been scored on different nodes.
    """

    score: float
    nodes: int
    resampled: np.ndarray | None = None


BySeed = Mapping[int, Validation]


class Lead(NamedTuple):
    """Of one configuration over another. It is positive for the better one, whatever the metric.

    Attributes:
        size: the difference of their mean scores.
        noise: how much of it other nodes and other seeds could take away.
        node_noise: the same for these very runs, on other nodes.
    """

    size: float
    noise: float
    node_noise: float

    @property
    def is_clear(self) -> bool:
        return self.size > self.noise


def compare(metric: str, one: BySeed, other: BySeed, comparisons: int = 1) -> Lead:
    """`comparisons` counts those that this one was picked from."""
    sign, sides = METRICS[metric].sign, (list(one.values()), list(other.values()))
    first, second = (float(np.mean([run.score for run in side])) for side in sides)
    size, nodes = sign * (first - second), min(run.nodes for side in sides for run in side)
    seeds = sorted(one.keys() & other.keys())
    if all(run.resampled is not None for side in sides for run in side):
        gains = sign * (_stacked(sides[0]).mean(axis=0) - _stacked(sides[1]).mean(axis=0))
        by_nodes = _bootstrap_variance(gains, nodes)
        luck = max(size - float(gains[0]), 0)  # What it owes to a luckier best epoch.
        by_seeds = 0.0
        if len(seeds) > 1:
            each = _stacked([one[s] for s in seeds]) - _stacked([other[s] for s in seeds])
            # Seeds also differ by chance on each node, which the nodes' variance has counted.
            counted = _bootstrap_variance(each - each.mean(axis=0), nodes) * len(seeds)
            by_seeds = max(float(each[:, 0].var(ddof=1)) - counted / (len(seeds) - 1), 0) / len(
                seeds
            )
    else:
        by_nodes, luck = 2 * _unpaired_variance(metric, first, second, nodes), 0.0
        differences = [one[seed].score - other[seed].score for seed in seeds]
        by_seeds = float(np.var(differences, ddof=1)) / len(seeds) if len(seeds) > 1 else 0.0
    of_nodes, of_seeds = (by_nodes, nodes - 1), (by_seeds, len(seeds) - 1)
    return Lead(
        size=size,
        noise=luck + _margin([of_nodes, of_seeds], comparisons),
        node_noise=luck + _margin([of_nodes], comparisons),
    )


def share_noise(share: float, nodes: int) -> float:
    """Two standard errors of a share, such as an accuracy, from which nodes happen to be scored."""
    return 2 * math.sqrt(max(share * (1 - share), 0) / nodes)


def _stacked(runs: Sequence[Validation]) -> np.ndarray:
    return np.array([run.resampled for run in runs], np.float64)


def _bootstrap_variance(draws: np.ndarray, nodes: int) -> float:
    """Of [..., 1 + resamples], as a mean over the leading axes."""
    return (
        float(np.mean(np.square(draws[..., 1:] - draws[..., :1]))) * (nodes + 1) / max(nodes - 1, 1)
    )


def _unpaired_variance(metric: str, first: float, second: float, nodes: int) -> float:
    """Of one score. A regression gets that of the noisiest share."""
    if not METRICS[metric].higher_is_better:
        return (first + second) ** 2 / 4 / nodes
    return share_noise(0.5 if metric == "r2" else (first + second) / 2, nodes) ** 2 / 4


def _margin(parts: Sequence[tuple[float, int]], comparisons: int) -> float:
    """From variances and their degrees of freedom, by Welch and Satterthwaite, and Bonferroni."""
    from scipy.special import stdtrit

    if not (total := sum(variance for variance, _ in parts)):
        return 0.0
    freedom = total**2 / sum(variance**2 / max(count, 1) for variance, count in parts)
    return float(stdtrit(freedom, 1 - _LEVEL / max(comparisons, 1))) * math.sqrt(total)
