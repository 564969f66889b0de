"""Sparse features, and scaling."""

import copy
import dataclasses
import hashlib
import json
import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from sklearn.preprocessing import StandardScaler

from jgcn.common.errors import InputError
from jgcn.data import describe, from_arrays, limits, load_dataset

FORMS = [np.asarray, scipy.sparse.csr_array, scipy.sparse.coo_matrix]


def numbers(nodes=60, width=9, density=0.2, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(3, 5, (nodes, width)).astype(np.float32)
    return np.where(rng.random(values.shape) < density, values, 0)


def load(features, **options):
    return from_arrays([0, 1], [1, 2], features, np.arange(features.shape[0]) % 2, **options)


def released_fingerprint(data, features):
    graph = data.graph
    digest = hashlib.sha256(f"{data.num_classes} {graph.normalization}".encode())
    for array in (graph.senders, graph.receivers, data.labels, *data.splits[0]):
        digest.update(repr(array.shape).encode() + np.asarray(array, "<i4").tobytes())
    for array in (graph.weights, features):
        digest.update(repr(array.shape).encode() + np.asarray(array, "<f4").tobytes())
    return digest.hexdigest()[:16]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(700, 3001), (54, 20_001)])
def test_the_fingerprint_is_that_of_the_dense_numbers(form, shape):
    x = numbers(*shape)
    x[3] = 0
    sums = np.abs(x).sum(axis=1, keepdims=True)
    for normalize, expected in ((False, x), (True, x / np.where(sums > 0, sums, 1))):
        data = load(form(x), normalize_features=normalize)
        assert data.fingerprint == released_fingerprint(data, expected)
        assert scipy.sparse.issparse(data.features) == (form is not np.asarray)
        np.testing.assert_array_equal(data.dense_features(), expected, strict=True)


def test_repeats_add_up_and_stored_zeros_do_not_count():
    parts = [1, 2, 0, 5], [1, 1, 0, 0], [0, 3, 4, 4, 4]
    given = scipy.sparse.csr_array(parts, (4, 2))
    data = load(given)
    assert describe(data)["feature_nonzeros"] == 2
    assert data.dense_features().tolist() == [[0, 3], [5, 0], [0, 0], [0, 0]]
    assert given.nnz == 4


def test_the_fingerprint_follows_edits_in_place():
    x = numbers(density=0.05)
    data = load(scipy.sparse.csr_array(x))
    before = data.fingerprint
    for twin in (copy.copy(data), pickle.loads(pickle.dumps(data))):
        assert dataclasses.replace(twin, name="other").fingerprint == before
    data.labels[0] = 1
    assert data.fingerprint == released_fingerprint(data, x) != before
    data.features.data[0] = x.flat[np.flatnonzero(x)[0]] = 7
    assert data.fingerprint == released_fingerprint(data, x)
    np.testing.assert_array_equal(data.x.to_scipy().toarray(), x)


def test_vast_features_are_never_made_dense(monkeypatch):
    monkeypatch.setattr(limits, "max_bytes", lambda: 10**9)
    cells = np.arange(50_000), np.arange(50_000) * 4
    x = scipy.sparse.csr_array((np.full(50_000, 2.0), cells), (50_000, 200_000))
    data = load(x, normalize_features=True)
    assert (describe(data)["feature_nonzeros"], "features=[" in repr(data)) == (50_000, False)
    assert (data.x.to_scipy() != x / 2).nnz == 0
    assert dataclasses.replace(data, features=x.tocsc() / 2).fingerprint == data.fingerprint
    assert dataclasses.replace(data, features=x).fingerprint != data.fingerprint
    with pytest.raises(InputError, match=r"40\.0 GB.*data\.x"):
        data.dense_features()
    identity = load(x, synthetic_features="identity").x.to_scipy()
    assert (identity != scipy.sparse.eye_array(50_000)).nnz == 0


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_a_value_that_is_not_finite_is_found(form, value):
    x = numbers().astype(float)
    x[7, 4] = value
    with pytest.raises(InputError, match="feature 4 of node 7 is -?(nan|inf)"):
        load(form(x))


