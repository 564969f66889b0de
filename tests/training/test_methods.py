"""DropNode, consistency regularisation, Correct & Smooth, and which labels they may see."""

import dataclasses

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

import jgcn
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.plan import make_plan
from jgcn.training import methods
from jgcn.training.config import TrainConfig
from jgcn.training.device_data import DeviceData
from jgcn.training.objectives.base import objective_for
from jgcn.training.trainer import Trainer

ALL = {"drop_node_rate": 0.3, "consistency": 1, "correct_alpha": 0.7, "smooth_alpha": 0.6}


class Own(nn.Module):
    depth: int
    width: int
    num_classes: int

    @nn.compact
    def __call__(self, graph, x, train):
        return nn.Dense(self.num_classes)(jgcn.propagate(graph, x, self.depth))


class WithItsOwnRate(Own):
    drop_node_rate: float = 0.25


@pytest.fixture(scope="module")
def data():
    return jgcn.load_dataset("csbm:nodes=120:features=8", split="random:0.3/0.3/0.4")


@pytest.mark.parametrize("sparse", [False, True])
def test_drop_node_takes_whole_rows(sparse):
    x = np.random.default_rng(0).uniform(1, 2, (2000, 3)).astype("f")
    given = jgcn.SparseMatrix.from_scipy(x) if sparse else x
    found = methods.drop_nodes(given, jax.random.key(0), np.float32(0.75))
    ratios = (found.to_scipy().toarray() if sparse else found) / x
    np.testing.assert_allclose(ratios, 4.0 * (ratios[:, [0, 0, 0]] > 0), 1e-6)
    assert np.mean(ratios == 0) == pytest.approx(0.75, abs=0.03)


def test_the_consistency_term_is_grands(data, monkeypatch):
    """Each view gets its own rows dropped, and no gradient reaches the sharpened mean."""
    factors = np.random.default_rng(0).integers(2, size=(3, 120, 1)).astype("f")
    given = iter([*factors] * 2)
    monkeypatch.setattr(methods, "drop_nodes", lambda x, key, rate: x * next(given))
    settings = {"consistency": 2, "consistency_views": 3, "consistency_ramp": 10}
    config = TrainConfig.of(settings | {"drop_node_rate": 0.5, "metric": "accuracy"}, np.float32)
    trainer = Trainer(Own(1, 1, 2), objective_for("classification"), config)
    state = trainer.init(arrays := DeviceData.from_dataset(data))._replace(epoch=np.int32(3))
    (loss, _), gradients = jax.value_and_grad(trainer.loss, has_aux=True)(
        state.variables["params"], state, arrays
    )

    w, train = jax.device_get(state.variables["params"]["Dense_0"]), data.splits[0].train
    logits = data.graph.operator.to_scipy().toarray() @ (factors * data.features) @ w["kernel"]
    target = softmax(logits, 2).mean(0) ** 2
    target /= target.sum(1, keepdims=True)

    def expected(bias):
        fit = -log_softmax(logits + bias, 2)[:, train, data.labels[train]].mean()
        return fit + 2 * 0.4 * np.square(softmax(logits + bias, 2) - target).sum(2).mean()

    step = np.array([1e-5, 0])
    assert loss == pytest.approx(expected(0), rel=1e-5)
    slope = (expected(step) - expected(-step)) / 2e-5
    assert gradients["Dense_0"]["bias"][0] == pytest.approx(slope, rel=1e-3)


def test_correct_and_smooth_gives_the_scores_and_the_predictions(data):
    settings = {"epochs": 3, "correct_alpha": 0.7, "smooth_alpha": 0.6}
    run = jgcn.train(Own(1, 1, 2), data, **settings)
    train, valid, test = data.splits[0]
    a = (data.graph.operator.to_scipy().toarray() > 0) * (1 - np.eye(120))
    a /= np.sqrt(np.outer(*[a.sum(0).clip(1)] * 2))

    def spread(start, alpha, lowest):
        h = start
        for _ in range(50):
            h = np.clip(alpha * a @ h + (1 - alpha) * start, lowest, 1)
        return h

    p = softmax(run.model.apply(run.variables, data.graph, data.features, False), 1).astype(float)
    errors, truth = np.zeros_like(p), np.eye(2)[data.labels[train]]
    errors[train] = truth - p[train]
    moved = spread(errors, 0.7, -1)
    scale = abs(errors[train]).sum(1).mean() / abs(moved).sum(1, keepdims=True).clip(1e-20)
    p += np.where(scale > 1000, 1, scale) * moved
    p[train] = truth
    p = spread(p, 0.6, 0)
    np.testing.assert_allclose(run.predict(data), p / p.sum(1, keepdims=True), atol=1e-4)
    for name, nodes in (("valid_score", valid), ("test_score", test)):
        assert run.result[name] == pytest.approx(np.mean(p.argmax(1)[nodes] == data.labels[nodes]))


