import dataclasses
import itertools
import types

import numpy as np
import pytest

import jgcn
from jgcn.prediction.learner import Candidate, Stopped
from jgcn.results.folder import ResultFolder
from jgcn.search.candidates import BASELINES
from jgcn.search.options import FitOptions
from jgcn.search.problem import Problem
from jgcn.search.trial import Trial, Worker
from jgcn.search.trials import Trials
from jgcn.sweep.execution import Execution


def trials_on(features, folder, has_split=True, **execution):
    data = jgcn.load_dataset("csbm:nodes=200")
    data = dataclasses.replace(
        data, features=features.astype("f"), splits=tuple(data.splits) * has_split
    )
    return Trials(Problem.of(data, FitOptions()), folder, Execution(**execution))


@pytest.mark.parametrize("width", [3, 5])
def test_other_data_in_the_same_folder_is_scaled_anew(width):
    folder, rng = ResultFolder.in_memory(), np.random.default_rng(0)
    trials_on(rng.normal(0, 1, (200, 3)), folder).transformed("standard")
    features = rng.normal(50, 9, (200, width))
    found = trials_on(features, folder).transformed("standard")[1].features
    np.testing.assert_allclose(found, (features - features.mean(0)) / features.std(0), atol=1e-4)


def test_a_refit_that_lacks_memory_is_left_out():
    features = np.random.default_rng(0).normal(size=(200, 3))
    trials = trials_on(features, ResultFolder.in_memory(), memory_limit=1e-6)
    trial = Trial(
        6, "gcn", Candidate("gcn", "standard", 5, {"depth": 2}), 0, epochs=5, best_epoch=5
    )
    assert trials.refit(trial) == []


def test_a_forest_that_is_grown_in_steps_is_the_same():
    features = np.random.default_rng(0).normal(size=(200, 3))
    trials, name = trials_on(features, ResultFolder.in_memory(), False), list(BASELINES)[-1]
    new = Trial(5, name, BASELINES[name], 0)
    whole = trials.train(new, 6)
    expected = [trials.member(whole, run_id).variables for run_id in whole.run_ids]
    trials.discard(whole)
    assert not trials.folder.names("forests")
    stepped = trials.train(trials.train(new, 2), 6)
    np.testing.assert_equal(
        [trials.member(stepped, i).variables for i in stepped.run_ids], expected
    )
    assert stepped.score == whole.score and len(set(stepped.run_ids)) == 5


def test_a_forest_that_is_stopped_in_a_later_fold_leaves_no_files():
    features = np.random.default_rng(0).normal(size=(200, 3))
    trials, trees = trials_on(features, ResultFolder.in_memory(), False), itertools.count()
    worker = Worker(0, types.SimpleNamespace(is_set=lambda: next(trees) > 4))
    with pytest.raises(Stopped):
        trials.train(Trial(4, "forest", BASELINES["forest"], 0), 2, worker)
    assert not trials.folder.names("forests")
