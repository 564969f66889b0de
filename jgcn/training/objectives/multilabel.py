"""Any number of labels per node: a sigmoid and its cross-entropy for each."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jgcn.training import metrics
from jgcn.training.objectives.base import Objective, Subset, subset_mean


class MultiLabel(Objective):
    """Labels are [n, tasks] of 0 and 1. Metrics are means over the tasks that define them."""

    metrics = ("accuracy", "macro_f1", "micro_f1", "roc_auc", "average_precision")
    default_metric = "roc_auc"
    mean_metrics = ("accuracy",)

    def target_shape(self, num_classes: int) -> tuple[int, ...]:
        return (num_classes,)

    def balanced_weights(self, train: Subset, num_classes: int, dtype: Any) -> jax.Array:
        positives = jnp.sum(train.labels * train.present[:, None], axis=0)
        counts = jnp.stack([train.present.sum() - positives, positives])
        return 1 / jnp.maximum(counts, 1).astype(dtype)

    def loss(self, outputs: jax.Array, subset: Subset, weights: Any = None) -> jax.Array:
        losses = optax.sigmoid_binary_cross_entropy(outputs, subset.labels)
        if weights is None:
            return subset_mean(losses.mean(axis=1), subset)
        each = jnp.take_along_axis(weights, subset.labels, axis=0)
        return subset_mean((losses * each).sum(axis=1) / each.sum(axis=1), subset, each.sum(axis=1))

    def score(
        self, metric: str, outputs: jax.Array, subset: Subset, threshold: Any = None
    ) -> jax.Array:
        if metric == "accuracy":
            right = (outputs > 0) == (subset.labels > 0)
            return subset_mean(right.mean(axis=1, dtype=outputs.dtype), subset)
        present = subset.present[:, None]
        truth = (subset.labels > 0) & present
        if metric in ("macro_f1", "micro_f1"):
            shape = (-1, 1) if metric == "micro_f1" else truth.shape
            chosen = ((outputs > 0) & present).reshape(shape)
            return metrics.macro_f1(chosen, truth.reshape(shape), outputs.dtype)
        return metrics.area(metric, outputs, truth, subset.present)

    def count_predicted(
        self, outputs: jax.Array, subset: Subset, threshold: Any = None
    ) -> jax.Array:
        """Of "no" and "yes"."""
        answers = jnp.stack([outputs > 0, ~(outputs > 0)]) & subset.present[None, :, None]
        return answers.any(axis=(1, 2)).sum()

    def label_distributions(self, targets: jax.Array, num_classes: int) -> jax.Array:
        return jnp.stack([targets == 0, targets > 0], axis=-1)

    def predictions(self, outputs: np.ndarray, scale: Any = None) -> np.ndarray:
        from scipy.special import expit

        return expit(outputs)

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        return predictions > 0.5

    def indicators(self, labels: np.ndarray, num_classes: int) -> np.ndarray:
        return labels > 0

    def chance(self, metric: str, labels: np.ndarray) -> float:
        shares = labels.mean(axis=0)
        if metric == "roc_auc":
            return 0.5
        if metric == "accuracy":
            return float(np.maximum(shares, 1 - shares).mean())
        shares = shares.mean(keepdims=True) if metric == "micro_f1" else shares
        shares = shares[shares > 0]
        if metric in ("macro_f1", "micro_f1"):
            shares = 2 * shares / (1 + shares)  # By saying yes to all.
        return float(shares.mean()) if shares.size else 1.0

    def chance_loss(self, num_classes: int) -> float:
        return math.log(2)

    def majority_scores(
        self, known: np.ndarray, scored: np.ndarray, num_classes: int
    ) -> dict[str, float]:
        chosen, truth = known.mean(axis=0) > 0.5, scored > 0
        shares = truth.mean(axis=0)
        return {
            "accuracy": np.mean(truth == chosen),
            "macro_f1": metrics.constant_macro_f1(chosen, truth),
            "micro_f1": 2
            * np.sum(truth & chosen)
            / max(truth.sum() + len(truth) * chosen.sum(), 1),
            "roc_auc": 0.5,
            "average_precision": shares[shares > 0].mean(),
        }


OBJECTIVE = MultiLabel()
