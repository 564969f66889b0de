"""Weights, calibration and conformal sets, on made-up estimates whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from jgcn.prediction import tables
from jgcn.prediction.blend import Blend
from jgcn.prediction.conformal import Residuals
from jgcn.prediction.intervals import Intervals
from jgcn.prediction.target import Target
from jgcn.search import ensemble
from jgcn.search.summary import calibration

THREE = Target.of("classification", 3, None)


def drawn(count, seed=0):
    """True log-probabilities, and labels that follow them."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.standard_normal((count, 3))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), rng


def test_the_temperature_undoes_overconfidence():
    logits, labels, rng = drawn(20_000)
    sure = softmax(2.5 * logits, 1).astype("f")
    assert THREE.best_temperature(sure, THREE.truth(labels)) == pytest.approx(2.5, rel=0.05)
    many, truth = Target.of("multilabel", 3, None), rng.random(logits.shape) < expit(logits)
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
    parts, crossed = ensemble.select(THREE, estimates, THREE.truth(labels), np.arange(4000) % 10)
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
            parts, crossed = ensemble.select(
                THREE, guesses, THREE.truth(labels), np.arange(60) % 10
            )
        mean = sum(part.weight * guesses[part.source] for part in parts)
        crossed_scores.append(np.mean(crossed.argmax(1) == labels))
        chosen_scores.append(np.mean(mean.argmax(1) == labels))
    assert np.mean(crossed_scores) == pytest.approx(1 / 3, abs=0.05)
    assert np.mean(chosen_scores) > 0.42


def covered(calibration_nodes, new_nodes, coverage, weights=None):
    """Whether each new node's class is in its set. Both are pairs of estimates and labels."""
    (estimates, labels), (new, truth) = calibration_nodes, new_nodes
    weights = np.ones(len(labels)) if weights is None else weights
    residuals = Residuals.of(1 - estimates, weights, THREE.truth(labels))
    blend = Blend((), (), 1, np.zeros(3), residuals, Intervals())
    rows = tables.Rows(np.arange(len(new)), truth, new, None)
    table = tables.fitted_table(THREE, "abc", rows, blend, coverage)
    sets = [text.split(";") for text in table["prediction_set"]]
    assert all(answer in own for answer, own in zip(table["class"], sets, strict=True))
    return np.array([label in own for label, own in zip(table["known_label"], sets, strict=True)])


@pytest.mark.parametrize("coverage", [0.9, 0.97])
def test_sets_cover_each_class_even_if_the_probabilities_are_wrong(coverage):
    logits, labels, _ = drawn(40_000)
    estimates = softmax(3 * logits - [0, 2, 9], 1).astype("f")
    old, new = ((estimates[k::2], labels[k::2]) for k in (0, 1))
    found = covered(old, new, coverage)
    assert [found[new[1] == k].mean() for k in (1, 2)] == pytest.approx([coverage] * 2, abs=0.015)
    assert found[new[1] == 0].mean() > coverage - 0.015  # The favoured class is often the answer.


def test_weights_make_sets_cover_harder_nodes():
    logits, labels, _ = drawn(40_000)
    estimates, is_hard = softmax(logits, 1).astype("f"), np.ptp(logits, axis=1) < 2
    old, new = (
        (estimates[::2], labels[::2]),
        (estimates[1::2][is_hard[1::2]], labels[1::2][is_hard[1::2]]),
    )
    assert covered(old, new, 0.9).mean() < 0.88
    assert covered(old, new, 0.9, 1.0 * is_hard[::2]).mean() == pytest.approx(0.9, abs=0.02)


def test_a_class_with_three_labels_is_never_ruled_out():
    logits, labels, _ = drawn(2000)
    estimates = softmax(logits, 1).astype("f")
    rows = np.append(np.flatnonzero(labels < 2), np.flatnonzero(labels == 2)[:3])
    assert covered((estimates[rows], labels[rows]), (estimates, labels), 0.9)[labels == 2].all()


def test_the_bound_has_the_finite_sample_correction():
    def bound(count):
        return Residuals.of(np.arange(1.0, count + 1), np.ones(count)).bound(0.9)

    assert (bound(19), bound(9), bound(8)) == (18, 9, np.inf)


def test_the_calibration_error_by_hand():
    error, bins = calibration(
        np.array([0.9, 0.9, 0.9, 0.9, 0.5, 1.0]), np.array([1, 1, 0, 0, 1, 1])
    )
    assert error == pytest.approx((4 * 0.4 + 0.5) / 6)
    np.testing.assert_allclose(bins, [[0.5, 1, 1], [0.9, 0.5, 4], [1, 1, 1]])


def test_an_easy_class_keeps_its_tight_bound_only_where_no_weights_were_needed():
    truth = np.eye(2)[np.repeat([0, 1], 19)]
    values = np.repeat(np.arange(1.0, 39)[:, None], 2, axis=1)  # Class 0 has 1 to 19.

    def bounds(weights):
        return Residuals.of(values, weights, truth).class_bounds(0.9, 2, True).tolist()

    assert bounds(np.ones(38)) == [18, 37]
    assert bounds(np.r_[1.001, np.ones(37)]) == [36, 37]
