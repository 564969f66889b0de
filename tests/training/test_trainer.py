import dataclasses

import jax
import numpy as np
import pytest
import scipy.special
from sklearn.metrics import f1_score, roc_auc_score

import jgcn
from jgcn.training import stopping
from jgcn.training.config import TrainConfig
from jgcn.training.streams import init_key


@pytest.fixture(scope="module")
def data():
    return jgcn.load_dataset("csbm:nodes=200:features=32:phi=0.3")


def test_scores_are_those_of_the_kept_epoch_and_patience_ends_the_run(data):
    run = jgcn.train(jgcn.GCN(2, 16, 2, family="ogb", dropout=0.5), data, patience=7, epochs=300)
    best = np.argmax(run.curves["valid_score"]) + 1
    assert (run.result["best_epoch"], run.result["epochs"]) == (best, best + 7)
    logits = np.asarray(run.model.apply(run.variables, data.graph, data.features))
    losses = -scipy.special.log_softmax(logits, axis=1)[np.arange(200), data.labels]
    for name, nodes in data.splits[0]._asdict().items():
        right = logits[nodes].argmax(1) == data.labels[nodes]
        assert run.result[f"{name}_score"] == pytest.approx(right.mean())
        if name != "test":
            assert run.curves[f"{name}_loss"][best - 1] == pytest.approx(
                losses[nodes].mean(), abs=1e-5
            )
    assert run.result["final_valid_loss"] == pytest.approx(run.curves["valid_loss"][-1])


def test_adam_with_coupled_decay_per_group_matches_numpy(float64):
    data = jgcn.load_dataset("csbm:nodes=200:features=32")
    model = jgcn.SGC(2, 4, 2, param_dtype=np.float64)
    run = jgcn.train(
        model, data, 3, epochs=5, select="last", weight_decay=0.1, input_weight_decay=0.7
    )

    train, p = data.splits[0].train, data.graph.operator.to_scipy()
    params = jax.device_get(jax.jit(model.init)(init_key(3), data.graph, data.features)["params"])
    flat = [
        np.array(params[part][kind]) for part in ("stem", "head") for kind in ("kernel", "bias")
    ]
    smoothed, mass = (p @ (p @ data.features))[train], (p @ (p @ np.ones(200)))[train]
    moments = [[0, 0] for _ in flat]
    for step in range(1, 6):
        h = smoothed @ flat[0] + np.outer(mass, flat[1])
        error = (
            scipy.special.softmax(h @ flat[2] + flat[3], 1) - np.eye(2)[data.labels[train]]
        ) / len(h)
        back = error @ flat[2].T
        gradients = smoothed.T @ back, mass @ back, h.T @ error, error.sum(0)
        for value, m, gradient, decay in zip(
            flat, moments, gradients, (0.7, 0.7, 0.1, 0.1), strict=True
        ):
            g = gradient + decay * value
            m[:] = 0.9 * m[0] + 0.1 * g, 0.999 * m[1] + 0.001 * g * g
            value -= 0.01 * m[0] / (1 - 0.9**step) / (np.sqrt(m[1] / (1 - 0.999**step)) + 1e-8)
    np.testing.assert_allclose(run.variables["params"]["stem"]["kernel"], flat[0], atol=1e-12)
    np.testing.assert_allclose(run.variables["params"]["head"]["bias"], flat[3], atol=1e-12)


def test_test_labels_change_nothing_but_the_test_score_and_seeds_pick_splits(data):
    (train, valid, test), labels = data.splits[0], data.labels.copy()
    labels[test] = 1 - labels[test]
    smaller = type(data.splits[0])(train[:60], valid[:9], test)
    flipped = dataclasses.replace(data, labels=labels, splits=(smaller, data.splits[0]))
    a, b = (jgcn.train(jgcn.GCN(1, 16, 2), d, seed=1, epochs=20) for d in (data, flipped))
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-6), a.curves, b.curves)
    assert a.result["test_score"] == pytest.approx(1 - b.result["test_score"])


