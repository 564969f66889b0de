import functools

import jax
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as oracle
from sklearn.utils.class_weight import compute_sample_weight

from jgcn.training.objectives.base import Subset, objective_for

SIZE, REAL = 50, 41
ONE_CLASS, MANY = objective_for("classification"), objective_for("multilabel")
score, many_score = (jax.jit(one.score, static_argnums=0) for one in (ONE_CLASS, MANY))
best_cut = jax.jit(ONE_CLASS.best_threshold, static_argnums=0)
near = functools.partial(pytest.approx, abs=1e-6)


def example(seed, classes, multi_label=False):
    """Logits with many ties where there are two classes, and a subset that ends in padding."""
    rng = np.random.default_rng(seed)
    labels = (
        rng.integers(2, size=(SIZE, classes)) if multi_label else rng.integers(classes, size=SIZE)
    )
    labels[:classes] = np.eye(classes) if multi_label else np.arange(classes)
    logits = rng.normal(size=(SIZE, classes)).astype("f")
    logits = logits.round() if classes == 2 or multi_label else logits
    return logits, Subset(np.arange(SIZE), labels, np.arange(SIZE) < REAL)


@given(seed=st.integers(0, 10**6), classes=st.sampled_from([2, 4]))
def test_scores_match_scikit_learn(seed, classes):
    logits, subset = example(seed, classes)
    y, z = subset.labels[:REAL], logits[:REAL]
    ranked = z[:, 1] - z[:, 0] if classes == 2 else scipy.special.softmax(z, axis=1)
    assert score("accuracy", logits, subset) == near(oracle.accuracy_score(y, z.argmax(1)))
    assert score("macro_f1", logits, subset) == near(
        oracle.f1_score(y, z.argmax(1), average="macro")
    )
    assert score("roc_auc", logits, subset) == near(
        oracle.roc_auc_score(y, ranked, multi_class="ovr")
    )
    assert score("average_precision", logits, subset) == near(
        oracle.average_precision_score(y, ranked)
    )


@given(seed=st.integers(0, 10**6))
def test_many_tasks_skip_one_with_a_single_value(seed):
    logits, subset = example(seed, 4, multi_label=True)
    subset.labels[:, 3] = 0
    y, z = subset.labels[:REAL], logits[:REAL]
    assert many_score("roc_auc", logits, subset) == near(oracle.roc_auc_score(y[:, :3], z[:, :3]))
    assert many_score("micro_f1", logits, subset) == near(
        oracle.f1_score(y, z > 0, average="micro")
    )
    assert many_score("accuracy", logits, subset) == near(np.mean((z > 0) == y))
    expected = oracle.log_loss(y.ravel(), scipy.special.expit(z.ravel()))
    assert jax.jit(MANY.loss)(logits, subset) == near(expected)


def test_scores_match_ogbs_evaluator():
    evaluator = pytest.importorskip("ogb.nodeproppred").Evaluator
    logits, subset = example(0, 40)
    pair = {"y_true": subset.labels[:REAL, None], "y_pred": logits[:REAL].argmax(1)[:, None]}
    assert score("accuracy", logits, subset) == near(evaluator("ogbn-arxiv").eval(pair)["acc"])
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(SIZE, 112)), rng.random((SIZE, 112)) < 0.05
    expected = evaluator("ogbn-proteins").eval({"y_true": labels * 1, "y_pred": logits})["rocauc"]
    assert many_score("roc_auc", logits, Subset(None, labels * 1, np.ones(SIZE, bool))) == near(
        expected
    )


def test_balanced_loss_matches_scikit_learn():
    logits, subset = example(0, 4)
    y, probabilities = (
        subset.labels[:REAL],
        scipy.special.softmax(logits[:REAL].astype(float), axis=1),
    )
    weights = ONE_CLASS.balanced_weights(subset, 4, np.float32)
    expected = oracle.log_loss(y, probabilities, sample_weight=compute_sample_weight("balanced", y))
    assert ONE_CLASS.loss(logits, subset, weights) == near(expected)
    assert ONE_CLASS.loss(logits, subset) == near(oracle.log_loss(y, probabilities))


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
@given(seed=st.integers(0, 10**6))
def test_the_chosen_threshold_is_the_best_of_all(metric, seed):
    logits, subset = example(seed, 2)
    y, odds = subset.labels[:REAL], (logits[:, 1] - logits[:, 0])[:REAL]
    quality = (
        oracle.accuracy_score
        if metric == "accuracy"
        else functools.partial(oracle.f1_score, average="macro")
    )
    best = max(quality(y, odds > cut) for cut in [-np.inf, *np.unique(odds)])
    cut = best_cut(metric, logits, subset)
    assert quality(y, odds > float(cut)) == near(best)
    assert score(metric, logits, subset, cut) == near(best)
