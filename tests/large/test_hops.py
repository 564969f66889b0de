"""Training on precomputed hops gives the numbers of training on the graph."""

import dataclasses
import logging

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jgcn
from jgcn.common.errors import InputError
from jgcn.data import Split
from jgcn.data.catalogue import Shape
from jgcn.ops import hops
from jgcn.ops.kernels import library
from jgcn.results.folder import ResultFolder
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.plan import make_plan
from jgcn.sweep.runner import Runner
from jgcn.training import steps
from jgcn.training.config import TrainConfig
from jgcn.training.device_data import DeviceData
from jgcn.training.hop_data import hop_data
from tests.speed import slow_but

PRODUCTS = Shape(2_449_029, 126_167_309, 100, 47, labelled=(196_615, 39_323, 2_213_091))
MODELS = [
    "dgcn:own_weight=0.5:head_dropout=0.3:feature_selection=gates",
    "appnp:propagation_weight=0.7",
    *("dgcn", "linear_dgcn", "linear_dgcn:stem=true", "sgc", "sgc:family=original"),
    "dgcn:smooth_alpha=0.5:class_weight=balanced",
]


@pytest.fixture(scope="module")
def data():
    return jgcn.load_dataset("csbm:nodes=150:features=9", split="random:0.3/0.2/0.5")


def train(data, model, depths=(3,), seeds=1, folder=None, precision="float32", **settings):
    how = {name: settings.pop(name) for name in vars(Execution()) if name in settings}
    runs = Grid([model], depths, {"epochs": 6, "width": 12} | settings, range(seeds), precision)
    runner = Runner(data, Execution(**how), folder or ResultFolder.in_memory())
    return runner.run(runs.runs(warn=False))


def assert_alike(found, expected, tolerance=2e-5):
    for (run_id, own), (other_id, other) in zip(
        found.records.items(), expected.records.items(), strict=True
    ):
        assert own["result"]["status"] == "done", own["result"]
        wanted = other["result"] | {"seconds": 0, "tracked": 0}
        assert own["result"] | {"seconds": 0, "tracked": 0} == pytest.approx(wanted, abs=tolerance)
        for group in ("curves", "variables"):
            for name, array in expected.arrays(other_id, group).items():
                np.testing.assert_allclose(found.arrays(run_id, group)[name], array, atol=tolerance)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_table_has_the_powers_of_p(data, is_sparse, monkeypatch):
    monkeypatch.setattr(hops, "_COLUMNS", 3)
    x = data.features * (data.features > 0)
    given = dataclasses.replace(data, features=scipy.sparse.csr_array(x) if is_sparse else x)
    found = hop_data(given, 4, "float32").features
    p, split = data.graph.operator.to_scipy().toarray().astype(float), data.splits[0]
    powers = [np.linalg.matrix_power(p, k) @ np.c_[x, np.ones(len(x))] for k in range(5)]
    assert found.nodes.tolist() == sorted([*split.train, *split.valid])
    np.testing.assert_allclose(found.table, np.stack(powers, 1)[found.nodes], atol=1e-5)


@pytest.mark.skipif(not library.has_dense(), reason="needs the fused kernels")
@pytest.mark.parametrize(
    ("count", "inputs", "width", "rectifies"),
    [(1, 1, 1, True), (211, 13, 47, False), (4300, 101, 128, True), (97, 32, 70, True)],
)
def test_the_kernel_against_numpy(count, inputs, width, rectifies):
    rng = np.random.default_rng(0)
    table, kernels, weights = (  # Whole numbers, so that no sign is in doubt.
        rng.integers(-3, 4, shape).astype("f")
        for shape in ((50, 5, inputs), (3, inputs, width), (count, width))
    )
    rows = rng.integers(50, size=count)

    def function(kernels):
        return hops.sum_over(hops.Hops(table, None), jnp.asarray(rows), kernels, 2, rectifies, True)

    found, backward = jax.vjp(function, kernels)
    terms = np.einsum("nli,lio->lno", table[rows, 2:], kernels)
    passed = terms > 0 if rectifies else np.ones_like(terms)
    np.testing.assert_array_equal(found, (terms * passed).sum(axis=0))
    expected = np.einsum("nli,lno->lio", table[rows, 2:], passed * weights)
    np.testing.assert_array_equal(backward(weights)[0], expected)


@pytest.mark.parametrize("model", slow_but(MODELS[:2], MODELS))
def test_a_full_batch_gives_the_graphs_numbers(data, model):
    assert_alike(*(train(data, model, precompute=how) for how in ("on", "off")))


@pytest.mark.parametrize("model", slow_but(["dgcn"], ["sgc", "dgcn", "appnp", "linear_dgcn"]))
def test_under_vmap_with_padded_depths_and_two_splits(data, model):
    first = data.splits[0]
    both = dataclasses.replace(data, splits=(first, Split(first.test[:9], *first[:2][::-1])))
    how = {"implementation": "segment_sum", "batching": "depths", "workers": 1}
    found = train(both, model, (2, 4), 2, precision="float64", precompute="on", **how)
    expected = train(both, model, (2, 4), 2, precision="float64", precompute="off", **how)
    assert_alike(found, expected, 1e-9)


