"""A number per node: squared error, on the scale that `TargetScale` gives the training labels."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.data.target_scale import TargetScale
from jgcn.training.objectives.base import Objective, Subset, subset_mean

_SQUASH = 2.0  # Labels spread as sigmoid(z / this), which is near linear for most of them.


class Regression(Objective):
    """Outputs are [n, 1]. The loss is in scaled units, and the metrics in the target's own."""

    metrics = ("r2", "rmse", "mae")
    default_metric = "r2"
    mean_metrics = metrics
    has_classes = False

    def target_scale(self, labels: np.ndarray) -> TargetScale:
        return TargetScale.fit(labels)

    def targets(self, labels: np.ndarray, scale: Any = None) -> np.ndarray:
        return np.nan_to_num(scale.scaled(labels)).astype(jax.dtypes.canonicalize_dtype(float))

    def comparable(self, outputs: np.ndarray, scale: Any = None) -> np.ndarray:
        return scale.unscaled(outputs[:, 0])

    def for_own_loss(self, outputs: Any) -> Any:
        return outputs[:, 0]

    def target_shape(self, num_classes: int) -> tuple[int, ...]:
        return ()

    def loss(self, outputs: jax.Array, subset: Subset, weights: Any = None) -> jax.Array:
        errors = outputs[:, 0] - subset.labels.astype(outputs.dtype)
        return subset_mean(jnp.square(errors), subset)

    def score(
        self, metric: str, outputs: jax.Array, subset: Subset, threshold: Any = None
    ) -> jax.Array:
        scale = TargetScale(*subset.scale.astype(outputs.dtype))
        guess = scale.offsets(jnp.clip(outputs[:, 0], scale.low, scale.high), jnp)
        truth = scale.offsets(subset.labels.astype(outputs.dtype), jnp)
        unit = scale.knee * scale.deviation
        if metric == "mae":
            return unit * subset_mean(abs(guess - truth), subset)
        squared = subset_mean(jnp.square(guess - truth), subset)
        if metric == "rmse":
            return unit * jnp.sqrt(squared)
        centred = truth - subset_mean(truth, subset)[..., None]
        variance = jnp.mean(jnp.square(centred), axis=-1, where=subset.present)
        return 1 - squared / jnp.where(variance > 0, variance, jnp.nan)

    def count_predicted(
        self, outputs: jax.Array, subset: Subset, threshold: Any = None
    ) -> jax.Array:
        """At most 2."""
        first = outputs[jnp.argmax(subset.present), 0]
        differs = (subset.present & (outputs[:, 0] != first)).any()
        return subset.present.any().astype(jnp.int32) + differs

    def logits(self, outputs: jax.Array) -> jax.Array:
        return super().logits(outputs / _SQUASH)

    def outputs_of(self, weights: jax.Array) -> jax.Array:
        return _SQUASH * super().outputs_of(weights)

    def label_distributions(self, targets: jax.Array, num_classes: int) -> jax.Array:
        return jax.nn.softmax(self.logits(targets[:, None]))

    def disagreement(self, views: jax.Array, temperature: jax.Array) -> jax.Array:
        """The views' variance. A number cannot be sharpened."""
        return views[..., 0].var(axis=0)

    def predictions(self, outputs: np.ndarray, scale: Any = None) -> np.ndarray:
        return scale.unscaled(outputs)

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0]

    def linear_targets(self, targets: np.ndarray, num_classes: int) -> np.ndarray:
        return targets[:, None]

    def chance(self, metric: str, labels: np.ndarray) -> float:
        return self.majority_scores(labels, labels, 1)[metric]

    def chance_loss(self, num_classes: int) -> float:
        return 1.0

    def majority_scores(
        self, known: np.ndarray, scored: np.ndarray, num_classes: int
    ) -> dict[str, float]:
        """Of always giving the mean, or for MAE the median."""
        squared, variance = np.mean(np.square(scored - known.mean())), scored.var()
        return {
            "r2": float(1 - squared / variance) if variance else 0.0,
            "rmse": float(np.sqrt(squared)),
            "mae": float(np.mean(abs(scored - np.median(known)))),
        }


OBJECTIVE = Regression()
