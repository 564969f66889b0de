"""Weights, calibration and conformal sets, on made-up estimates whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import f1_score, roc_auc_score

from jgcn.prediction import tables
from jgcn.prediction.target import Target, conformal_bound
from jgcn.search import ensemble
from jgcn.search.summary import calibration

THREE = Target("classification", 3, None)


def drawn(count, seed=0):
    """True log-probabilities, and labels that follow them."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.standard_normal((count, 3))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), rng


def test_the_temperature_undoes_overconfidence():
    logits, labels, rng = drawn(20_000)
    sure = softmax(2.5 * logits, 1).astype("f")
    assert THREE.best_temperature(sure, THREE.truth(labels)) == pytest.approx(2.5, rel=0.05)
    many, truth = Target("multilabel", 3, None), rng.random(logits.shape) < expit(logits)
    assert many.best_temperature(expit(logits / 2), truth) == pytest.approx(0.5, rel=0.05)


def test_a_few_right_answers_do_not_make_it_sure():
    labels = np.arange(8) % 3
    estimates = softmax(np.eye(3)[labels], 1)
    found = THREE.tempered(estimates, THREE.best_temperature(estimates, THREE.truth(labels)))
    assert 0.8 < found.max() < 0.9


def test_the_weights_find_the_members_that_complement_each_other():
    logits, labels, rng = drawn(4000)
    noise = rng.standard_normal(logits.shape)
    members = {"up": logits + noise, "down": logits - noise, "junk": noise[::-1]}
    estimates = {name: softmax(own, 1).astype("f") for name, own in members.items()}
    parts, crossed = ensemble.select(THREE, estimates, THREE.truth(labels))
    assert {p.source: p.weight for p in parts} == pytest.approx({"up": 0.5, "down": 0.5}, abs=0.1)
    right = [np.mean(own.argmax(1) == labels) for own in (crossed, logits + noise, logits)]
    assert right[1] + 0.02 < right[0] < right[2] + 0.01


def test_cross_fitting_is_not_fooled_by_the_luckiest_of_many_guessers():
    crossed_scores, chosen_scores = [], []
    for seed in range(6):
        _, labels, rng = drawn(60, seed)
        guesses = {k: softmax(rng.standard_normal((60, 3)), 1).astype("f") for k in range(20)}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Target, "best_temperature", lambda *_: 1.0)
            parts, crossed = ensemble.select(THREE, guesses, THREE.truth(labels))
        mean = sum(part.weight * guesses[part.source] for part in parts)
        crossed_scores.append(np.mean(crossed.argmax(1) == labels))
        chosen_scores.append(np.mean(mean.argmax(1) == labels))
    assert np.mean(crossed_scores) == pytest.approx(1 / 3, abs=0.05)
    assert np.mean(chosen_scores) > 0.42


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.97])
def test_sets_cover_new_nodes_even_if_the_probabilities_are_wrong(coverage):
    logits, labels, _ = drawn(20_000)
    estimates, ids = softmax(3 * logits, 1).astype("f"), np.arange(10_000)
    residuals = THREE.residuals(estimates[:10_000], THREE.truth(labels[:10_000]))
    bound, new = conformal_bound(residuals, coverage), (labels[10_000:], estimates[10_000:])
    table = tables.fitted_table(THREE, "abc", ids, *new, np.zeros(3), bound)
    pairs = zip(table["known_label"], table["prediction_set"], strict=True)
    assert np.mean([a in b.split(";") for a, b in pairs]) == pytest.approx(coverage, abs=0.015)


def test_the_bound_has_the_finite_sample_correction():
    assert conformal_bound(np.arange(1.0, 20), 0.9) == 18
    assert conformal_bound(np.arange(1.0, 10), 0.9) == 9
    assert conformal_bound(np.arange(1.0, 9), 0.9) == np.inf


def test_the_calibration_error_by_hand():
    error, bins = calibration(
        np.array([0.9, 0.9, 0.9, 0.9, 0.5, 1.0]), np.array([1, 1, 0, 0, 1, 1])
    )
    assert error == pytest.approx((4 * 0.4 + 0.5) / 6)
    np.testing.assert_allclose(bins, [[0.5, 1, 1], [0.9, 0.5, 4], [1, 1, 1]])


def test_scores_are_scikit_learns():
    logits, labels, _ = drawn(300)
    expected = f1_score(labels, logits.argmax(1), average="macro")
    assert THREE.score("macro_f1", logits, labels) == pytest.approx(expected)
    two, half = Target("classification", 2, None), np.arange(300) % 2 == 0
    expected = roc_auc_score(labels[half] == 1, (logits[:, 1] - logits[:, 0])[half])
    assert two.score("roc_auc", logits[:, :2], 1 * (labels == 1), half) == pytest.approx(expected)
