"""From values that were fitted on a logarithmic scale, which are like medians, to means."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jgcn.data.target_scale import TargetScale

_POWERS = 0, 2


class TargetMean(NamedTuple):
    """mean = lowest + factor × ((value − lowest) / knee + 1) ^ power.

    It is a Poisson regression on held-out nodes, so their means add up to their labels.

    >>> values, labels = np.array([1.0, 1, 9, 9]), np.array([0.0, 4, 0, 36])
    >>> TargetMean.fit(TargetScale.fit(labels), values, labels).of(values).sum().round(6).item()
    40.0
    """

    lowest: float
    knee: float
    factor: float
    power: float

    @classmethod
    def fit(
        cls,
        scale: TargetScale,
        values: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | float = 1.0,
    ) -> TargetMean:
        import scipy.optimize

        lowest = float(min(labels.min(), values.min()))
        logs, amounts = np.log1p((values - lowest) / scale.knee), weights * (labels - lowest)

        def total(power: float) -> float:
            return float(np.sum(weights * np.exp(power * logs)))

        def loss(power: float) -> float:
            return float(amounts.sum() * np.log(total(power)) - power * amounts @ logs)

        power = float(scipy.optimize.minimize_scalar(loss, bounds=_POWERS, method="bounded").x)
        return cls(lowest, float(scale.knee), float(amounts.sum() / total(power)), power)

    def of(self, values: np.ndarray) -> np.ndarray:
        above = np.maximum(values - self.lowest, 0) / self.knee
        return self.lowest + self.factor * (above + 1) ** self.power


def is_wanted(scale: TargetScale | None, metric: str) -> bool:
    """Squared errors are least for the mean, and absolute ones for the median."""
    return scale is not None and scale.is_heavy and metric != "mae"
