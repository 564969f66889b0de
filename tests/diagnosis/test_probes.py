import dataclasses

import numpy as np
import pytest
from sklearn import linear_model, metrics

from jgcn.diagnosis import probes
from jgcn.training.objectives.base import objective_for

ONE_CLASS, MANY = objective_for("classification"), objective_for("multilabel")

KEY = "accuracy", 0


@pytest.mark.parametrize("features", [5, 60])
def test_ridge_matches_scikit_learn(features):
    rng = np.random.default_rng(0)
    x, y, new = (
        rng.normal(size=(20, features)),
        rng.normal(size=(20, 3)),
        rng.normal(size=(7, features)),
    )
    typical = np.sum((x - x.mean(axis=0)) ** 2) / min(features, 19)
    expected = linear_model.Ridge(typical).fit(x, y).predict(new)
    np.testing.assert_allclose(probes._ridge(x, y, new, 0)[1], expected, atol=1e-9)


def test_chance_is_the_score_of_a_blind_guess():
    rng = np.random.default_rng(0)
    labels, tasks = rng.choice(3, 20000, p=[0.7, 0.2, 0.1]), rng.random((500, 2)) < [0.1, 0.8]
    blind_f1 = metrics.f1_score(labels, rng.permutation(labels), average="macro")
    assert ONE_CLASS.chance("accuracy", labels) == np.mean(labels == 0)
    assert ONE_CLASS.chance("macro_f1", labels) == pytest.approx(blind_f1, abs=0.01)
    assert MANY.chance("accuracy", tasks) == pytest.approx(np.mean(tasks == [0, 1]))
    all_yes = np.ones_like(tasks)
    assert MANY.chance("macro_f1", tasks) == pytest.approx(
        metrics.f1_score(tasks, all_yes, average="macro")
    )
    rare = (labels == 2).astype(int)
    assert ONE_CLASS.chance("average_precision", rare) == pytest.approx(
        metrics.average_precision_score(rare, np.zeros(len(rare)))
    )


@pytest.mark.parametrize("normalization", ["symmetric", "none"])
def test_probe_follows_the_signal_at_any_scale(communities, normalization):
    data = communities(0, normalization=normalization)
    found = probes.run_probes(data, [0, 2, 32, 200], [KEY])
    assert (
        found[0].scores[KEY].score
        < 0.9
        < min(found[2].scores[KEY].score, found[32].scores[KEY].score)
    )
    assert found[200].scores[KEY].score < 0.4
    assert found[200].spread < 1e-6 < found[32].spread < 0.1
    tiny = probes.run_probes(dataclasses.replace(data, features=data.features / 2**40), [32], [KEY])
    assert tiny[32].scores[KEY].score == found[32].scores[KEY].score
