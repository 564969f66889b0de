"""Brings a regression target to a scale that trains well, and predictions back from it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

_HEAVY_KURTOSIS = 9  # An exponential distribution's. A normal one has 3.
_FAR, _UNBOUNDED = 1e6, 1e30


class TargetScale(NamedTuple):
    """z = (asinh((y − origin) / knee) − mean) / deviation.

    That is linear in y near the origin, and logarithmic beyond the knee. Only heavy tails reach the
    knee. Their predictions are held between `low` and `high`, the training labels' range of z,
    since a small error there would be a vast one in y.

    >>> scale = TargetScale.fit(np.array([10.0, 20.0]))
    >>> scale.scaled(np.array([10.0, 25.0])).round(3).tolist(), scale.is_heavy
    ([-1.0, 2.0], False)
    """

    origin: Any
    knee: Any
    mean: Any
    deviation: Any
    low: Any
    high: Any

    @classmethod
    def fit(cls, labels: np.ndarray) -> TargetScale:
        """Of heavy tails, takes the origin and the knee that make z most like a normal variable."""
        labels = labels.astype(np.float64)
        spread = float(labels.std())
        if not spread or _moment(labels, 4) <= _HEAVY_KURTOSIS:
            knee = _FAR * (spread or 1.0)
            return cls(float(labels.mean()), knee, 0.0, 1 / _FAR, -_UNBOUNDED, _UNBOUNDED)

        def abnormality(choice: tuple[float, float]) -> float:
            bent = np.arcsinh((labels - choice[0]) / choice[1])
            return _moment(bent, 3) ** 2 + (_moment(bent, 4) - 3) ** 2 / 4

        origins = {0.0, *np.quantile(labels, [0, 0.5, 1]).tolist()}
        knees = (spread * np.logspace(0, -6, 13)).tolist()
        origin, knee = min(((o, k) for o in sorted(origins) for k in knees), key=abnormality)
        bent = np.arcsinh((labels - origin) / knee)
        mean, deviation = float(bent.mean()), float(bent.std())
        low, high = ((float(end) - mean) / deviation for end in (bent.min(), bent.max()))
        return cls(origin, knee, mean, deviation, low, high)

    @property
    def is_heavy(self) -> bool:
        return self.high < _UNBOUNDED

    def scaled(self, labels: np.ndarray) -> np.ndarray:
        bent = np.arcsinh((labels.astype(np.float64) - self.origin) / self.knee)
        return (bent - self.mean) / self.deviation

    def offsets(self, z: Any, numpy: Any = np) -> Any:
        """y − origin in units of knee × deviation, which float32 holds well at any size of y."""
        return numpy.sinh(z * self.deviation + self.mean) / self.deviation

    def unscaled(self, z: np.ndarray) -> np.ndarray:
        offsets = self.offsets(np.clip(z.astype(np.float64), self.low, self.high))
        return self.origin + self.knee * self.deviation * offsets


def _moment(values: np.ndarray, order: int) -> float:
    spread = values.std()
    return float(np.mean(((values - values.mean()) / spread) ** order)) if spread else np.inf
