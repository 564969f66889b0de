"""A run's numbers do not depend on what it is batched with."""

import functools
import itertools
import json

import jax
import numpy as np
import pytest

import jgcn
from jgcn.ops.kernels import library
from jgcn.results.collection import Results
from tests.speed import slow_but


def sweep(folder, precision, *arguments, **settings):
    data = jgcn.load_dataset("csbm:nodes=120:features=16")
    settings = {
        "width": 16,
        "dropout": 0.4,
        "epochs": 10,
        "weight_decay": 1e-3,
        "workers": 1,
    } | settings
    table = jgcn.run_sweep(data, *arguments, precision=precision, out=folder, **settings)
    return table, Results.load([folder])


@pytest.mark.parametrize(
    ("model", "family", "precision"),
    slow_but(
        [("dgcn", "ogb", "float64")],
        itertools.product(
            ["gcn", "resgcn", "appnp", "gcnii", "dgcn"], ["plain", "ogb"], ["float64", "float32"]
        ),
    ),
)
def test_alone_batched_and_padded_agree(tmp_path, model, family, precision):
    tolerance = {"float64": 1e-9, "float32": 1e-4}[precision]

    def run(name, depths, **how):
        # The family `plain` gives APPNP and DGCN no dropout of their own.
        return sweep(
            tmp_path / name, precision, model, depths, family=family, input_dropout=0.2, **how
        )[1]

    alone = run("alone", [3], first_seed=1, num_seeds=1, batching="none")
    ((run_id, record),) = alone.records.items()
    assert record["result"]["status"] == "done"
    for name, depths, size in (("seeds", [3], 3), ("depths", [2, 3, 5], 9)):
        # On the CPU's kernels a batch's runs take turns. With another back end they are a `vmap`.
        back_end = "segment_sum" if name == "depths" else "auto"
        together = run(name, depths, num_seeds=3, batching=name, implementation=back_end)
        assert [len(b) for b in together.folders[run_id].read_json("plan.json")["batches"]] == [
            size
        ]
        expected, actual = alone.arrays(run_id, "curves"), together.arrays(run_id, "curves")
        for curve in ("step_loss", "train_loss", "valid_loss"):
            assert len(expected[curve]) == 10
            np.testing.assert_allclose(actual[curve], expected[curve], rtol=0, atol=tolerance)
        shapes = [jax.tree.map(np.shape, r.arrays(run_id, "variables")) for r in (alone, together)]
        assert shapes[0] == shapes[1]
        assert together.records[run_id]["result"]["parameters"] == record["result"]["parameters"]


@pytest.mark.skipif(not library.available(), reason="no C++ kernels")
@pytest.mark.parametrize(
    "model",
    [
        "dgcn:family=ogb",
        *(
            pytest.param(model, marks=pytest.mark.slow)
            for model in ("gcn", "resgcn", "appnp", "gcnii", "dgcn", "mlp", "sage", "gat")
        ),
    ],
)
def test_depths_that_share_a_program_end_with_the_bits_that_they_have_alone(tmp_path, model):
    _, shared = sweep(tmp_path / "shared", "float32", model, [2, 11, 31], num_seeds=1)
    (plan,) = (tmp_path / "shared/plans").glob("*.json")
    assert [batch["shared_depth"] for batch in json.loads(plan.read_text())] == [31] * 3
    _, alone = sweep(tmp_path / "alone", "float32", model, [11], num_seeds=1)
    (run_id,) = alone.records
    for group in ("curves", "variables"):
        found = (results.arrays(run_id, group) for results in (shared, alone))
        jax.tree.map(functools.partial(np.testing.assert_array_equal, strict=True), *found)


def test_settings_share_a_vmap_and_a_diverging_or_stopping_run_leaves_the_others_alone(tmp_path):
    common = {
        "num_seeds": 1,
        "optimizer": "sgd",
        "epochs": 30,
        "patience": 3,
        "implementation": "segment_sum",
    }
    table, together = sweep(
        *(tmp_path / "together", "float64", "gcnii:propagation_weight=0.5/0.9", [2]),
        **{"learning_rate": [0.5, 1e200], "dropout": [0, 0.4], "drop_edge_rate": [0, 0.2]},
        **{"batching": "seeds", **common},
    )
    assert [
        len(b) for b in together.folders[table.run_id[0]].read_json("plan.json")["batches"]
    ] == [16]
    assert ((table.status == "diverged") == (table.learning_rate > 1)).all()
    assert table.test_score.isna().equals(table.status == "diverged")
    assert table.epochs[table.status == "done"].nunique() > 1
    assert together.summary.diverged.sum() == 8

    _, alone = sweep(
        tmp_path / "alone", "float64", "gcnii", [2], learning_rate=0.5, dropout=[0, 0.4], **common
    )
    assert len(alone.records) == 2
    for run_id in alone.records:
        expected, actual = (r.arrays(run_id, "curves") for r in (alone, together))
        jax.tree.map(lambda a, e: np.testing.assert_allclose(a, e, atol=1e-9), actual, expected)
