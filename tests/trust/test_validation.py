"""The expected score is that of the nodes to be predicted, or there is none."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import jgcn
from jgcn.data import from_scipy
from tests.trust.commands import accuracy, fitted, is_honest, load, unlabelled, write_graph


def fit_with(edges, features, truth, labelled):
    """Returns the expectation as `fit.json` has it, and the accuracy on the other nodes."""
    count = len(truth)
    adjacency = scipy.sparse.coo_array((np.ones(len(edges)), edges.T), (count, count)).tocsr()
    labels = np.where(labelled, truth, -1)
    data = from_scipy((adjacency + adjacency.T) > 0, features, labels)
    predictor = jgcn.fit(data, max_trials=0)
    table = predictor.predict(data)[~labelled]
    summary = {name: getattr(predictor, name) for name in ("expected_score", "standard_error")}
    summary["sets"] = table["prediction_set"]
    return summary, np.mean(table["class"].astype(int) == truth[~labelled])


def test_the_cases_copies_stay_in_one_fold(case):
    case("duplicate-nodes")
    summary = fitted("--label_column=y")
    assert is_honest(summary, 1 / 3)
    assert "Copies of a node stay in one fold" in Path("out/report.html").read_text()


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_copies_with_other_neighbours_and_nearly_the_same_features(jitter):
    rng = np.random.default_rng(0)
    originals = np.append(np.repeat(np.arange(200), 3), np.arange(200, 800))
    features = rng.normal(size=(800, 8))[originals] + jitter * rng.normal(size=(1200, 8))
    truth, edges = rng.integers(3, size=800)[originals], rng.integers(1200, size=(3000, 2))
    summary, real = fit_with(edges, features, truth, originals < 200)
    assert is_honest(summary, real) and summary["expected_score"] < 0.42


def test_whole_households_are_held_out(case):
    case("labels-in-one-region")
    summary, table = fitted("--label_column=label"), unlabelled()
    assert is_honest(summary, accuracy(table)) and 0.45 < summary["expected_score"] < 0.65
    assert (table["prediction_set"] != "").all() and table["covered"].mean() > 0.8


@pytest.mark.parametrize("far", [0, pytest.param(0.5, marks=pytest.mark.slow), 1])
def test_as_many_households_are_held_out_as_have_no_label(far):
    """`far` is the share of the unlabelled nodes that are in those. Only neighbours tell."""
    rng = np.random.default_rng(0)
    homes, places = np.divmod(np.arange(1600), 8)
    edges = np.argwhere(homes[:, None] == homes)
    labelled = {0: places < 4, 0.5: (places < 5) & (homes < 145), 1: homes < 100}[far]
    truth = rng.integers(2, size=200)[homes]
    summary, real = fit_with(edges, rng.normal(size=(1600, 3)), truth, labelled)
    assert is_honest(summary, real)
    assert summary["expected_score"] == pytest.approx(1 - far / 2, abs=0.12)


def test_a_shops_customers_stay_together_where_the_others_are_of_other_shops(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, shops = np.random.default_rng(0), np.arange(1200) // 12
    labels = np.where(shops < 50, np.array(["a", "b"])[shops % 2], "")
    write_graph({"shop": np.char.add("s", shops.astype(str)), "x": rng.random(1200), "y": labels})
    summary = fitted("--label_column=y")
    assert is_honest(summary, 0.5) and summary["standard_error"] < 0.1


def test_edges_that_follow_the_label_leave_nothing_known():
    rng = np.random.default_rng(0)
    truth, labelled = rng.integers(2, size=800), np.arange(800) < 400
    flagged = np.flatnonzero(labelled & (truth == 1))
    edges = np.vstack([rng.integers(800, size=(2400, 2)), np.c_[flagged, 0 * flagged]])
    summary, _ = fit_with(edges, rng.normal(size=(800, 2)), truth, labelled)
    assert summary["expected_score"] is None and set(summary["sets"]) == {"0;1"}


@pytest.mark.all_baselines
def test_hubs_are_labelled_more_often_and_are_easier():
    rng = np.random.default_rng(0)
    truth, reach = rng.integers(2, size=3000), rng.lognormal(size=3000)
    edges = rng.choice(3000, size=(14000, 2), p=reach / reach.sum())
    edges = edges[(truth[edges[:, 0]] == truth[edges[:, 1]]) | (rng.random(len(edges)) < 0.25)]
    degrees = np.bincount(edges.ravel(), minlength=3000)
    labelled = rng.random(3000) < np.where(degrees > 5, 0.8, 0.1)
    features = rng.normal(size=(3000, 4)) + 0.1 * truth[:, None]
    summary, real = fit_with(edges, features, truth, labelled)
    assert is_honest(summary, real) and summary["standard_error"] < 0.08


def test_nothing_is_known_beyond_the_range_of_what_decides_the_label(caplog):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(900, 3))
    features[300:, 0] += 8
    truth = np.where(np.arange(900) < 300, features[:, 0] > 0, rng.integers(2, size=900))
    summary, _ = fit_with(rng.integers(900, size=(2000, 2)), features, truth, np.arange(900) < 300)
    assert summary["expected_score"] is summary["standard_error"] is None
    assert "outside the labelled nodes' range" in caplog.text


def test_two_positives_give_no_estimate(case, capsys):
    case("two-positives")
    assert fitted("--label_column=y")["expected_score"] is None
    assert "only 2 of the held-out labels" in "".join(capsys.readouterr())


def test_the_error_counts_the_rare_classs_nodes():
    """Hanley and McNeil: with 12 positives, a ROC-AUC of one half has an error of 0.084."""
    rng = np.random.default_rng(0)
    labels = np.repeat([1, 0, -1], [12, 988, 2000])
    adjacency = scipy.sparse.random_array((3000, 3000), density=0.001, rng=rng) > 0
    data = from_scipy(adjacency, rng.normal(size=(3000, 4)), labels)
    predictor = jgcn.fit(data, max_trials=0)
    assert predictor.standard_error > 0.07
    assert abs(predictor.expected_score - 0.5) < 2 * predictor.standard_error


@pytest.mark.slow
@pytest.mark.parametrize("max_trials", [0, 2])
def test_forty_labels_of_noise_average_one_half(case, max_trials):
    case("noise-labels")
    data, rng, scores = load(), np.random.default_rng(0), []
    for _ in range(20):
        labels = np.where(data.is_labelled, rng.integers(2, size=len(data.labels)), -1)
        noise = dataclasses.replace(data, labels=labels.astype(data.labels.dtype))
        scores.append(jgcn.fit(noise, max_trials=max_trials).expected_score)
    assert abs(np.mean(scores) - 0.5) < 2 * np.std(scores, ddof=1) / np.sqrt(len(scores))