@pytest.mark.parametrize(
    ("task", "model", "settings"),
    [
        ("classification", jgcn.GRAND, ALL),
        ("classification", jgcn.LabelPropagation, {}),
        ("multilabel", Own, ALL),
        ("regression", Own, ALL),
        ("regression", jgcn.LabelPropagation, {}),
    ],
)
def test_no_held_out_label_reaches_the_predictions(data, task, model, settings):
    rng, held = np.random.default_rng(0), np.concatenate(data.splits[0][1:])
    labels, classes = {
        "classification": (data.labels, 2),
        "multilabel": (np.c_[data.labels, data.features[:, :2] > 0].astype(np.int32), 3),
        "regression": (np.exp(2 * data.labels + rng.normal(size=120)), 1),
    }[task]
    shuffled = labels.copy()
    shuffled[held] = rng.permutation(labels[held]) * (1000 if task == "regression" else 1)
    found = []
    for own in (labels, shuffled):
        metric = objective_for(task).default_metric
        dataset = dataclasses.replace(data, labels=own, num_classes=classes, metric=metric)
        run = jgcn.train(model(2, 8, classes), dataset, epochs=5, select="last", **settings)
        found.append((run.predict(dataset), run.result["test_score"]))
    np.testing.assert_array_equal(found[0][0], found[1][0])
    assert found[0][1] != found[1][1] and found[0][0].std(axis=0).all()


def test_a_method_that_is_off_leaves_the_run_and_its_id_alone():
    plain, off, on = (
        Grid("gcn", [2], settings, [0]).runs()[0]
        for settings in ({}, {"consistency": 0, "drop_node_rate": 0}, {"consistency": 1})
    )
    assert plain == off and plain.identity("data", "1") != on.identity("data", "1")
    (grand,), (bare,) = (Grid(m, [2], {}, [0]).runs() for m in ("grand", "grand:consistency=0"))
    assert (grand.config().consistency, bare.config().consistency) == (1, None)


def test_runs_share_a_batch_unless_a_method_is_off_in_some():
    runs = Grid("gcn", [2], {"consistency": [0, 1, 2]}, [0]).runs()
    plan = make_plan(runs, None, Execution(batching="seeds", workers=1))
    assert sorted(len(batch.runs) for batch in plan.batches) == [1, 2]


def test_a_setting_that_is_also_a_users_field_is_refused():
    (run,) = Grid([WithItsOwnRate], [2], {}, [0]).runs()
    assert (run.build(2).drop_node_rate, run.config().drop_node_rate) == (0.25, None)
    with pytest.raises(jgcn.InputError, match="Rename the field"):
        Grid([WithItsOwnRate], [2], {"drop_node_rate": 0.5}, [0]).runs()


def test_a_setting_of_a_method_that_is_off_gets_a_warning(caplog):
    Grid("gcn,label_propagation", [2], {"consistency_views": 4}, [0]).runs()
    assert "on gcn: consistency is 0" in caplog.text and "nothing to train" in caplog.text


@pytest.mark.parametrize("masks", [False, True])
def test_label_input_learns_from_the_labels_that_it_hides(data, masks):
    """The loss is that of a dense oracle, for one division of the training nodes."""
    config = TrainConfig.of({"label_input": 0.6, "metric": "accuracy"}, np.float32)
    trainer, seen = Trainer(Own(1, 1, 2), objective_for("classification"), config), []
    state = trainer.init(arrays := DeviceData.from_dataset(data, masks=masks))
    w, train = jax.device_get(state.variables["params"]["Dense_0"]), data.splits[0].train

    def watch(call, args, kwargs, context):
        seen.extend(args[1:2] * isinstance(context.module, Own))
        return call(*args, **kwargs)

    shares = []
    for epoch in range(20):
        with nn.intercept_methods(watch):
            own = state._replace(epoch=np.int32(epoch))
            loss, _ = trainer.loss(state.variables["params"], own, arrays)
        x = np.asarray(seen.pop())
        shown = np.flatnonzero(x[:, 8:].any(axis=1))
        hidden = np.setdiff1d(train, shown)
        assert set(shown) < set(train)
        np.testing.assert_array_equal(x[shown, 8:], np.eye(2)[data.labels[shown]])
        logits = data.graph.operator.to_scipy() @ x @ w["kernel"] + w["bias"]
        assert loss == pytest.approx(-log_softmax(logits, 1)[hidden, data.labels[hidden]].mean())
        shares.append(len(shown) / len(train))
    assert np.mean(shares) == pytest.approx(0.6, abs=0.06) and np.ptp(shares) > 0


def test_label_input_predicts_from_training_labels_alone(data):
    run = jgcn.train(jgcn.GCN(2, 16, 2), data, label_input=0.5, epochs=10)
    train, _, test = data.splits[0]
    shown = np.eye(2, dtype="f")[data.labels] * np.isin(range(120), train)[:, None]
    logits = run.model.apply(run.variables, data.graph, np.hstack([data.features, shown]))
    np.testing.assert_allclose(run.predict(data), softmax(logits, 1), atol=1e-5)
    assert run.result["test_score"] == pytest.approx(
        np.mean((logits.argmax(1) == data.labels)[test])
    )
