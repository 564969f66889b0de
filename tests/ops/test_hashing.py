import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import scipy.stats

import jgcn
from jgcn.ops.hashing import hash_key

SHAPE = (2000, 64)
LIMIT = 4.5  # Standard deviations.


@jax.jit
def kept(seed, epoch, layer, rate=0.5):
    key = jax.random.fold_in(jax.random.fold_in(hash_key(seed), epoch), layer)
    return jgcn.Dropout(rate).apply({}, jnp.ones(SHAPE), True, rngs={"dropout": key}) > 0


def z_score(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1] * np.sqrt(np.size(a))


@pytest.mark.parametrize("rate", [0.0, 0.01, 0.3, 0.5, 0.9])
def test_rate_overall_and_by_row_and_column(rate):
    mask = np.asarray(kept(0, 0, 0, rate))
    assert abs(mask.mean() - (1 - rate)) <= LIMIT * np.sqrt(rate * (1 - rate) / mask.size)
    for axis in (0, 1) if rate else ():
        counts, n = mask.sum(axis), mask.shape[axis]
        statistic = np.sum((counts - n * (1 - rate)) ** 2 / (n * rate * (1 - rate)))
        assert 1e-4 < scipy.stats.chi2.cdf(statistic, len(counts)) < 1 - 1e-4


def test_elements_are_independent():
    mask = np.asarray(kept(1, 2, 3))
    shifts = [(rows, columns) for rows in (0, 1, 2, 64) for columns in (0, 1, 2, 8, 31)][1:]
    assert max(abs(z_score(mask, np.roll(mask, shift, (0, 1)))) for shift in shifts) < LIMIT


def test_seeds_epochs_and_layers_are_independent():
    masks = np.array([np.ravel(kept(*index)) for index in np.ndindex(4, 4, 4)])
    scores = np.corrcoef(masks)[np.triu_indices(len(masks), 1)] * np.sqrt(masks.shape[1])
    assert np.abs(scores).max() < LIMIT
    assert scipy.stats.kstest(scores, "norm").pvalue > 1e-3


def test_derived_keys_are_all_distinct():
    def derive(seed):
        epochs = jax.vmap(jax.random.fold_in, (None, 0))(hash_key(seed), jnp.arange(2000))
        return jax.random.key_data(jnp.concatenate([epochs, jax.random.split(hash_key(seed), 50)]))

    words = np.asarray(jax.vmap(derive)(jnp.arange(100))).reshape(-1, 2)
    assert len(np.unique(words, axis=0)) == len(words)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_jax_random_draws_from_the_right_law(float64, dtype):
    draws = jax.random.normal(hash_key(5), (50_000,), dtype)
    assert scipy.stats.kstest(draws, "norm").pvalue > 1e-3
    assert abs(z_score(draws[1:], draws[:-1])) < LIMIT


@pytest.mark.parametrize("make_key", [hash_key, jax.random.key, jax.random.PRNGKey])
def test_sparse_features_get_the_dense_mask_and_scale(make_key):
    x = scipy.sparse.random_array((40, 30), density=0.2, rng=0, dtype=np.float32)
    dense, sparse = (
        jgcn.Dropout(0.25).apply({}, features, True, rngs={"dropout": make_key(0)})
        for features in (jnp.asarray(x.toarray()), jgcn.SparseMatrix.from_scipy(x))
    )
    np.testing.assert_array_equal(sparse.to_scipy().toarray(), dense)
    np.testing.assert_allclose(dense, np.where(dense, x.toarray() / 0.75, 0), rtol=1e-6)
    assert 0.6 < np.count_nonzero(dense) / x.nnz < 0.9