def test_each_part_of_a_split_by_time_sees_its_own_graph(data):
    times = np.random.default_rng(0).permutation(150).astype(float)
    split = Split(*np.split(np.argsort(times), [70, 110]))
    dated = dataclasses.replace(data, times=times, splits=(split,), is_split_by_time=True)
    assert_alike(*(train(dated, "sgc", precompute=how) for how in ("on", "off")))


def test_an_epochs_batches_have_each_training_node_once(data):
    arrays = DeviceData.from_dataset(data)
    config = TrainConfig.of({"batch_size": 8}, np.float32)
    orders = []
    for key in map(jax.random.key, range(2)):
        pieces = steps.pieces(config, arrays, key)
        batches = [pieces.take(number, False).splits.train for number in range(pieces.total)]
        assert len(batches) == 6 and all(own.present.sum() in (7, 8) for own in batches)
        nodes, labels = (np.hstack([own[k][own.present] for own in batches]) for k in (0, 1))
        assert sorted(nodes) == sorted(data.splits[0].train)
        np.testing.assert_array_equal(labels, data.labels[nodes])
        orders.append(nodes.tolist())
    assert orders[0] != orders[1]


def test_the_batches_gradients_add_up_to_the_whole(data, float64):
    """Six tiny steps of gradient descent go where one that is six times as long does."""
    model = jgcn.DGCN(3, 8, 2, param_dtype=jnp.float64, head_dropout=0)
    start, small, whole = (
        jgcn.train(model, data, epochs=1, optimizer="sgd", **settings).variables["params"]
        for settings in (
            {"learning_rate": 1e-30},
            {"learning_rate": 1e-6, "batch_size": 8},
            {"learning_rate": 6e-6},
        )
    )
    for first, found, expected in zip(*map(jax.tree.leaves, (start, small, whole)), strict=True):
        np.testing.assert_allclose(found - first, expected - first, rtol=1e-3, atol=1e-12)


def test_mapped_hops_resume_to_the_same_bits_and_leave_no_file(data, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("jgcn.training.hop_data.cache_dir", lambda: tmp_path)
    expected, folder = train(data, "dgcn", batch_size=16), ResultFolder.in_memory()
    monkeypatch.setattr("jgcn.sweep.precomputing.outgrows_memory", lambda *_: True)
    with caplog.at_level(logging.INFO, "jgcn"):
        train(data, "dgcn", folder=folder, batch_size=16, epochs=2)
        found = train(data, "dgcn", folder=folder, batch_size=16)
    assert "on disk" in caplog.text and "resumes from epoch 2" in caplog.text
    assert_alike(found, expected, 0)
    assert not list(tmp_path.iterdir())


def test_a_run_that_was_stopped_on_hops_gets_its_test_score_on_the_graph(data, monkeypatch):
    """Its best epoch is the first, so that no later one brings a score."""
    folder, settings = ResultFolder.in_memory(), {"learning_rate": 1e-9}
    with monkeypatch.context() as patch:
        patch.setattr("jgcn.training.trainer.Trainer.test", lambda _, state, data: state)
        stopped = train(data, "sgc", folder=folder, precompute="on", epochs=2, **settings)
    assert stopped.runs["test_score"].isna().all()
    found = train(data, "sgc", folder=folder, precompute="off", **settings)
    assert found.runs["best_epoch"][0] == 1
    assert_alike(found, train(data, "sgc", precompute="off", **settings))


def test_the_planner_takes_hops_where_they_save_time_and_shares_the_deepest():
    def hops_of(shape, models, **how):
        runs = Grid(models, [2, 8], {"width": 128}, range(3)).runs(warn=False)
        plan = make_plan(runs, shape, Execution(**{"memory_limit": 60, "remat": "off"} | how))
        return {(b.runs[0].settings["input_dropout"], b.hops) for b in plan.batches}

    assert hops_of(PRODUCTS, ["dgcn:input_dropout=0/0.5"]) == {(0, 8), (0.5, 0)}
    assert hops_of(PRODUCTS, ["dgcn"], precompute="off") == {(0, 0)}
    assert hops_of(Shape(2708, 13_264, 1433, 7, labelled=(140, 500, 1000)), ["dgcn"]) == {(0, 0)}


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("gcn", "is not linear up to its last propagation"),
        ("dgcn:family=ogb", "has family=ogb"),
        ("dgcn:norm=layer:stem_relu=true", "has norm=layer, and has stem_relu"),
        ("sgc:label_input=0.5", "has label_input"),
        ("appnp:drop_edge_rate=0.1", "has drop_edge_rate"),
    ],
)
def test_batch_size_names_what_needs_the_graph(data, model, cause):
    with pytest.raises(InputError, match=f"it {cause}. Give it partitions"):
        train(data, model, batch_size=16)
