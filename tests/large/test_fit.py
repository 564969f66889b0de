"""`fit` on a graph that counts as large, and on a card that its workers share."""

import io

import jax
import numpy as np
import pandas as pd
import pytest

import jgcn
from jgcn.distributed import memory
from jgcn.prediction.learner import Candidate
from jgcn.report.formats import predictions_csv
from jgcn.results.folder import ResultFolder
from jgcn.search.candidates import ON_HOPS
from jgcn.search.options import FitOptions
from jgcn.search.problem import Problem
from jgcn.search.trial import Trial
from jgcn.search.trials import Trials
from jgcn.sweep import batches
from jgcn.sweep.execution import Execution
from jgcn.training import program
from tests.search.test_schedule import simulate


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setattr("jgcn.search.problem._LARGE", 100)
    return jgcn.load_dataset("csbm:nodes=400:features=8")


@pytest.mark.parametrize("is_homophilous", [True, False])
def test_cheap_networks_come_first_and_slow_ones_take_partitions(data, monkeypatch, is_homophilous):
    monkeypatch.setattr(Problem, "is_homophilous", is_homophilous)
    problem = Problem.of(data, FitOptions(use_valid_labels=False))
    trials, clock = simulate(problem, lambda *_: 0.8, budget=2000, each=2)
    assert [trial.name for trial in trials[:4]] == ["linear", *ON_HOPS] and clock <= 2000
    assert all(trial.candidate.settings["batch_size"] for trial in trials[:4])
    assert set(problem.baselines) <= {trial.name for trial in trials}
    assert any("partitions" in trial.candidate.settings for trial in trials) == is_homophilous


def test_a_large_table_is_written_once_and_drafts_still_predict(data, tmp_path, monkeypatch):
    monkeypatch.setattr("jgcn.fitting.publishing._MOST_CELLS_OF_DRAFTS", 100)
    monkeypatch.setattr(Problem, "baselines", ["linear"])
    written, drafts, write = [], [], ResultFolder.write

    def watched(folder, name, content):
        write(folder, name, content)
        written.append(name)
        if name == "fit.json" and "predictions.csv" not in written:
            drafts.append(len(jgcn.load_predictor(folder.path).predict(data)))

    monkeypatch.setattr(ResultFolder, "write", watched)
    predictor = jgcn.fit(data, out=tmp_path, max_trials=1, workers=1, use_valid_labels=False)
    assert written.count("predictions.csv") == 1 and set(drafts) == {400}
    found = pd.read_csv(tmp_path / "predictions.csv")
    np.testing.assert_allclose(found.iloc[:, 2:4], predictor.predict().iloc[:, 2:4], rtol=1e-6)
    assert not (tmp_path / "earlier").exists()


@pytest.mark.parametrize("odd", ["plain", 'a,"b"\nc'])
def test_the_csv_reads_back(odd):
    values = np.array([1e-30, 1, 0.1], "f")
    table = pd.DataFrame({"id": ["007", odd, "=1+1"], "p,1": values, "known": [None, "a", None]})
    content = predictions_csv(table)
    found = pd.read_csv(io.BytesIO(content), dtype={"id": str, "p,1": "f"})
    assert found["id"].tolist() == ["007", odd, "'=1+1"] and found["known"].count() == 1
    np.testing.assert_array_equal(found["p,1"], values)
    assert (b"\n007," in content) == (odd == "plain")


def network(number, features):
    return Trial(number, "gcn", Candidate("gcn", features, 2, {"depth": 1}), 0)


def test_a_trial_compiles_before_its_turn_and_frees_the_others_features(data, monkeypatch):
    monkeypatch.setattr("jgcn.search.trials._MOST_KEPT_CELLS", 0)
    problem, held = Problem.of(data, FitOptions(use_valid_labels=False)), []
    trials = Trials(problem, ResultFolder.in_memory(), Execution(workers=1), shared_devices=1)

    def noting(name, function):
        return lambda *a: held.append((name, trials._turns[0].locked())) or function(*a)

    monkeypatch.setattr(program, "_compiled", noting("compile", program._compiled))
    monkeypatch.setattr(batches, "Training", noting("train", batches.Training))
    assert trials.train(network(0, "compact"), 2).epochs == 2
    assert held == [("compile", False), ("compile", False), ("train", True)]

    def on_devices():
        shape = trials.transformed("compact")[1].features.shape
        return sum(array.shape == shape for array in jax.live_arrays())

    before = on_devices()
    trials.train(network(1, "standard"), 2)
    assert on_devices() < before


def test_running_out_of_memory_ends_a_trial_and_moves_a_prediction_to_the_host(data, monkeypatch):
    devices = []

    def exhausted(*_):
        devices.append(jax.config.values["jax_default_device"])
        if len(devices) < 3:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return "done"

    trials = Trials(Problem.of(data, FitOptions()), ResultFolder.in_memory(), Execution())
    monkeypatch.setattr(trials, "transformed", exhausted)
    assert trials.train(network(0, "compact"), 2).error == "It ran out of memory."
    assert memory.wherever_it_fits(exhausted) == "done"
    assert devices[1:] == [None, jax.devices("cpu")[0]]