@pytest.mark.parametrize("form", FORMS)
def test_scaling_full_features(form):
    x = numbers(density=0.8).round()
    x[:, 0], x[:, 1] = 0.1, 0
    expected = {
        "standard": StandardScaler().fit_transform(x.astype(float)),
        "quantile": (scipy.stats.rankdata(x, axis=0) - 0.5) / len(x),
        "binary": x != 0,
    }
    for kind, values in expected.items():
        np.testing.assert_allclose(
            load(form(x), scale_features=kind).dense_features(), values, atol=1e-6
        )


@pytest.mark.parametrize("form", FORMS)
def test_scaling_keeps_the_zeros_of_sparse_columns(form):
    x = numbers()
    x[:, 0], x[:, 1] = np.arange(60) * 1000, 0
    standard = StandardScaler(with_mean=False).fit_transform(x.astype(float))
    standard[:, 0] -= standard[:, 0].mean()
    ranks = scipy.stats.rankdata(np.where(x, abs(x), np.nan), axis=0, nan_policy="omit") - 0.5
    quantile = np.sign(x) * np.nan_to_num(ranks) / np.maximum((x != 0).sum(axis=0), 1)
    quantile[:, 0] = (np.arange(60) + 0.5) / 60
    for kind, values in {"standard": standard, "quantile": quantile}.items():
        data = load(form(x), scale_features=kind)
        assert scipy.sparse.issparse(data.features)
        np.testing.assert_allclose(data.dense_features(), values, atol=1e-6)


def test_quantiles_of_many_values_are_close():
    x = np.random.default_rng(0).lognormal(0, 3, (5000, 2))
    found = load(x, scale_features="quantile").dense_features()
    np.testing.assert_allclose(found, scipy.stats.rankdata(x, axis=0) / 5000, atol=0.011)


@pytest.mark.parametrize("kind", ["standard", "quantile", "binary"])
@pytest.mark.parametrize("density", [0.2, 1])
def test_an_encoding_scales_other_nodes_as_in_training(kind, density):
    x = numbers(density=density)
    data = load(x, scale_features=kind, normalize_features=True)
    encoding = json.loads(json.dumps(data.encoding, allow_nan=False))
    assert load(x, encoding=encoding).fingerprint == data.fingerprint
    other = load(scipy.sparse.csr_array(x[:5]), encoding=encoding)
    np.testing.assert_array_equal(other.dense_features(), data.dense_features()[:5])


def test_an_encoding_of_version_1_scales_nothing():
    x = numbers()
    encoding = load(x).encoding | {"version": 1}
    del encoding["scale_features"]
    np.testing.assert_array_equal(load(x, encoding=encoding).dense_features(), x)


@pytest.mark.parametrize("form", FORMS)
def test_uneven_features_are_standardised_or_get_a_warning(form):
    def warnings(x, **options):
        return [note for note in load(form(x), **options).notes if "--scale_features" in note]

    x = numbers(density=1)
    assert not warnings(x) and not warnings(x * 1e4) and not warnings(x * np.logspace(-6, 0, 9))
    x[:, 3] *= 1e4
    (warning,) = warnings(x, scale_features="none", normalize_features=True)
    assert warning.startswith("Warning:") and "column 4 of 9" in warning
    assert not warnings(x, scale_features="standard")
    data = load(form(x))
    np.testing.assert_allclose(data.dense_features(), scipy.stats.zscore(x), atol=1e-5)
    few = load(form(x[:5]), encoding=data.encoding)
    np.testing.assert_array_equal(few.dense_features(), data.dense_features()[:5])


def test_a_whole_graph_takes_more_features_from_an_array(tmp_path):
    own, more = numbers(width=2), numbers(seed=1)
    graph, path = tmp_path / "graph.npz", tmp_path / "more.npz"
    np.savez(
        graph, node_features=own, node_labels=np.arange(60) % 2, edges=[[0, 1], [1, 2], [2, 3]]
    )
    scipy.sparse.save_npz(path, scipy.sparse.csr_array(more))
    data = load_dataset(graph, features=path)
    np.testing.assert_array_equal(data.dense_features(), np.hstack([own, more]))
    assert (
        load_dataset(graph, features=path, encoding=data.encoding).fingerprint == data.fingerprint
    )
    np.save(tmp_path / "short.npy", more[1:])
    with pytest.raises(InputError, match=r"has 59 rows, and .* has 60 nodes"):
        load_dataset(graph, features=tmp_path / "short.npy")
