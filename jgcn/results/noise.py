"""How large a difference between scores must be to mean something: two standard errors."""

import math
import statistics
from collections.abc import Sequence


def node_noise(share: float, nodes: int) -> float:
    """Of a share, such as an accuracy, from which nodes happen to be scored."""
    return 2 * math.sqrt(max(share * (1 - share), 0) / nodes)


def difference_noise(one: float, other: float, nodes: int, is_regression: bool = False) -> float:
    """Of the difference between two shares: √2 times that of one. A regression gets the most."""
    return math.sqrt(2) * node_noise(0.5 if is_regression else (one + other) / 2, nodes)


def seed_noise(gains: Sequence[float]) -> float:
    """Of the mean of a gain per seed."""
    return 2 * statistics.stdev(gains) / math.sqrt(len(gains)) if len(gains) > 1 else 0.0


def gain_noise(
    before: Sequence[float], after: Sequence[float], nodes: int, is_regression: bool = False
) -> float:
    """Of the mean gain over paired seeds: the larger of the nodes' noise and the seeds'.

    A regression's scores are shares of a blind guess's error, and get the most noise.
    """
    share = 0.5 if is_regression else statistics.fmean([*before, *after])
    gains = [new - old for old, new in zip(before, after, strict=True)]
    return max(node_noise(share, nodes), seed_noise(gains))
