import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.theory import MEASURES, class_distances, mean_average_distance

LABELS, TRAIN = np.arange(12) % 3, np.array([0, 1, 2, 3, 4, 6, 9])


@jax.jit
def measure_all(graph, h, labels=LABELS):
    return {name: measure(graph, h, labels, TRAIN) for name, measure in MEASURES.items()}


def states(seed=0):
    return np.random.default_rng(seed).normal(size=(12, 4)).astype(np.float32)


def dense_mad(h, pairs):
    live = h.any(axis=1)
    pairs = (pairs & ~np.eye(len(h), dtype=bool))[np.ix_(live, live)]
    distances = cdist(h[live], h[live], "cosine")
    return np.mean([d[row].mean() for d, row in zip(distances, pairs, strict=True) if row.any()])


@pytest.mark.parametrize("seed", range(5))
def test_match_their_dense_definitions(random_graph, seed):
    graph, h = random_graph(seed), states(seed)
    h[seed] = 0
    sigma = np.linalg.svd(h, compute_uv=False)
    share = sigma / sigma.sum()
    distances, y = cdist(h[TRAIN], h[TRAIN]) / np.linalg.norm(h), LABELS[TRAIN]
    expected = {
        "norm": np.linalg.norm(h),
        "mad_neighbors": dense_mad(h, graph.operator.to_scipy().toarray() > 0),
        "mad_all": dense_mad(h, np.ones((12, 12), bool)),
        "numerical_rank": np.sum(h**2) / sigma[0] ** 2,
        "effective_rank": np.exp(-np.sum(share * np.log(share))),
        "within_class_distance": np.mean([distances[y == c][:, y == c].mean() for c in range(3)]),
        "between_class_distance": np.mean([distances[y == c][:, y != c].mean() for c in range(3)]),
    }
    found = measure_all(graph, h)
    assert {name: float(found[name]) for name in expected} == pytest.approx(expected, rel=1e-5)


def test_class_distances_match_the_golden_values(golden, golden_graph):
    h = np.stack([np.linalg.matrix_power(golden["P"], k) @ golden["x"] for k in range(9)])
    found = jax.vmap(lambda h: class_distances(golden_graph, h, golden["y"], np.ones(30, bool)))(h)
    np.testing.assert_allclose(found, [golden["intra"], golden["inter"]], rtol=1e-8)


@pytest.mark.parametrize("scale", [1e-33, 1e-15, 1e15, 3e37])
def test_survive_huge_and_tiny_states(random_graph, scale):
    graph = random_graph(0)
    base, scaled = measure_all(graph, states()), measure_all(graph, states() * scale)
    for name, measure in MEASURES.items():
        power = 0 if measure.scale_free else 2 if name == "dirichlet_energy" else 1
        expected = float(base[name]) * scale**power
        expected = np.inf if expected > 3.4e38 else 0 if expected < 1.2e-38 else expected
        assert float(scaled[name]) == pytest.approx(expected, rel=1e-5, abs=0), name


def test_are_zero_on_zero_and_not_finite_after_divergence(random_graph):
    assert all(value == 0 for value in measure_all(random_graph(0), 0 * states()).values())
    for bad in (np.nan, np.inf):
        h = states()
        h[3, 1] = bad
        assert not np.isfinite(list(measure_all(random_graph(0), h).values())).any()


def test_mad_resolves_small_angles(random_graph):
    graph, h = random_graph(0), 1 + 1e-4 * states()
    found = measure_all(graph, h)
    pairs = graph.operator.to_scipy().toarray() > 0
    assert found["mad_neighbors"] == pytest.approx(dense_mad(h, pairs), rel=1e-2)
    assert found["mad_all"] == pytest.approx(dense_mad(h, pairs | True), rel=1e-2)


def test_ignore_padding(random_graph):
    graph = random_graph(0, weighted=False)
    edges = np.asarray(graph.senders), np.asarray(graph.receivers)
    padded = Graph.from_edges(*edges, 15, node_mask=np.arange(15) < 12)
    h = np.concatenate([states(), np.full((3, 4), np.nan, np.float32)])
    found, expected = measure_all(padded, h, np.arange(15) % 3), measure_all(graph, states())
    np.testing.assert_allclose(list(found.values()), list(expected.values()), rtol=1e-5)


def test_other_labels_have_no_effect(random_graph):
    hidden = np.where(np.isin(np.arange(12), TRAIN), LABELS, 7)
    graph = random_graph(0)
    assert measure_all(graph, states(), hidden) == measure_all(graph, states(), LABELS)


def test_a_sample_of_the_given_nodes_is_close_even_with_rare_classes():
    rng = np.random.default_rng(0)
    labels, nodes = np.maximum(rng.integers(-200, 20, size=2000), 0), np.arange(2000) % 2 == 0
    h = rng.normal(size=(2000, 40)) + np.where(nodes[:, None], 5, -50) * np.eye(40)[labels]
    distances, y = cdist(h[nodes], h[nodes]) / np.linalg.norm(h), labels[nodes]
    expected = [
        np.mean([distances[y == c][:, (y == c) == inside].mean() for c in set(y)])
        for inside in (True, False)
    ]
    found = class_distances(Graph.from_edges([], [], 2000), h, labels, nodes, max_nodes=100)
    np.testing.assert_allclose(found, expected, rtol=0.03)


def test_no_array_grows_with_the_square_of_the_nodes():
    nodes = 20_000
    graph = Graph.from_edges(np.arange(nodes - 1), np.arange(1, nodes), nodes)

    def everything(graph, h, labels):
        exact = class_distances(graph, h, labels, labels >= 0)
        return exact, [measure(graph, h, labels, labels >= 0) for measure in MEASURES.values()]

    program = jax.jit(everything).lower(graph, np.ones((nodes, 4)), np.ones(nodes, int))
    assert program.compile().memory_analysis().temp_size_in_bytes < nodes**2 / 20


def test_bad_input(random_graph):
    graph, h = random_graph(0), states()
    with pytest.raises(InputError, match="needs labels"):
        MEASURES["within_class_distance"](graph, h)
    with pytest.raises(InputError, match="nodes must be from 0 to 11, got 12"):
        class_distances(graph, h, LABELS, [0, 12])
    with pytest.raises(InputError, match="multi-label"):
        class_distances(graph, h, np.ones((12, 2), int), TRAIN)
    with pytest.raises(InputError, match="Did you mean 'neighbors'"):
        mean_average_distance(graph, h, over="neighbours")
