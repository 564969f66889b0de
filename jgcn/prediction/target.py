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
from jgcn.data.matrices import by_rows
from jgcn.data.target_scale import TargetScale
from jgcn.training.objectives.base import Objective, objective_for

_TINY = 1e-7
_MOST_CELLS = 2**21  # That a temperature is fitted on.
_LOG_TEMPERATURES = -2.5, 2.5


@dataclasses.dataclass(frozen=True)
class Target:
    """Either `Classes` or `Values`. `scale` is that of a regression's known labels."""

    task: str
    num_classes: int
    scale: TargetScale | None

    @staticmethod
    def of(task: str, num_classes: int, scale: TargetScale | None = None) -> Target:
        if objective_for(task).has_classes:
            return Classes(task, num_classes, None)
        assert scale is not None
        return Values(task, num_classes, scale)

    @property
    def objective(self) -> Objective:
        return objective_for(self.task)

    def estimates(self, outputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def outputs(self, estimates: np.ndarray) -> np.ndarray:
        """The inverse of `estimates`."""
        raise NotImplementedError

    def of_predictions(self, predictions: np.ndarray) -> np.ndarray:
        """From a run's probabilities, or its values in the target's units."""
        raise NotImplementedError

    def truth(self, labels: np.ndarray) -> np.ndarray:
        """The estimates that would be exactly right."""
        raise NotImplementedError

    def no_labels(self, nodes: int) -> np.ndarray:
        raise NotImplementedError

    def prior(self, labels: np.ndarray) -> np.ndarray:
        """The estimate that is the same for every node."""
        raise NotImplementedError

    def errors(self, estimates: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """[nodes]"""
        raise NotImplementedError

    def doubts(self, estimates: np.ndarray) -> np.ndarray:
        """[nodes]: what the estimates alone say of their errors, up to a linear map."""
        raise NotImplementedError

    def loss(self, outputs: np.ndarray, truth: np.ndarray) -> float:
        """Summed over the nodes. Its gradient is their `estimates` less the `truth`."""
        raise NotImplementedError

    def best_temperature(
        self, estimates: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        return 1.0

    def answers(self, estimates: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Shaped as labels are. `offsets` are added to each class's log-probability."""
        decide = self.objective.decide
        return by_rows(lambda own: decide(self.estimates(self.outputs(own) + offsets)), estimates)

    def tempered(self, estimates: np.ndarray, temperature: float) -> np.ndarray:
        """Above 1 it makes probabilities less sure."""
        if temperature == 1:
            return estimates
        divisor = np.float32(temperature)
        return by_rows(lambda own: self.estimates(self.outputs(own) / divisor), estimates)


@dataclasses.dataclass(frozen=True)
class Values(Target):
    scale: TargetScale

    def estimates(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def outputs(self, estimates: np.ndarray) -> np.ndarray:
        return estimates

    def of_predictions(self, predictions: np.ndarray) -> np.ndarray:
        return self.scale.scaled(predictions).astype(np.float32)

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return self.of_predictions(labels[:, None])

    def no_labels(self, nodes: int) -> np.ndarray:
        return np.full(nodes, np.nan)

    def prior(self, labels: np.ndarray) -> np.ndarray:
        return self.truth(labels).mean(axis=0)

    def errors(self, estimates: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return abs(estimates - self.truth(labels))[:, 0]

    def doubts(self, estimates: np.ndarray) -> np.ndarray:
        return estimates[:, 0]  # Errors mostly grow or shrink with the value.

    def loss(self, outputs: np.ndarray, truth: np.ndarray) -> float:
        return float(np.square(outputs - truth).sum() / 2)


class Classes(Target):
    """One class per node, or several."""

    def estimates(self, outputs: np.ndarray) -> np.ndarray:
        return self.objective.predictions(outputs)

    def outputs(self, estimates: np.ndarray) -> np.ndarray:
        if self.objective.one_class_per_node:
            return np.log(np.maximum(estimates, _TINY))
        return scipy.special.logit(np.clip(estimates, _TINY, 1 - _TINY))

    def of_predictions(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.astype(np.float32)

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return self.objective.indicators(labels, self.num_classes).astype(np.float32)

    def no_labels(self, nodes: int) -> np.ndarray:
        return np.full(
            (nodes, *self.objective.target_shape(self.num_classes)), np.int32(UNLABELLED)
        )

    def prior(self, labels: np.ndarray) -> np.ndarray:
        """No class gets a probability of 0."""
        outcomes = self.num_classes if self.objective.one_class_per_node else 2
        return (self.truth(labels).sum(axis=0) + np.float32(1 / outcomes)) / (len(labels) + 1)

    def errors(self, estimates: np.ndarray, labels: np.ndarray) -> np.ndarray:
        answers = self.objective.indicators(self.objective.decide(estimates), self.num_classes)
        return (answers != self.truth(labels)).mean(axis=1)

    def doubts(self, estimates: np.ndarray) -> np.ndarray:
        if self.objective.one_class_per_node:
            return 1 - estimates.max(axis=1)
        return np.minimum(estimates, 1 - estimates).mean(axis=1)

    def loss(self, outputs: np.ndarray, truth: np.ndarray) -> float:
        is_single = self.objective.one_class_per_node
        totals = scipy.special.logsumexp(outputs, axis=1) if is_single else np.logaddexp(0, outputs)
        return float(totals.sum() - np.sum(truth * outputs))

    def best_temperature(
        self, estimates: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        """By log loss. As in Platt's scaling, being right on every node does not make it sure."""
        some = slice(None, None, truth.size // _MOST_CELLS + 1)
        outputs, is_single = self.outputs(estimates[some]), self.objective.one_class_per_node
        truth, weights = truth[some], np.ones(len(outputs)) if weights is None else weights[some]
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
