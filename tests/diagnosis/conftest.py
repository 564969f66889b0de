import dataclasses

import numpy as np
import pytest

from experiments import runtime
from jgcn import Dataset, Graph
from jgcn.data import Split

NODES, CLASSES, FEATURES = 300, 3, 48


@pytest.fixture(scope="package", autouse=True)
def compilation_cache():
    """The graphs have equal shapes, so each program is compiled once for all of them."""
    with runtime.configured_jax():
        yield


@pytest.fixture(scope="session")
def communities():
    """Makes three communities of mean degree 20, with features that hint at them."""

    def make(seed, shuffled=False, **graph_options):
        rng, labels = np.random.default_rng(seed), np.arange(NODES) % CLASSES
        pairs = np.stack(np.triu_indices(NODES, 1), axis=1)
        same = labels[pairs[:, 0]] == labels[pairs[:, 1]]
        edges = np.vstack(
            [rng.choice(pairs[same], 2700, False), rng.choice(pairs[~same], 300, False)]
        )
        graph = Graph.from_edges(*edges.T, NODES, **graph_options)
        centres = 0.2 * rng.standard_normal((CLASSES, FEATURES))
        features = (centres[labels] + rng.standard_normal((NODES, FEATURES))).astype(np.float32)
        split = Split(*np.split(rng.permutation(NODES), [90, 240]))
        data = Dataset("communities", graph, features, labels.astype(np.int32), (split,), CLASSES)
        return dataclasses.replace(data, labels=rng.permutation(data.labels)) if shuffled else data

    return make
