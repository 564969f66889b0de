"""The CSBM, synthetic features, splits and options."""

import subprocess
import sys

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from jgcn.common.errors import InputError
from jgcn.data import describe, from_arrays, load_dataset, options, splits
from jgcn.data.recipes import parse_csbm


def test_csbm_defaults_are_the_notebooks():
    recipe, data = parse_csbm("csbm"), load_dataset()
    within, between = recipe.edge_probabilities
    assert (within - between) * 800 / 2 / np.sqrt(5) == pytest.approx(1.457738, abs=1e-6)
    assert recipe.mu == pytest.approx(1.303840, abs=1e-6)
    assert (data.features.shape, data.dense_features().dtype) == ((800, 1000), np.float32)
    assert list(map(len, data.splits[0])) == [600, 100, 100]
    assert data.fingerprint == load_dataset("csbm:seed=0").fingerprint
    assert data.fingerprint != load_dataset("csbm:seed=1").fingerprint


@pytest.mark.parametrize("phi", [0.5, -0.5, 0])
def test_csbm_has_the_models_moments(phi):
    n, p, d = 20_000, 200, 8
    data = load_dataset(f"csbm:nodes={n}:features={p}:degree={d}:phi={phi}")
    lam, mu = (
        np.sqrt(4.25) * np.sin(phi * np.pi / 2),
        np.sqrt(4.25 * n / p) * np.cos(phi * np.pi / 2),
    )
    facts = describe(data)
    assert facts["mean_degree"] == pytest.approx(d, rel=0.02)
    assert facts["edge_homophily"] == pytest.approx((1 + lam / np.sqrt(d)) / 2, abs=0.01)
    signal = (2 * data.labels - 1) @ data.dense_features() / n
    assert signal @ signal == pytest.approx((mu + 1) / n, rel=0.3)
    assert data.dense_features().var() == pytest.approx(1 / p, rel=0.01)


@hypothesis.settings(max_examples=200)
@hypothesis.given(
    st.lists(st.integers(1, 60), min_size=1, max_size=8),
    st.sampled_from([(0.6, 0.2, 0.2), (0.1, 0.1, 0.8), (0.98, 0.01, 0.01), (0.2, 0.1, 0.1)]),
)
def test_stratified_splits_are_disjoint_and_proportional(sizes, fractions):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    split = splits.stratified(np.arange(len(classes)), classes, fractions, np.random.default_rng(0))
    chosen = np.concatenate(split)
    assert len(set(chosen)) == len(chosen)
    assert len(chosen) == len(classes) or sum(fractions) < 1
    for order, (part, fraction) in enumerate(zip(split, fractions, strict=True)):
        counts = np.bincount(classes[part], minlength=len(sizes))
        assert (abs(counts - fraction * np.array(sizes)) < 3).all()
        assert (counts[np.array(sizes) > order] > 0).all()


def test_random_splits_follow_their_seed():
    first, again, other = (
        load_dataset("csbm:features=2", split="random:0.5/0.25/0.25", split_seed=seed)
        for seed in (1, 1, 2)
    )
    assert list(map(len, first.splits[0])) == [400, 200, 200]
    assert first.fingerprint == again.fingerprint != other.fingerprint


def test_per_class_split_copes_with_a_class_of_two():
    labels = np.repeat([0, 1, 2, -1], [30, 30, 2, 5])
    data = from_arrays([0], [1], np.eye(67), labels, split="per_class:5/20/30")
    train, valid, test = data.splits[0]
    assert np.bincount(labels[train]).tolist() == [5, 5, 1]
    assert (len(valid), len(test), len({*train, *valid, *test})) == (20, 30, 61)
    assert (labels[[*valid, *test]] >= 0).all()


def test_feature_options():
    star = {"senders": [0] * 5, "receivers": range(1, 6), "labels": [0, 1] * 3 + [0]}
    degree = from_arrays(**star, synthetic_features="degree").dense_features()
    assert degree[:, :-1].argmax(axis=1).tolist() == [2, 1, 1, 1, 1, 1, 0]
    np.testing.assert_array_equal(
        from_arrays(**star, synthetic_features="identity").dense_features(), np.eye(7)
    )
    given = np.array([[1, 3], [0, 0], [-1, 1]] + [[2, 2]] * 4, np.float32)
    rows = from_arrays(**star, features=given, normalize_features=True).dense_features()[:3]
    np.testing.assert_array_equal(rows, [[0.25, 0.75], [0, 0], [-0.5, 0.5]])
    assert given[0, 1] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name_or_path": "corra"}, "Did you mean 'cora'"),
        ({"name_or_path": "no/such.npz"}, "does not exist"),
        ({"name_or_path": "csbm:node=5"}, "Did you mean 'nodes'"),
        ({"name_or_path": "csbm:phi=nan"}, "phi must be a number"),
        ({"name_or_path": "csbm:degree=1"}, "probability"),
        ({"name_or_path": "csbm:nodes=1000000:features=1000000000"}, "would take"),
        ({"name_or_path": "csbm:nodes=2000000000"}, "32-bit"),
        ({"name_or_path": "cora", "edges": "e.csv"}, "only one"),
        ({"nodes": "n.csv"}, "need --edges"),
        ({"split": "random:0.8/0.2/0.2"}, "at most 1"),
        ({"split": "per_class:20/500/1000"}, "Lower the counts"),
        ({"split": "full"}, "Cora"),
        ({"split": "time:year"}, "no time column"),
        ({"split_seed": -1}, "0 or more"),
        ({"synthetic_features": "random:0"}, "positive width"),
        ({"symmetrize": "mean"}, "Choose from"),
        ({"weight_column": "w"}, "no edge weights"),
        ({"encoding": {"version": 99}}, "version"),
    ],
)
def test_bad_options(arguments, message):
    with pytest.raises(InputError, match=message):
        load_dataset(**arguments)


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ({"dataset": "OGBN_arxiv"}, "ogbn-arxiv"),
        ({"dataset": "csbm:phi=0.25:seed=1"}, "csbm-phi0.25-seed1"),
        ({"dataset": "a/ind.cora.test.index"}, "cora"),
        ({"dataset": "a/texas/raw/"}, "texas"),
        ({"edges": "a/my books_edges.csv.gz"}, "my-books"),
        ({"edges": "shop/edges.csv"}, "shop"),
    ],
)
def test_names_are_safe_for_folders(given, name):
    assert options.Options(**given).name == name


def test_heavy_libraries_load_only_when_needed():
    script = """
import sys
from absl import flags
from experiments import data_flags

values = flags.FlagValues()
data_flags.define(values)
values(["", "--dataset=ogbn-products", "--synthetic_features=random:8"])
data_flags.check(values)
assert data_flags.known_shape(values)[:6] == (2449029, 126167309, 8, 47, "classification", 1)
assert data_flags.dataset_name(values) == "ogbn-products"
assert not {"jax", "numpy", "scipy", "pandas"} & set(sys.modules)
from jgcn.data import from_pyg, load_dataset
load_dataset()
assert not {"pandas", "torch", "networkx", "pooch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
