"""The loss and the scores of a subset's logits, [n, classes]. Padding counts for nothing."""

import jax
import jax.numpy as jnp
import optax

from jgcn.training.task import Subset


def balanced_weights(train: Subset, num_classes: int, dtype: jnp.dtype) -> jax.Array:
    """One over each class's size among the training nodes: [classes], or [2, tasks]."""
    if train.labels.ndim == 2:
        positives = jnp.sum(train.labels * train.present[:, None], axis=0)
        counts = jnp.stack([train.present.sum() - positives, positives])
    else:
        counts = _one_hot(train.labels, train, num_classes).sum(axis=0)
    return 1 / jnp.maximum(counts, 1).astype(dtype)


def loss(logits: jax.Array, subset: Subset, class_weights: jax.Array | None = None) -> jax.Array:
    """The weighted mean cross-entropy: softmax, or a sigmoid per task if there are many."""
    if subset.labels.ndim == 2:
        losses = optax.sigmoid_binary_cross_entropy(logits, subset.labels)
        if class_weights is None:
            return _mean(losses.mean(axis=1), subset)
        weights = jnp.take_along_axis(class_weights, subset.labels, axis=0)
        return _mean(
            (losses * weights).sum(axis=1) / weights.sum(axis=1), subset, weights.sum(axis=1)
        )
    truth = subset.labels[:, None] == jnp.arange(logits.shape[1])[None]
    losses = -jnp.where(truth, jax.nn.log_softmax(logits), 0).sum(axis=1)
    return _mean(losses, subset, None if class_weights is None else class_weights[subset.labels])


def accuracy(logits: jax.Array, subset: Subset, cut: jax.Array | None = None) -> jax.Array:
    right = predictions(logits, subset.labels.ndim == 2, cut) == subset.labels
    return _mean(right.reshape(len(right), -1).mean(axis=1, dtype=logits.dtype), subset)


def predictions(logits: jax.Array, multi_label: bool, cut: jax.Array | None = None) -> jax.Array:
    """The likeliest class; or with two classes and a `cut`, whether the log-odds exceed it."""
    if multi_label:
        return (logits > 0).astype(jnp.int32)
    if cut is None:
        return jnp.argmax(logits, axis=1).astype(jnp.int32)
    return (_log_odds(logits) > cut).astype(jnp.int32)


def score(
    metric: str, logits: jax.Array, subset: Subset, cut: jax.Array | None = None
) -> jax.Array:
    """Returns a score from 0 to 1, as scikit-learn defines it.

    ROC-AUC and average precision are those of the second class if there are two. Otherwise they
    are means over the classes, or tasks, that have both members and non-members in the subset.
    """
    if metric == "accuracy":
        return accuracy(logits, subset, cut)
    multi_label, classes = subset.labels.ndim == 2, logits.shape[1]
    present = subset.present[:, None]
    truth = (
        (subset.labels > 0) & present if multi_label else _one_hot(subset.labels, subset, classes)
    )
    if metric in ("roc_auc", "average_precision"):
        ranked = logits if multi_label else jax.nn.log_softmax(logits)
        if classes == 2 and not multi_label:
            ranked, truth = _log_odds(logits)[:, None], truth[:, 1:]
        area = _roc_auc if metric == "roc_auc" else _average_precision
        return jnp.nanmean(jax.vmap(area, in_axes=1)(ranked, truth, present & ~truth))
    predicted = predictions(logits, multi_label, cut)
    chosen = (predicted > 0) & present if multi_label else _one_hot(predicted, subset, classes)
    hits, chosen, truth = (a.sum(0, dtype=logits.dtype) for a in (chosen & truth, chosen, truth))
    return jnp.nanmean(2 * hits / (chosen + truth))


