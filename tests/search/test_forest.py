import dataclasses

import numpy as np
import pytest
import sklearn.tree

import jgcn
from jgcn.prediction import trees
from jgcn.prediction.learners import forest
from jgcn.prediction.target import Target
from jgcn.prediction.transforms import transform

TWO = Target.of("classification", 2, None)


def grown(features, truth, count):
    return trees.joined(trees.grow(features, truth, 0, range(count)))


def walk(data):
    edges = data.graph.operator.to_scipy().toarray() > 0
    np.fill_diagonal(edges, False)
    return edges, edges / np.maximum(edges.sum(axis=1, keepdims=True), 1)


@pytest.mark.parametrize("nodes", [4, 300])
def test_the_arrays_predict_as_scikit_learn_does(nodes, monkeypatch):
    """With 4 nodes, a tree is a single leaf."""
    rng, originals = np.random.default_rng(0), []

    class Kept(sklearn.tree.ExtraTreeRegressor):
        def fit(self, x, y):
            originals.append(super().fit(x, y))
            return self

    monkeypatch.setattr(sklearn.tree, "ExtraTreeRegressor", Kept)
    monkeypatch.setattr(trees, "_ROWS_IN_CACHE", 64)
    features, new = (rng.normal(size=(count, 6)).astype("f") for count in (nodes, 200))
    truth = np.eye(3, dtype="f")[features[:, :3].argmax(axis=1)]
    found = trees.estimates(grown(features, truth, 7), new)
    expected = np.mean([tree.predict(new) for tree in originals], axis=0)
    np.testing.assert_allclose(found, 0.98 * expected + 0.02 * truth.mean(axis=0), atol=1e-6)


def test_many_classes_and_more_rows_than_a_tree_takes(monkeypatch):
    monkeypatch.setattr(trees, "MOST_ROWS", 500)
    rng = np.random.default_rng(0)
    labels = rng.integers(20, size=1500)
    features = (rng.normal(size=(20, 10))[labels] + rng.normal(0, 0.3, (1500, 10))).astype("f")
    found = grown(features[:1000], np.eye(20, dtype="f")[labels[:1000]], 20)
    estimates = trees.estimates(found, features[1000:])
    np.testing.assert_allclose(estimates.sum(axis=1), 1, atol=1e-5)
    assert np.mean(estimates.argmax(axis=1) == labels[1000:]) > 0.95


def test_the_label_columns_are_means_over_other_known_nodes():
    data, known = jgcn.load_dataset("csbm:nodes=200:features=4"), np.arange(0, 200, 2)
    (edges, step), truth = walk(data), np.eye(2)[data.labels[known]]
    twice = step @ step
    np.fill_diagonal(twice, 0)
    expected = [
        (w[:, known] @ truth + prior * truth.mean(0)) / (w[:, known].sum(1, keepdims=True) + prior)
        for w, prior in ((edges, 1), (twice, 0.005))
    ]
    found = forest.inputs(TWO, data, known)
    np.testing.assert_allclose(found, np.hstack([data.features, *expected]), atol=1e-5)
    others = dataclasses.replace(
        data, labels=np.where(np.arange(200) % 2, 1 - data.labels, data.labels)
    )
    np.testing.assert_array_equal(forest.inputs(TWO, others, known), found)


@pytest.mark.parametrize(("columns", "kept"), [(0, 0), (8, 8), (150, 32)])
def test_the_form_has_the_means_over_one_and_two_hops(columns, kept):
    data = jgcn.load_dataset("csbm:nodes=200:features=150")
    data = dataclasses.replace(data, features=np.asarray(data.features)[:, :columns])
    own, near, far = np.split(transform("hops").fit_apply(data)[1], 3, axis=1)
    assert own.shape == (200, kept + 9)
    step = walk(data)[1]
    np.testing.assert_allclose([near, far], [step @ own, step @ step @ own], atol=1e-5)