SCORES = [0.1, 0.5, 0.5, 0.4, 0.3, 0.6, 0.1, 0.1, 0.1]
LOSSES = [9.0, 8.0, 7.0, 6.0, 6.4, 6.3, 6.1, 7.0, 7.0]


@pytest.mark.parametrize(
    ("select", "rule", "patience", "kept", "last"),
    [
        ("valid_score", "selected", 0, 6, 9),
        ("valid_score", "selected", 2, 2, 4),
        ("valid_loss", "selected", 2, 4, 6),
        ("valid_score", "either", 2, 6, 8),
        ("last", "window", 2, 6, 6),
        ("last", "window_l2", 2, 5, 5),
    ],
)
def test_stop_rules(select, rule, patience, kept, last):
    config = TrainConfig(select=select, patience=patience, stop_rule=rule, metric="accuracy")
    state, chosen = stopping.init(config, np.float32), None
    for epoch, (score, loss) in enumerate(zip(SCORES, LOSSES, strict=True), start=1):
        state, keep, give_up = stopping.update(config, state, score, loss, 0.1 * epoch)
        chosen = epoch if keep else chosen
        if give_up:
            break
    assert (chosen, epoch) == (kept, last)


def test_bfloat16_learns_with_float32_parameters(data):
    run = jgcn.train(
        jgcn.DGCN(2, 16, 2, family="ogb", dropout=0.2, dtype="bfloat16"), data, epochs=40
    )
    assert run.result["train_score"] > 0.7
    assert {leaf.dtype for leaf in jax.tree.leaves(run.variables)} == {np.dtype("float32")}


def test_bad_settings_are_refused(data):
    with pytest.raises(jgcn.InputError, match="Did you mean 'learning_rate'"):
        jgcn.train(jgcn.GCN(2, 8, 2), data, learningrate=1)
    with pytest.raises(jgcn.InputError, match="num_classes=2"):
        jgcn.train(jgcn.GCN(2, 8, 3), data)
    labels = data.labels.copy()
    labels[data.splits[0].valid] = 1
    with pytest.raises(jgcn.InputError, match="roc_auc is undefined"):
        jgcn.train(jgcn.GCN(2, 8, 2), dataclasses.replace(data, labels=labels), metric="roc_auc")


def test_class_weights_and_a_threshold_find_a_rare_class():
    rng = np.random.default_rng(0)
    labels = (np.arange(4000) % 100 == 0).astype(np.int32)
    features = (rng.normal(size=(4000, 4)) + 1.5 * labels[:, None]).astype(np.float32)
    split = jgcn.data.Split(*np.split(np.arange(4000), [2000, 3000]))
    data = jgcn.Dataset("rare", jgcn.Graph.from_edges([], [], 4000), features, labels, (split,), 2)
    settings = {"metric": "macro_f1", "class_weight": "balanced", "threshold": "valid"}
    run = jgcn.train(jgcn.SGC(1, 4, 2), data, epochs=60, **settings)
    logits = run.model.apply(run.variables, data.graph, features)
    predicted = np.asarray(logits[:, 1] - logits[:, 0] > run.result["cut"])
    expected = f1_score(labels[split.test], predicted[split.test], average="macro")
    assert run.result["test_score"] == pytest.approx(expected) and expected > 0.6


def test_many_tasks_are_learned_and_scored_by_roc_auc(data):
    labels = np.stack([data.labels, 1 - data.labels, data.features[:, 0] > 0], axis=1).astype(int)
    tasks = dataclasses.replace(data, labels=labels, num_classes=3, metric="roc_auc")
    run = jgcn.train(jgcn.APPNP(1, 8, 3, propagation_weight=0.3), tasks, epochs=80)
    logits, test = run.model.apply(run.variables, data.graph, data.features), data.splits[0].test
    assert run.result["test_score"] == pytest.approx(roc_auc_score(labels[test], logits[test]))
    assert run.result["train_score"] > 0.8
