"""Pairs of nodes as two classes. MRR and Hits@k rank each edge among all negatives of its part."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import Dataset
from jgcn.training.objectives import HITS, LINK_METRICS
from jgcn.training.objectives.base import Subset
from jgcn.training.objectives.classification import Classification


@dataclasses.dataclass(frozen=True)
class Link(Classification):
    """As in OGB, a tie counts half for MRR, and against the edge for Hits@k."""

    metrics = ("roc_auc", "average_precision", *LINK_METRICS)
    default_metric = "roc_auc"

    def checked(self, settings: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
        if settings.get("positive_class") is not None or settings["threshold"] == "valid":
            raise InputError("Links are scored by rank. Leave out positive_class and threshold.")
        return super().checked(settings, dataset)

    def scoring(self, positive: int) -> "Link":
        return self

    def score(
        self, metric: str, outputs: jax.Array, subset: Subset, threshold: Any = None
    ) -> jax.Array:
        if metric not in LINK_METRICS:
            return super().score(metric, outputs, subset)
        odds, is_edge = outputs[:, 1] - outputs[:, 0], subset.labels == 1
        negatives = jnp.sort(jnp.where(subset.present & ~is_edge, -odds, jnp.inf))
        above, level = (jnp.searchsorted(negatives, -odds, side) for side in ("left", "right"))
        each = level < HITS[metric] if metric in HITS else 2 / (2 + above + level)
        return jnp.mean(each.astype(outputs.dtype), where=subset.present & is_edge)

    def count_predicted(
        self, outputs: jax.Array, subset: Subset, threshold: Any = None
    ) -> jax.Array:
        """Two, if it ranks the pairs at all."""
        odds, some = outputs[:, 1] - outputs[:, 0], subset.present
        varies = odds.max(where=some, initial=-jnp.inf) > odds.min(where=some, initial=jnp.inf)
        return some.any() * (1 + varies)

    def chance(self, metric: str, labels: np.ndarray) -> float:
        """Of a random order."""
        ranks = 1 + np.arange(1 + np.sum(labels == 0))
        if metric in LINK_METRICS:
            return float(np.mean(ranks <= HITS[metric] if metric in HITS else 1 / ranks))
        return super().chance(metric, labels)

    def majority_scores(
        self, known: np.ndarray, scored: np.ndarray, num_classes: int
    ) -> dict[str, float]:
        return {metric: self.chance(metric, scored) for metric in self.metrics}


OBJECTIVE = Link()
