"""What only an accelerator does, tried on the CPU."""

import json
import logging
import threading

import jax
import numpy as np
import optax
import pytest

import jgcn
from jgcn import theory
from jgcn.data.catalogue import ENTRIES, Shape
from jgcn.distributed import placeholders
from jgcn.distributed.devices import DeviceGroup, Hardware
from jgcn.ops import back_ends
from jgcn.results.folder import ResultFolder
from jgcn.sweep import back_end, programs
from jgcn.sweep.batch import Batch
from jgcn.sweep.estimates import Estimates
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.plan import make_plan
from jgcn.sweep.runner import Runner
from jgcn.training import program
from jgcn.training.device_data import DeviceData


@pytest.fixture(scope="module")
def data():
    return jgcn.load_dataset("csbm:nodes=100:features=8")


def runs(**settings):
    return Grid(["gcn"], [2], {"epochs": 3, "width": 8} | settings, [0]).runs()


def test_auto_takes_the_fastest_and_a_restart_keeps_it(data, tmp_path, monkeypatch, caplog):
    expected = Runner(data).run(runs()).runs["train_loss"]
    monkeypatch.setattr(back_end, "is_timed", lambda _: True)
    monkeypatch.setattr(back_end, "timings", lambda *_: {"segment_sum": 2e-3, "gather": 1e-3})
    with caplog.at_level(logging.INFO):
        job = Runner(data, folder=ResultFolder(tmp_path)).plan(runs())
    assert job.implementation == "gather" and "segment_sum 2 ms, gather 1 ms" in caplog.text
    np.testing.assert_allclose(job.run().runs["train_loss"], expected, rtol=1e-5)

    monkeypatch.setattr(back_end, "timings", lambda *_: {"dense": 1e-9})
    again = Runner(data, folder=ResultFolder(tmp_path))
    assert again.plan(runs(epochs=5)).implementation == "gather"
    assert Runner(data, Execution(implementation="csr")).plan(runs()).implementation == "csr"
    (stored,) = tmp_path.glob("plans/back-end-*.json")
    stored.write_text(json.dumps({"implementation": "unknown"}))
    assert (
        Runner(data, folder=ResultFolder(tmp_path)).plan(runs(epochs=5)).implementation == "dense"
    )


@pytest.mark.parametrize("fault", [lambda pattern, values, x: x, lambda *_: 1 / 0])
def test_a_back_end_that_is_wrong_or_fails_is_no_candidate(data, monkeypatch, caplog, fault):
    monkeypatch.setattr(back_ends, "by_dense_matrix", fault)
    with caplog.at_level(logging.INFO):
        found = back_end.timings(data.graph, 4, "float32", jax.devices()[0])
    assert set(found) == {"segment_sum", "gather"} and "back end dense" in caplog.text


def test_tf32_reaches_the_layers_and_makes_other_runs(data):
    model = jgcn.GCN(depth=2, width=8, num_classes=2)
    graph = data.graph.with_implementation("segment_sum")
    variables = jax.eval_shape(model.init, jax.random.key(0), graph, data.features)

    def program():
        return jax.jit(model.apply).lower(variables, graph, data.features).as_text()

    assert "[HIGHEST, HIGHEST]" in program() and "[HIGH, HIGH]" not in program()
    with jax.default_matmul_precision("tensorfloat32"):
        assert "[HIGH, HIGH]" in program() and "[HIGHEST, HIGHEST]" not in program()
    plain, same, other = (
        runs(**given)[0].identity("data", "1")
        for given in ({}, {"matmul_precision": "highest"}, {"matmul_precision": "tensorfloat32"})
    )
    assert plain == same != other


def test_off_the_cpu_features_are_dense_and_subsets_are_masks(data, monkeypatch):
    features = np.eye(100, dtype="float32")
    data = jgcn.Dataset("sparse", data.graph, features, data.labels, data.splits, 2)
    here = DeviceData.for_platform(data, "float32", jgcn.GCN)
    assert isinstance(here.features, jgcn.SparseMatrix) and here.splits.train.nodes is not None
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    there = DeviceData.for_platform(data, "float32", jgcn.GCN)
    assert isinstance(there.features, jax.Array) and there.splits.train.nodes is None


