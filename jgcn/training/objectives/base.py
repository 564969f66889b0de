"""What training, diagnosis and prediction ask of a kind of task."""

import abc
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.common.errors import InputError, check_choice
from jgcn.data import Dataset
from jgcn.data.target_scale import TargetScale
from jgcn.ops.rows import Targets
from jgcn.training import objectives, readouts


class Subset(NamedTuple):
    """Labelled nodes, padded to one length over the splits.

    Attributes:
        nodes: [n] indices, or None for all nodes in their order.
        labels: [n, …], as the objective's `targets` gives them.
        present: [n]. False marks padding. [k, n] makes k subsets of the same nodes.
        scale: for regression, the `TargetScale` of the labels, as a vector.
    """

    nodes: Any
    labels: Any
    present: Any
    scale: Any = None


class Objective(abc.ABC):
    """A loss, the way from outputs to predictions, and metrics. `outputs` are [n, classes].

    Attributes:
        metrics: the keys of `METRICS` that it has.
        default_metric: for data that names none.
        mean_metrics: those that are means over nodes, and so score stacked subsets at once.
        one_class_per_node: whether the labels are class indices.
        has_classes: False for regression.
        positive: of two classes, the one that a ranking metric scores.
    """

    metrics: tuple[str, ...]
    default_metric: str
    mean_metrics: tuple[str, ...] = ()
    one_class_per_node: bool = False
    has_classes: bool = True
    positive: int = 1

    def metric_for(self, dataset: Dataset) -> str:
        """Where the user names none."""
        return dataset.metric

    def checked(self, settings: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
        """Returns the settings with the metric filled in, if they suit the data."""
        metric = settings["metric"] or self.metric_for(dataset)
        check_choice(f"metric for {dataset.task}", metric, self.metrics)
        if not all(len(split.valid) for split in dataset.splits):
            _check_unvalidated(settings, dataset.name)
        two_classes = self.one_class_per_node and dataset.num_classes == 2
        if settings["threshold"] == "valid" and not two_classes:
            found = "more" if self.has_classes else "none"
            raise InputError(
                f"A threshold needs two classes, and {dataset.name} has {found}. Leave it out."
            )
        if settings["class_weight"] != "none" and not self.has_classes:
            raise InputError(f"{dataset.name} has no classes to weigh. Leave out class_weight.")
        if metric in (*objectives.RANKING_METRICS, "r2") and not all(
            np.ptp(dataset.labels[split.valid], axis=0).any()
            for split in dataset.splits
            if len(split.valid)
        ):
            kind = "class" if self.has_classes else "value"
            raise InputError(
                f"The validation nodes of {dataset.name} all have one {kind}, so {metric} is "
                "undefined. Choose another split or metric."
            )
        if settings.get("positive_class") is not None and not two_classes:
            raise InputError(
                f"A positive class is one of two, and {dataset.name} does not have two classes. "
                "Leave out positive_class."
            )
        return readouts.checked({**settings, "metric": metric}, dataset)

    def scoring(self, positive: int) -> "Objective":
        """The same, with the class of this index as the positive one."""
        return self

    def target_scale(self, labels: np.ndarray) -> TargetScale | None:
        """Of the training nodes' labels."""
        return None

    def targets(self, labels: np.ndarray, scale: Any = None) -> np.ndarray:
        """A data set's labels as the loss takes them. Unlabelled nodes get any valid value."""
        return np.maximum(labels, 0).astype(np.int32)

    def comparable(self, outputs: np.ndarray, scale: Any = None) -> np.ndarray:
        """Outputs as `weighted_metrics` takes them."""
        return outputs

    def for_own_loss(self, outputs: Any) -> Any:
        """As a user's loss takes them, beside the `targets`."""
        return outputs

    def training_rows(self, split: Any) -> Targets:
        """The nodes whose outputs the loss needs, of a `Subsets`."""
        return Targets(split.train.nodes, split.train_hops)

    def best_threshold(self, metric: str, outputs: jax.Array, subset: Subset) -> jax.Array:
        """For `threshold="valid"`, where `checked` allows it."""
        raise NotImplementedError

    def balanced_weights(self, train: Subset, num_classes: int, dtype: Any) -> jax.Array:
        """The `weights` of `loss` that give each class the same share of it."""
        raise NotImplementedError

    def logits(self, outputs: jax.Array) -> jax.Array:
        """[…, groups, outcomes], whose softmax is a distribution. By default, of no and yes."""
        return jnp.stack([jnp.zeros_like(outputs), outputs], axis=-1)

    def outputs_of(self, weights: jax.Array) -> jax.Array:
        """The inverse of the softmax of `logits`. The weights need not add up to 1."""
        logs = safe_log(weights)
        return logs[..., 1] - logs[..., 0]

    def disagreement(self, views: jax.Array, temperature: jax.Array) -> jax.Array:
        """[n]: the mean squared distance of [views, n, …] outputs from their sharpened mean."""
        each = jax.nn.softmax(self.logits(views))
        target = jax.nn.softmax(safe_log(each.mean(axis=0)) / temperature)
        return jnp.square(each - jax.lax.stop_gradient(target)[None]).sum(-1).mean(axis=(0, 2))

    def linear_targets(self, targets: np.ndarray, num_classes: int) -> np.ndarray:
        """[n, classes], which a linear probe can be fitted to."""
        return self.indicators(targets, num_classes) - 0.5

    def indicators(self, labels: np.ndarray, num_classes: int) -> np.ndarray:
        """Labels or decisions as [n, classes] of booleans."""
        raise NotImplementedError

    @abc.abstractmethod
    def label_distributions(self, targets: jax.Array, num_classes: int) -> jax.Array:
        """Shaped as `logits` are."""

    @abc.abstractmethod
    def target_shape(self, num_classes: int) -> tuple[int, ...]:
        """Of one node's target."""

    @abc.abstractmethod
    def loss(self, outputs: jax.Array, subset: Subset, weights: Any = None) -> jax.Array:
        """The weighted mean over the subset."""

    @abc.abstractmethod
    def score(
        self, metric: str, outputs: jax.Array, subset: Subset, threshold: Any = None
    ) -> jax.Array:
        """The metric, as scikit-learn defines it."""

    @abc.abstractmethod
    def count_predicted(
        self, outputs: jax.Array, subset: Subset, threshold: Any = None
    ) -> jax.Array:
        """How many different answers it gives. One is the sign of a model that learned nothing."""

    @abc.abstractmethod
    def predictions(self, outputs: np.ndarray, scale: Any = None) -> np.ndarray:
        """What an ensemble averages: probabilities, or values in the target's units."""

    @abc.abstractmethod
    def decide(self, predictions: np.ndarray) -> np.ndarray:
        """Answers, shaped as labels are."""

    @abc.abstractmethod
    def chance(self, metric: str, labels: np.ndarray) -> float:
        """The score on these labels of the best guess that is blind to the nodes."""

    @abc.abstractmethod
    def chance_loss(self, num_classes: int) -> float:
        """The loss of outputs that are all 0."""

    @abc.abstractmethod
    def majority_scores(
        self, known: np.ndarray, scored: np.ndarray, num_classes: int
    ) -> dict[str, float]:
        """By metric, the score on `scored` of always giving the commonest answer in `known`."""


def _check_unvalidated(settings: Mapping[str, Any], name: str) -> None:
    fixes = {
        "add --select=last": settings["select"] != "last",
        "set --patience=0": settings["patience"],
        "leave out --threshold=valid": settings["threshold"] == "valid",
    }
    if needed := [fix for fix, applies in fixes.items() if applies]:
        raise InputError(
            f"The split of {name} has no validation nodes. To train without any, "
            f"{' and '.join(needed)}. Otherwise label more nodes, or choose another --split."
        )


def objective_for(task: str, settings: Mapping[str, Any] | None = None) -> Objective:
    """Takes a `Dataset.task`, and for its positive class a run's checked settings."""
    return objectives.load(task).scoring((settings or {}).get("positive_index", 1))


def safe_log(weights: jax.Array) -> jax.Array:
    return jnp.log(jnp.maximum(weights, 1e-30))


def subset_mean(values: jax.Array, subset: Subset, weights: jax.Array | None = None) -> jax.Array:
    """The mean over each row of `present`. As a product, which needs no code to be compiled."""
    weights = jnp.ones_like(values) if weights is None else weights
    columns = jnp.stack([values * weights, weights], axis=1)
    sums = jnp.matmul(subset.present.astype(values.dtype), columns, precision="highest")
    return sums[..., 0] / sums[..., 1]
