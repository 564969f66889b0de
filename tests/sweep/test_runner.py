"""What is kept between calls, and what is not."""

import flax.linen as nn
import jax
import numpy as np
import pytest

import jgcn
from jgcn.results.folder import ResultFolder
from jgcn.sweep.grid import Grid
from jgcn.sweep.runner import Runner
from jgcn.training import objectives
from jgcn.training.device_data import DeviceData
from jgcn.training.program import Program

GAIN = {"value": 1.0}


class Scaled(nn.Module):
    depth: int
    width: int
    num_classes: int

    @nn.compact
    def __call__(self, graph, x, train):
        return nn.Dense(self.num_classes)(x * np.full(x.shape[1], GAIN["value"], "f"))


@pytest.fixture(scope="module")
def data():
    return jgcn.load_dataset("csbm:nodes=100:features=8")


def forbid_compiling_and_copying(monkeypatch):
    monkeypatch.delattr(Program, "_trace")
    monkeypatch.delattr(DeviceData, "from_dataset")


def test_a_runner_resumes_in_memory_and_compiles_once(data, monkeypatch, caplog):
    def runs(epochs, seeds=(0,)):
        return Grid("gcn", [2], {"epochs": epochs, "width": 4}, seeds).runs(warn=False)

    unbroken = jgcn.train(jgcn.GCN(2, 4, 2, dropout=0.5), data, epochs=9)
    runner = Runner(data, folder=ResultFolder.in_memory())
    runner.run(runs(4))
    forbid_compiling_and_copying(monkeypatch)
    caplog.set_level("INFO", "jgcn")
    results = runner.run(runs(9, seeds=(0, 1)))
    assert caplog.text.count("resumes from epoch 4") == 1
    found = results.arrays(results.runs.run_id[0], "curves")["train_loss"]
    np.testing.assert_allclose(found, unbroken.curves["train_loss"], atol=1e-6)
    assert runner.plan(runs(9)).left == 0


@pytest.mark.parametrize("cls", [jgcn.GCN, Scaled])
def test_a_second_train_compiles_nothing(data, monkeypatch, cls):
    first = jgcn.train(cls(2, 4, 2), data, epochs=3)
    forbid_compiling_and_copying(monkeypatch)
    assert (
        jgcn.train(cls(2, 4, 2), data, epochs=3).result["train_loss"] == first.result["train_loss"]
    )
    other = jgcn.train(cls(2, 4, 2), data, seed=1, epochs=4, learning_rate=0.1)
    assert other.result["epochs"] == 4 and other.result["train_loss"] != first.result["train_loss"]


def test_a_kept_program_is_not_used_for_other_code_data_or_settings(data, monkeypatch):
    def loss(data=data, **settings):
        return jgcn.train(Scaled(1, 4, 2), data, epochs=2, **settings).result["train_loss"]

    first = loss()
    assert loss(optimizer="sgd") != first
    assert loss(jgcn.load_dataset("csbm:nodes=120:features=4")) != first
    monkeypatch.setitem(GAIN, "value", 0.0)
    assert loss() == pytest.approx(np.log(2), abs=2e-3) != first


def test_no_program_is_kept_for_a_model_that_calls_back(data):
    class Calling(Scaled):
        gain: float = 1.0

        @nn.compact
        def __call__(self, graph, x, train):
            return nn.Dense(2)(jax.pure_callback(lambda x: x * self.gain, x, x))

    losses = [jgcn.train(Calling(1, 4, 2, g), data, epochs=1).result["train_loss"] for g in (1, 50)]
    assert losses[0] != pytest.approx(losses[1])


def test_run_sweep_takes_classes(data):
    class Local(Scaled):
        pass

    options = {"num_seeds": 1, "epochs": 1}
    table = jgcn.run_sweep(data, [jgcn.SGC, Local, "sgc"], [1], **options)
    assert list(table.status) == ["done", "done"] and table.model[1].endswith(".Local")
    assert list(jgcn.run_sweep(data, jgcn.SGC, [1], **options).run_id) == [table.run_id[0]]
    with pytest.raises(jgcn.InputError, match="is not a model"):
        jgcn.run_sweep(data, [jgcn.SGC(1)], [1])


def test_a_metric_where_lower_is_better_turns_every_choice_round(data, tmp_path, monkeypatch):
    monkeypatch.setitem(objectives.METRICS, "accuracy", objectives.Metric("accuracy", False))
    table = jgcn.run_sweep(
        data, "sgc", [1], num_seeds=2, epochs=30, learning_rate=[1e-6, 0.05], out=tmp_path
    )
    run, means = jgcn.load_run(tmp_path), table.groupby("learning_rate").valid_score.mean()
    assert means.nunique() == 2 and run.settings["learning_rate"] == means.idxmin()
    assert run.result["valid_score"] == pytest.approx(run.curves["valid_score"].min())
    assert (
        run.result["valid_score"] == table.valid_score[table.learning_rate == means.idxmin()].min()
    )
