"""What is predicted, in the one form in which an ensemble averages and calibrates it.

*Estimates* are [nodes, classes] of probabilities, or [nodes, 1] on a regression's `TargetScale`.
"""

from __future__ import annotations

import dataclasses
import math

import numpy as np
import scipy.optimize
import scipy.special

from jgcn.data.dataset import UNLABELLED
from jgcn.data.target_scale import TargetScale
from jgcn.training.objectives.base import Objective, objective_for

_TINY = 1e-7
_LOG_TEMPERATURES = -2.5, 2.5


@dataclasses.dataclass(frozen=True)
class Target:
    """`scale` is that of a regression's known labels."""

    task: str
    num_classes: int
    scale: TargetScale | None

    @property
    def objective(self) -> Objective:
        return objective_for(self.task)

    def estimates(self, outputs: np.ndarray) -> np.ndarray:
        return outputs if self.scale else self.objective.predictions(outputs)

    def outputs(self, estimates: np.ndarray) -> np.ndarray:
        """The inverse of `estimates`."""
        if self.scale:
            return estimates
        if self.objective.one_class_per_node:
            return np.log(np.maximum(estimates, _TINY))
        return scipy.special.logit(np.clip(estimates, _TINY, 1 - _TINY))

    def of_predictions(self, predictions: np.ndarray) -> np.ndarray:
        """From a run's probabilities, or its values in the target's units."""
        return (self.scale.scaled(predictions) if self.scale else predictions).astype(np.float32)

    def truth(self, labels: np.ndarray) -> np.ndarray:
        """The estimates that would be exactly right."""
        if self.scale:
            return self.of_predictions(labels[:, None])
        return self.objective.indicators(labels, self.num_classes).astype(np.float32)

    def no_labels(self, nodes: int) -> np.ndarray:
        shape = nodes, *self.objective.target_shape(self.num_classes)
        return np.full(shape, np.int32(UNLABELLED) if self.objective.has_classes else np.nan)

    def answers(self, estimates: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Shaped as labels are. `offsets` are added to each class's log-probability."""
        return self.objective.decide(self.estimates(self.outputs(estimates) + offsets))

    def tempered(self, estimates: np.ndarray, temperature: float) -> np.ndarray:
        """Above 1 it makes probabilities less sure."""
        if temperature == 1:
            return estimates
        return self.estimates(self.outputs(estimates) / np.float32(temperature))

    def best_temperature(
        self, estimates: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        """By log loss. As in Platt's scaling, being right on every node does not make it sure."""
        if self.scale:
            return 1.0
        outputs, is_single = self.outputs(estimates), self.objective.one_class_per_node
        weights = np.ones(len(truth)) if weights is None else weights
        doubt = 2 / (weights.sum() ** 2 / np.square(weights).sum() + 2)
        soft = (1 - doubt) * truth + doubt / (self.num_classes if is_single else 2)
        agreement = weights @ np.sum(soft * outputs, axis=1)
        shifts = outputs.max(axis=1, keepdims=True)

        def loss(log_temperature: float) -> float:
            factor = np.float32(math.exp(-log_temperature))
            if is_single:
                sums = np.exp(factor * (outputs - shifts)).sum(axis=1, keepdims=True)
                totals = np.log(sums) + factor * shifts
            else:
                totals = np.logaddexp(0, factor * outputs)
            return float(weights @ totals.sum(axis=1) - factor * agreement)

        found = scipy.optimize.minimize_scalar(
            loss, bounds=_LOG_TEMPERATURES, method="bounded", options={"xatol": 0.01}
        )
        return math.exp(found.x)