def best_cut(metric: str, logits: jax.Array, subset: Subset) -> jax.Array:
    """The log-odds above which predicting the second of two classes scores best.

    That is by accuracy if it is the metric, and otherwise by macro-F1.
    """
    odds, positive = _log_odds(logits), (subset.labels == 1) & subset.present
    odds = jnp.where(subset.present, odds, -jnp.inf)
    ranked, hits, alarms, last = _sweep(odds, positive, subset.present & ~positive)
    misses, rejections = hits[-1] - hits, alarms[-1] - alarms
    if metric == "accuracy":
        quality, none_chosen = hits + rejections, alarms[-1]
    else:
        errors = misses + alarms
        f1 = [2 * right / jnp.maximum(2 * right + errors, 1) for right in (hits, rejections)]
        quality = f1[0] + f1[1]
        none_chosen = 2 * alarms[-1] / jnp.maximum(2 * alarms[-1] + hits[-1], 1)
    quality = jnp.where(last & (ranked > -jnp.inf), quality, -1)
    best = jnp.argmax(quality)
    below = jnp.append(ranked, -jnp.inf)[best + 1]
    cut = jnp.where(below > -jnp.inf, (ranked[best] + below) / 2, ranked[best] - 1)
    return jnp.where(quality[best] > none_chosen, cut, ranked[0] + 1)


def count_predicted(logits: jax.Array, subset: Subset, cut: jax.Array | None = None) -> jax.Array:
    """How many different classes are predicted; for many tasks, how many of "no" and "yes"."""
    multi_label = subset.labels.ndim == 2
    predicted = predictions(logits, multi_label, cut).reshape(len(logits), -1, 1)
    classes = jnp.arange(2 if multi_label else logits.shape[1])[None, None]
    return jnp.any((predicted == classes) & subset.present[:, None, None], axis=(0, 1)).sum()


def _mean(values: jax.Array, subset: Subset, weights: jax.Array | None = None) -> jax.Array:
    """The mean over each row of `present`. As a product, which needs no code to be compiled."""
    weights = jnp.ones_like(values) if weights is None else weights
    columns = jnp.stack([values * weights, weights], axis=1)
    sums = jnp.matmul(subset.present.astype(values.dtype), columns, precision="highest")
    return sums[..., 0] / sums[..., 1]


def _one_hot(classes: jax.Array, subset: Subset, count: int) -> jax.Array:
    return (classes[:, None] == jnp.arange(count)[None]) & subset.present[:, None]


def _log_odds(logits: jax.Array) -> jax.Array:
    return logits[:, 1] - logits[:, 0]


def _sweep(scores: jax.Array, positive: jax.Array, negative: jax.Array) -> tuple[jax.Array, ...]:
    """Lowers a threshold through the scores.

    Returns the scores in descending order, the positives and the negatives at or above each, and
    whether each is the last of its ties.
    """
    keys, positive, negative = jax.lax.sort((-scores, positive, negative))
    last = jnp.append(keys[1:] != keys[:-1], True)
    return -keys, *(jnp.cumsum(a, dtype=scores.dtype) for a in (positive, negative)), last


def _before_ties(counts: jax.Array, last: jax.Array) -> jax.Array:
    """The running count where the previous group of tied scores ended."""
    return jax.lax.cummax(jnp.pad(jnp.where(last, counts, 0)[:-1], (1, 0)))


def _roc_auc(scores: jax.Array, positive: jax.Array, negative: jax.Array) -> jax.Array:
    _, hits, alarms, last = _sweep(scores, positive, negative)
    strips = (alarms - _before_ties(alarms, last)) * (hits + _before_ties(hits, last)) / 2
    return jnp.sum(strips, where=last) / (hits[-1] * alarms[-1])


def _average_precision(scores: jax.Array, positive: jax.Array, negative: jax.Array) -> jax.Array:
    _, hits, alarms, last = _sweep(scores, positive, negative)
    strips = (hits - _before_ties(hits, last)) * hits / jnp.maximum(hits + alarms, 1)
    return jnp.where(alarms[-1] > 0, jnp.sum(strips, where=last) / hits[-1], jnp.nan)
