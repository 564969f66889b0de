import jax
import pytest

import jgcn
from jgcn.data.catalogue import Shape
from jgcn.ops.kernels import library
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.plan import make_plan

CORA, ARXIV = Shape(2708, 13_264, 1433, 7), Shape(169_343, 2_484_941, 128, 40)


def plan(shape, models=("gcn",), depths=(2, 4, 16), settings=None, **how):
    runs = Grid(models, depths, settings or {}, range(4)).runs()
    made = make_plan(runs, shape, Execution(**{"memory_limit": 16} | how))
    assert sorted(id(run) for batch in made.batches for run in batch.runs) == sorted(map(id, runs))
    return made


def test_a_models_own_settings_win_and_repeats_count_once():
    models = ["GCN", "gcn", "gcnii:dropout=0.1/0.2:depth=64:propagation_weight=0.5"]
    settings = {"dropout": ["0.3", "0.30"], "pair_norm_scale": [1, 2]}
    runs = Grid(models, [2, 4], settings, [0]).runs()
    found = [(run.model, run.settings["depth"], run.settings["dropout"]) for run in runs]
    assert found == [("gcn", 2, 0.3), ("gcn", 4, 0.3), ("gcnii", 64, 0.1), ("gcnii", 64, 0.2)]


def test_identity_follows_settings_data_and_version_but_not_new_defaults():
    (run,) = Grid(["gcn"], [2], {}, [0]).runs()
    (other,) = Grid(["gcn"], [2], {"weight_decay": 1e-9}, [0]).runs()
    assert (
        len(
            {
                run.identity("a", "1"),
                run.identity("b", "1"),
                run.identity("a", "2"),
                other.identity("a", "1"),
            }
        )
        == 4
    )
    older = type(run)(
        "gcn", {k: v for k, v in run.settings.items() if k not in ("stem", "min_epochs")}
    )
    assert older.identity("a", "1") == run.identity("a", "1")


def test_real_valued_settings_compile_once():
    settings = {
        "dropout": [0, 0.5],
        "learning_rate": [0.1, 0.01],
        "epochs": [5, 9],
        "width": [8, 16],
    }
    made = plan(CORA, ["gcnii:propagation_weight=0.5/0.9"], [4], settings)
    assert len({batch.program for batch in made.batches}) == 2


def test_an_accelerator_pads_only_where_it_would_idle(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    assert [(len(b.runs), b.padded) for b in plan(CORA, workers=1).batches] == [(12, True)]
    assert not any(batch.padded for batch in plan(ARXIV, workers=1).batches)
    assert not any(batch.padded for batch in plan(CORA, ["jknet"], workers=1).batches)
    assert not any(batch.padded for batch in plan(CORA, ["gcn:stop_rule=window_l2"]).batches)


@pytest.mark.skipif(not library.available(), reason="no C++ kernels")
def test_depths_share_a_program_on_the_cpus_kernels_where_padding_is_cheap():
    def programs(*arguments, **how):
        batches = plan(*arguments, **how).batches
        assert {len(batch.runs) for batch in batches} == {1}
        return {batch.deepest: (batch.depth, batch.padded) for batch in batches}

    assert programs(CORA, ["gcn"], [1, 2, 16]) == {1: (1, False), 2: (16, True), 16: (16, True)}
    assert len({batch.program for batch in plan(CORA).batches}) == 1
    assert programs(CORA, ["dgcn"], [2, 4, 32]) == {2: (4, True), 4: (4, True), 32: (32, False)}
    # Updating a dozen idle layers for thousands of epochs would take longer than compiling.
    long = programs(CORA, settings={"epochs": 2000})
    assert long == {2: (4, True), 4: (4, True), 16: (16, False)}
    apart = {depth: (depth, False) for depth in (2, 4, 16)}
    assert programs(ARXIV) == programs(CORA, ["sgc"]) == programs(CORA, ["jknet"]) == apart
    assert programs(CORA, batching="none") == programs(CORA, implementation="segment_sum") == apart


def test_memory_caps_batches_and_turns_remat_on():
    how = {"batching": "seeds", "implementation": "segment_sum", "workers": 1, "memory_limit": 2.4}
    made = plan(ARXIV, settings={"width": 128}, **how)
    assert all(batch.bytes <= 2.4e9 for batch in made.batches)
    assert {(b.depth, len(b.runs), b.remat) for b in made.batches} == {
        (2, 2, False),
        (4, 1, False),
        (16, 1, True),
    }
    assert made.workers == 1


def test_a_run_that_cannot_fit_is_refused_before_anything_is_written(tmp_path):
    data = jgcn.load_dataset("csbm:nodes=200:features=16")
    with pytest.raises(jgcn.InputError, match=r"needs [\d.]+ GB.*would fit with --width=512"):
        jgcn.run_sweep(data, "gcnii", [64], width=4096, memory_limit=1, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
