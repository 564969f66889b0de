"""The metrics that objectives share, from a column of truth for each class or task."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def macro_f1(chosen: jax.Array, truth: jax.Array, dtype: Any) -> jax.Array:
    """Both are [n, columns] booleans, and False in the rows of padding."""
    both, chosen, truth = (a.sum(0, dtype=dtype) for a in (chosen & truth, chosen, truth))
    return jnp.nanmean(2 * both / (chosen + truth))


def constant_macro_f1(chosen: np.ndarray, truth: np.ndarray) -> float:
    """Of giving every row the answer `chosen`, [columns]."""
    sizes = truth.sum(axis=0) + len(truth) * chosen
    return float(np.mean(2 * (truth & chosen).sum(axis=0)[sizes > 0] / sizes[sizes > 0]))


def area(metric: str, scores: jax.Array, truth: jax.Array, present: jax.Array) -> jax.Array:
    """ROC-AUC or average precision: the mean over the columns that have both kinds of row."""
    of_column = _roc_auc if metric == "roc_auc" else _average_precision
    return jnp.nanmean(jax.vmap(of_column, in_axes=1)(scores, truth, present[:, None] & ~truth))


def best_threshold(metric: str, odds: jax.Array, truth: jax.Array, present: jax.Array) -> jax.Array:
    """The log-odds above which predicting the second of two classes scores best.

    That is by accuracy if it is the metric, and otherwise by macro-F1.
    """
    odds, positive = jnp.where(present, odds, -jnp.inf), truth & present
    ranked, tp, fp, last = _curve(odds, positive, present & ~positive)
    fn, tn = tp[-1] - tp, fp[-1] - fp
    if metric == "accuracy":
        quality, none_chosen = tp + tn, fp[-1]
    else:
        errors = fn + fp
        f1 = [2 * right / jnp.maximum(2 * right + errors, 1) for right in (tp, tn)]
        quality = f1[0] + f1[1]
        none_chosen = 2 * fp[-1] / jnp.maximum(2 * fp[-1] + tp[-1], 1)
    quality = jnp.where(last & (ranked > -jnp.inf), quality, -1)
    best = jnp.argmax(quality)
    below = jnp.append(ranked, -jnp.inf)[best + 1]
    threshold = jnp.where(below > -jnp.inf, (ranked[best] + below) / 2, ranked[best] - 1)
    return jnp.where(quality[best] > none_chosen, threshold, ranked[0] + 1)


def _curve(scores: jax.Array, positive: jax.Array, negative: jax.Array) -> tuple[jax.Array, ...]:
    """Lowers a threshold through the scores.

    Returns the scores in descending order, the positives and the negatives at or above each, and
    whether each is the last of its ties.
    """
    # The masks stay out of the sort, so that a `vmap` over subsets sorts once.
    keys, order = jax.lax.sort((-scores, jnp.arange(len(scores), dtype=jnp.int32)))
    last = jnp.append(keys[1:] != keys[:-1], True)
    return -keys, *(jnp.cumsum(a[order], dtype=scores.dtype) for a in (positive, negative)), last


def _before_ties(counts: jax.Array, last: jax.Array) -> jax.Array:
    """The running count where the previous group of tied scores ended."""
    return jax.lax.cummax(jnp.pad(jnp.where(last, counts, 0)[:-1], (1, 0)))


def _roc_auc(scores: jax.Array, positive: jax.Array, negative: jax.Array) -> jax.Array:
    _, tp, fp, last = _curve(scores, positive, negative)
    strips = (fp - _before_ties(fp, last)) * (tp + _before_ties(tp, last)) / 2
    return jnp.sum(strips, where=last) / (tp[-1] * fp[-1])


def _average_precision(scores: jax.Array, positive: jax.Array, negative: jax.Array) -> jax.Array:
    _, tp, fp, last = _curve(scores, positive, negative)
    strips = (tp - _before_ties(tp, last)) * tp / jnp.maximum(tp + fp, 1)
    return jnp.where(fp[-1] > 0, jnp.sum(strips, where=last) / tp[-1], jnp.nan)
