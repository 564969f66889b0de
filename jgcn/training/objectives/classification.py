"""One class per node: softmax cross-entropy."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.common.errors import check_choice
from jgcn.data import Dataset
from jgcn.data.dataset import DOMINANT_SHARE, class_names
from jgcn.ops import softmax
from jgcn.training import metrics
from jgcn.training.objectives import RANKING_METRICS
from jgcn.training.objectives.base import Objective, Subset, safe_log, subset_mean


@dataclasses.dataclass(frozen=True)
class Classification(Objective):
    """With two classes, a `threshold` is the log-odds above which the second is predicted.

    ROC-AUC and average precision are those of the `positive` class if there are two. Otherwise
    they are means over the classes that have both members and non-members in the subset.
    """

    metrics = ("accuracy", "macro_f1", "micro_f1", *RANKING_METRICS)
    default_metric = "accuracy"
    mean_metrics = ("accuracy", "micro_f1")
    one_class_per_node = True
    positive: int = 1

    def metric_for(self, dataset: Dataset, dominant: float = DOMINANT_SHARE) -> str:
        """Not accuracy, if one class has the `dominant` share of the labels."""
        if dataset.metric != "accuracy":
            return dataset.metric
        sizes = np.bincount(dataset.labels[dataset.is_labelled], minlength=dataset.num_classes)
        if sizes.max() < dominant * sizes.sum():
            return "accuracy"
        held_out = (nodes for split in dataset.splits for nodes in split[1:] if len(nodes))
        has_both = all(np.ptp(dataset.labels[nodes]) for nodes in held_out)
        return "roc_auc" if dataset.num_classes == 2 and has_both else "macro_f1"

    def checked(self, settings: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
        """Also names the positive class, if it is the first and the metric depends on that."""
        found = super().checked(settings, dataset)
        found.pop("positive_index", None)
        if dataset.num_classes == 2:
            positive = positive_index(dataset, found.get("positive_class"))
            if positive == 0 and found["metric"] == "average_precision":
                found |= {"positive_class": class_names(dataset)[0], "positive_index": 0}
        return found

    def scoring(self, positive: int) -> "Classification":
        return Classification(positive)

    def target_shape(self, num_classes: int) -> tuple[int, ...]:
        return ()

    def balanced_weights(self, train: Subset, num_classes: int, dtype: Any) -> jax.Array:
        counts = _one_hot(train.labels, train, num_classes).sum(axis=0)
        return 1 / jnp.maximum(counts, 1).astype(dtype)

    def loss(self, outputs: jax.Array, subset: Subset, weights: Any = None) -> jax.Array:
        losses, _ = softmax.scored(outputs, subset.labels)
        return subset_mean(losses, subset, None if weights is None else weights[subset.labels])

    def score(
        self, metric: str, outputs: jax.Array, subset: Subset, threshold: Any = None
    ) -> jax.Array:
        predicted, classes = _predict(outputs, subset, threshold), outputs.shape[1]
        if metric in self.mean_metrics:
            return subset_mean((predicted == subset.labels).astype(outputs.dtype), subset)
        truth = _one_hot(subset.labels, subset, classes)
        if metric == "macro_f1":
            return metrics.macro_f1(_one_hot(predicted, subset, classes), truth, outputs.dtype)
        if classes == 2:
            odds = _log_odds(outputs) if self.positive else -_log_odds(outputs)
            return metrics.area(
                metric, odds[:, None], truth[:, self.positive, None], subset.present
            )
        return metrics.area(metric, jax.nn.log_softmax(outputs), truth, subset.present)

    def best_threshold(self, metric: str, outputs: jax.Array, subset: Subset) -> jax.Array:
        metric = "accuracy" if metric in self.mean_metrics else metric
        return metrics.best_threshold(
            metric, _log_odds(outputs), subset.labels == 1, subset.present
        )

    def count_predicted(
        self, outputs: jax.Array, subset: Subset, threshold: Any = None
    ) -> jax.Array:
        predicted = _predict(outputs, subset, threshold)
        return _one_hot(predicted, subset, outputs.shape[1]).any(axis=0).sum()

    def logits(self, outputs: jax.Array) -> jax.Array:
        return outputs[..., None, :]

    def outputs_of(self, weights: jax.Array) -> jax.Array:
        return safe_log(weights[:, 0])

    def label_distributions(self, targets: jax.Array, num_classes: int) -> jax.Array:
        return targets[:, None, None] == jnp.arange(num_classes)[None, None]

    def predictions(self, outputs: np.ndarray, scale: Any = None) -> np.ndarray:
        import scipy.special

        return scipy.special.softmax(outputs, axis=-1)

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.argmax(axis=1)

    def indicators(self, labels: np.ndarray, num_classes: int) -> np.ndarray:
        return labels[:, None] == np.arange(num_classes)

    def chance(self, metric: str, labels: np.ndarray) -> float:
        shares = np.bincount(labels) / len(labels)
        if metric == "roc_auc":
            return 0.5
        if metric in self.mean_metrics:
            return float(shares.max())
        if metric == "average_precision" and len(shares) == 2:
            return float(shares[self.positive])
        return float(shares[shares > 0].mean())

    def chance_loss(self, num_classes: int) -> float:
        return math.log(max(num_classes, 2))

    def majority_scores(
        self, known: np.ndarray, scored: np.ndarray, num_classes: int
    ) -> dict[str, float]:
        commonest, truth = np.bincount(known).argmax(), self.indicators(scored, num_classes)
        shares = truth.mean(axis=0)
        return {
            **dict.fromkeys(self.mean_metrics, shares[commonest]),
            "macro_f1": metrics.constant_macro_f1(np.arange(num_classes) == commonest, truth),
            "roc_auc": 0.5,
            "average_precision": (
                shares[self.positive] if num_classes == 2 else shares[shares > 0].mean()
            ),
        }


def positive_index(dataset: Dataset, name: str | None) -> int:
    """Of two classes, the one named, or else the rarer among the labels that are not for tests."""
    if name is not None:
        check_choice("positive_class", str(name), class_names(dataset))
        return class_names(dataset).index(str(name))
    known = (
        dataset.labels[np.concatenate(dataset.splits[0][:2])] if dataset.splits else dataset.labels
    )
    return int(np.sum(known == 1) <= np.sum(known == 0))


def _predict(outputs: jax.Array, subset: Subset, threshold: Any) -> jax.Array:
    if threshold is None:
        return softmax.scored(outputs, subset.labels)[1]  # XLA shares that with the loss.
    return (_log_odds(outputs) > threshold).astype(jnp.int32)


def _one_hot(classes: jax.Array, subset: Subset, count: int) -> jax.Array:
    return (classes[:, None] == jnp.arange(count)[None]) & subset.present[:, None]


def _log_odds(outputs: jax.Array) -> jax.Array:
    return outputs[:, 1] - outputs[:, 0]


OBJECTIVE = Classification()
