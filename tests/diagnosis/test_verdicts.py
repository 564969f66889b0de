"""Constructed cases of each kind, trained and diagnosed from end to end."""

import dataclasses
import json

import flax.linen as nn
import numpy as np
import pytest

import jgcn
from jgcn.common.errors import InputError
from jgcn.diagnosis import diagnose

GRAPHS_AND_SEEDS = [(0, 0), (1, 5)]


class Silent(nn.Module):
    """A user's model that sows nothing and names nothing as ours do."""

    depth: int
    width: int
    num_classes: int

    @nn.compact
    def __call__(self, graph, x, train):
        return nn.Dense(self.num_classes)(
            jgcn.propagate(graph, nn.Dense(self.width)(x), self.depth)
        )


class PerEdge(Silent):
    """It has a parameter for each edge, so it runs on one graph alone."""

    @nn.compact
    def __call__(self, graph, x, train):
        gates = self.param("gates", nn.initializers.ones, graph.senders.shape)
        return nn.Dense(self.num_classes)(jgcn.propagate(graph, x, self.depth)) * gates.mean()


jgcn.register_model("silent", Silent)
jgcn.register_model("per_edge", PerEdge)


def findings(data, folder, models, first_seed=0, longer_epochs=None, **settings):
    settings = {"width": 16, "epochs": 100, "dropout": 0.0, "num_seeds": 2} | settings
    jgcn.run_sweep(data, models, [2], first_seed=first_seed, out=folder, **settings)
    document = diagnose(data, folder, longer_epochs=longer_epochs)
    return {(found["model"], found["depth"]): found for found in document["findings"]}


@pytest.fixture(scope="module", params=GRAPHS_AND_SEEDS)
def found(request, communities, tmp_path_factory):
    graph, seed = request.param
    models = "gcn,gcn:depth=32:epochs=5,sgc:depth=200,appnp:depth=200:learning_rate=1e-6:epochs=5"
    return findings(communities(graph), tmp_path_factory.mktemp("sweep"), models, seed, 40)


def test_shallow_model_on_an_easy_graph_fits_and_generalises(found):
    assert found["gcn", 2]["verdict"] == "fits and generalises"
    assert found["gcn", 2]["evidence"]["longer_epochs"] is None


def test_long_propagation_on_a_dense_graph_is_over_smoothed(found):
    evidence = found["sgc", 200]["evidence"]
    assert found["sgc", 200]["verdict"] == "over-smoothed"
    assert evidence["probe_score"] <= evidence["valid_chance"] < 0.9 < evidence["reference_score"]


def test_deep_gcn_stopped_early_is_under_trained_though_it_looks_smooth(found):
    deep = found["gcn", 32]
    assert deep["verdict"] == "under-trained"
    assert deep["layers"]["relative_subspace_distance"]["after"][-1] < 0.01
    assert deep["evidence"]["probe_score"] > 0.9
    assert deep["evidence"]["longer_epochs"] == 40
    assert {len(values) for stages in deep["layers"].values() for values in stages.values()} == {32}


def test_model_with_a_path_around_is_not_blamed_on_propagation(found):
    assert found["appnp", 200]["evidence"]["probe_spread"] < 1e-6
    assert found["appnp", 200]["verdict"] == "under-trained"


def test_training_changes_the_layers_from_the_runs_own_initialisation(found):
    trained, barely = (
        found[key]["layers"]["mad_neighbors"] for key in (("gcn", 2), ("appnp", 200))
    )
    assert not np.allclose(trained["before"], trained["after"], rtol=0.05)
    np.testing.assert_allclose(barely["before"], barely["after"], rtol=1e-3)


@pytest.mark.parametrize(("graph", "seed"), GRAPHS_AND_SEEDS)
def test_wide_model_on_shuffled_labels_over_fits(communities, tmp_path, graph, seed):
    found = findings(communities(graph, shuffled=True), tmp_path, "gcn", seed, width=128)
    assert found["gcn", 2]["verdict"] == "over-fitting"


def test_where_edges_say_nothing_the_advice_is_to_leave_the_graph_out(communities, tmp_path):
    data = communities(0, shuffled=True)
    data = dataclasses.replace(data, features=data.features + 4 * np.eye(3, 48)[data.labels])
    found = findings(data, tmp_path, "gcn", longer_epochs=0)["gcn", 2]
    assert (found["verdict"], found["cause"]) == ("over-smoothed", "the features alone do better")
    assert found["advice"].startswith("Leave the graph out: --models=mlp:")


def test_diverged_runs_are_under_trained(communities, tmp_path):
    found = findings(communities(0), tmp_path, "gcn", learning_rate=1e30)["gcn", 2]
    assert (found["verdict"], found["cause"]) == ("under-trained", "diverged")
    assert "2 of 2 runs diverged" in found["reasons"][0]


def test_test_labels_have_no_effect(communities, tmp_path):
    data = communities(0)
    labels, test = data.labels.copy(), data.splits[0].test
    labels[test] = np.random.default_rng(0).integers(3, size=len(test))
    both = [
        findings(own, tmp_path / name, "gcn", epochs=2, longer_epochs=30)["gcn", 2]
        for name, own in (("true", data), ("scrambled", dataclasses.replace(data, labels=labels)))
    ]
    assert both[0].pop("run_ids") != both[1].pop("run_ids")
    assert both[0] == both[1]
    assert both[0]["cause"] == "longer training validates better"
    stored = json.loads((tmp_path / "true/diagnosis.json").read_text())
    assert (stored["version"], stored["findings"][0]["evidence"]) == (1, both[0]["evidence"])
    with pytest.raises(InputError, match="trained on other data"):
        diagnose(data, tmp_path / "scrambled")


def test_users_model_without_hidden_states_on_multi_label_data(communities, tmp_path):
    data = communities(0)
    tasks = (data.labels[:, None] == np.arange(3)).astype(np.int32)
    data = dataclasses.replace(data, labels=tasks, metric="roc_auc")
    found = findings(data, tmp_path, "silent:depth=2/200", num_seeds=1, longer_epochs=0)
    assert found["silent", 2]["verdict"] == "fits and generalises"
    assert found["silent", 200]["verdict"] == "over-smoothed"
    assert list(found["silent", 2]["layers"]) == ["gradient_norm"]


def test_users_model_that_needs_its_edges_has_no_score_without_them(communities, tmp_path):
    found = findings(communities(0), tmp_path, "per_edge", num_seeds=1, longer_epochs=0)
    assert found["per_edge", 2]["evidence"]["edgeless_score"] is None
    assert found["per_edge", 2]["verdict"] == "fits and generalises"


def test_directed_graph_has_no_spectral_measure(communities, tmp_path):
    data = communities(0, symmetrize="none")
    found = findings(data, tmp_path, "gcn", num_seeds=1, metric="macro_f1")["gcn", 2]
    assert found["verdict"] == "fits and generalises"
    assert list(found["layers"]) == ["mad_neighbors", "effective_rank", "gradient_norm"]