def test_stability_has_no_scatter_in_its_epochs(data):
    model, split = jgcn.GCN(depth=2, width=8, num_classes=2), data.splits[0]
    variables = jax.eval_shape(model.init, jax.random.key(0), data.graph, data.features)
    options = {"optimizer": optax.sgd(0.1), "epochs": 7, "key": jax.random.key(0)}
    arguments = data.graph, data.features, data.labels, split.train, split.test
    traced = jax.make_jaxpr(lambda v: theory.measure_stability(model, v, *arguments, **options))
    (call,) = (e for e in traced(variables).eqns if "scan" in str(e))
    (epochs,) = (e for e in call.params["jaxpr"].eqns if e.params.get("length") == 8)
    assert "scatter" not in str(epochs)


def test_where_segment_sum_fails_another_back_end_is_chosen(data, monkeypatch):
    monkeypatch.setattr("jgcn.ops.segments.by_segment_sum", lambda *_: 1 / 0)
    found = back_end.timings(data.graph, 5, "float32", jax.devices()[0], runs=3)
    assert set(found) == {"gather", "dense"}


def test_the_papers_sweep_has_a_program_for_each_model_and_depth_on_a_card(monkeypatch):
    traced = []
    monkeypatch.setattr(Estimates, "_traced", lambda _, batch: traced.append(batch) or (0, 1))
    models = "gcn,resgcn,gcnii:propagation_weight=0.9/0.8/0.5,appnp:propagation_weight=0.9/0.8,dgcn"
    grid = Grid(models, [2, 4, 8, 12, 16], {"family": "ogb", "width": 128}, range(10))
    card = Hardware.of("gpu", jax.devices()[:1], 54 * 10**9, 1, None)
    plan = make_plan(grid.runs(warn=False), ENTRIES["ogbn-arxiv"].shape, Execution(), card)
    assert len({batch.program for batch in plan.batches}) == 25 and not traced


def test_the_next_program_is_compiled_while_one_trains(data, monkeypatch):
    monkeypatch.setattr("jgcn.sweep.job.has_idle_host", lambda _: True)
    compiled, all_compiled, compile_one = [], threading.Event(), program._compiled

    def counting(traced, data, name):
        compiled.append(name)
        if compiled.count("advance") == 2:
            all_compiled.set()
        return compile_one(traced, data, name)

    def waiting(*_):
        assert all_compiled.wait(60)

    monkeypatch.setattr(program, "_compiled", counting)
    grid = Grid(["gcn", "sgc"], [2], {"epochs": 3, "width": 8}, [0]).runs()
    results = Runner(data, Execution(workers=1)).run(grid, waiting)
    assert set(results.runs["status"]) == {"done"} and compiled.count("advance") == 2


@pytest.mark.parametrize(
    "model", ["dgcn:batch_size=16", "gcnii:family=ogb:partitions=2", "resgcn:depth=9"]
)
def test_hops_partitions_and_nesting_lower_for_a_tpu(model):
    shape, group = Shape(1000, 9000, 16, 3), DeviceGroup(tuple(jax.devices()[:1]))
    (run,) = Grid([model], [3], {"metric": "accuracy"}, [0]).runs(warn=False)
    batch = Batch((run, run), (), "nested", None, hops=3 * ("batch_size" in model))
    data = placeholders.data_shapes(shape, group, "float32", "segment_sum")
    data = programs.with_shapes_for(batch, data, shape, group)
    own = programs.Programs(shape, Execution()).of(batch)
    for name in program.large_functions(data):
        traced = own.traced_ahead(data, programs.inputs(batch), name)
        assert "custom_call @jgcn" not in traced.lower(lowering_platforms=("tpu",)).as_text()
