"""A user's losses, optimiser and callback, against a loop that is written out here."""

import textwrap

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import jgcn
from experiments import depth_sweep
from jgcn.common.errors import Aborted
from jgcn.training.streams import init_key

EPOCHS = 6


class Layer(nn.Module):
    @nn.compact
    def __call__(self, graph, h):
        h = nn.tanh(nn.Dense(h.shape[1])(jgcn.propagate(graph, h)))
        self.sow("losses", "size", jnp.square(h).mean())
        return h


class Sowing(nn.Module):
    depth: int
    width: int
    num_classes: int
    active_depth: int | None = None
    traced_settings = ("active_depth",)

    @nn.compact
    def __call__(self, graph, x, train):
        def layer(h, _):
            return (h := Layer()(graph, h)), h

        h = nn.Dense(self.width)(x)
        self.sow("losses", "stem", 0.1 * abs(h).mean())
        h, _ = jgcn.layer_stack(self, layer, h, self.depth, active_depth=self.active_depth)
        return nn.Dense(self.num_classes)(h)


@pytest.fixture(scope="module")
def data():
    return jgcn.load_dataset("csbm:nodes=120:features=8")


def by_hand(data, optimizer, loss=optax.softmax_cross_entropy_with_integer_labels):
    """The step losses of `Sowing`, of depth 2, without Flax's collections or scan."""
    p, x, train = data.graph.operator.to_scipy().toarray(), data.features, data.splits[0].train
    params = jax.jit(Sowing(2, 8, 2).init, static_argnums=3)(init_key(0), data.graph, x, False)[
        "params"
    ]

    def total(params):
        h = x @ params["Dense_0"]["kernel"] + params["Dense_0"]["bias"][None]
        extra, own = 0.1 * abs(h).mean(), params["layers"]["Layer_0"]["Dense_0"]
        for kernel, bias in zip(own["kernel"], own["bias"], strict=True):
            h = jnp.tanh(p @ h @ kernel + bias[None])
            extra += jnp.square(h).mean()
        logits = h @ params["Dense_1"]["kernel"] + params["Dense_1"]["bias"][None]
        return loss(logits[train], data.labels[train]).mean() + extra

    def step(carry, _):
        value, gradients = jax.value_and_grad(total)(carry[0])
        updates, state = optimizer.update(gradients, carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), value

    return jax.lax.scan(step, (params, optimizer.init(params)), length=EPOCHS)[1]


def hinge(logits, labels):
    return optax.hinge_loss(logits[:, 1] - logits[:, 0], 2 * labels - 1).mean()


def spread(logits, labels, mask=True):
    return jnp.var(logits[:, 0] - labels, where=mask)


COSINE = optax.join_schedules(
    [optax.linear_schedule(0.025, 0.05, 1), optax.cosine_decay_schedule(0.05, EPOCHS - 2)], [2]
)
CASES = {
    "flags": (
        {"optimizer": "adamw", "weight_decay": 0.5, "learning_rate": 0.05, "clip_norm": 0.1}
        | {"schedule": "cosine", "warmup_epochs": 2},
        [optax.chain(optax.clip_by_global_norm(0.1), optax.adamw(COSINE, weight_decay=0.5))],
    ),
    "objects": ({"optimizer": optax.lamb(0.05), "loss": hinge}, [optax.lamb(0.05), hinge]),
    "functions": (
        {"optimizer": lambda rate: optax.noisy_sgd(rate, key=0), "loss": spread},
        [optax.noisy_sgd(0.01, key=0), lambda z, y: jnp.var(z[:, 0] - y)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_training_follows_a_loop_by_hand(data, case):
    settings, oracle = CASES[case]
    chunks = []
    run = jgcn.train(Sowing(2, 8, 2), data, epochs=EPOCHS, callback=chunks.append, **settings)
    np.testing.assert_allclose(run.curves["step_loss"], by_hand(data, *oracle), rtol=2e-4)
    assert set(run.variables) == {"params"} == set(chunks[-1].variables)
    assert [epoch for chunk in chunks for epoch in chunk.epochs] == [*range(1, EPOCHS + 1)]
    seen = np.concatenate([chunk.curves["valid_loss"] for chunk in chunks])
    assert seen.tolist() == run.curves["valid_loss"].tolist()
    assert [chunk.is_last for chunk in chunks] == [False] * (len(chunks) - 1) + [True]


def step_losses(data, **settings):
    found = {}

    def callback(chunk):
        key = chunk.settings["depth"], chunk.settings["seed"]
        found.setdefault(key, {}).update(zip(chunk.epochs, chunk.curves["step_loss"], strict=True))

    jgcn.run_sweep(data, Sowing, width=8, callback=callback, **settings)
    return found


def test_layers_that_pad_a_batch_sow_nothing(data):
    how = {"batching": "depths", "implementation": "segment_sum", "workers": 1}
    found = step_losses(data, depths=[2, 4], num_seeds=1, epochs=EPOCHS, **how)
    np.testing.assert_allclose([*found[2, 0].values()], by_hand(data, optax.adam(0.01)), rtol=2e-4)


def test_a_users_optimiser_resumes_in_a_batch(data, tmp_path):
    how = {"batching": "seeds", "implementation": "segment_sum", "workers": 1, "out": tmp_path}
    how |= {"depths": [2], "num_seeds": 2, "optimizer": optax.lamb(0.05), "loss": hinge}
    first, second = (step_losses(data, epochs=epochs, **how) for epochs in (2, EPOCHS))
    assert [*second[2, 1]] == [*range(3, EPOCHS + 1)]
    found = [*first[2, 0].values(), *second[2, 0].values()]
    np.testing.assert_allclose(found, by_hand(data, optax.lamb(0.05), hinge), rtol=2e-4)


def test_an_edited_function_never_gets_old_scores(users_folder, edit, tmp_path, capsys):
    (source := tmp_path / "source").mkdir()
    code = """
        import optax
        SMOOTHING, LATER = 0.1, 5000
        def loss(z, y): return (z[:, 1] - y) ** 2 + SMOOTHING * z[:, 0] ** 2
        def descend(rate): return optax.sgd(optax.piecewise_constant_schedule(0.1, {LATER: 0.5}))
    """
    (source / "mine.py").write_text(textwrap.dedent(code))
    users_folder(source)
    flags = ["--dataset=csbm:nodes=100:features=8", "--models=sgc", "--depths=1", "--num_seeds=1"]
    flags += ["--epochs=2", "--loss=mine.loss", "--optimizer=mine.descend", "--out=out"]

    def trains():
        assert depth_sweep.COMMAND.run(flags) == 0
        return "1 of 1 runs to train" in capsys.readouterr().err

    assert trains() and not trains()
    for old, new in (("0.1, 5000", "0.2, 5000"), ("5000", "6000")):
        edit("mine.py", old, new)
        assert trains()
    edit("mine.py", "0.2, 6000", "0.1, 5000  # As it was.")
    assert not trains()


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"optimizer": "adamm"}, "Did you mean 'adam"),
        ({"optimizer": "nowhere.f"}, "Cannot import optimizer=nowhere.f"),
        ({"optimizer": lambda rate: rate}, "no optax transformation"),
        ({"loss": "focal"}, "module.function"),
        ({"loss": lambda z: z}, "loss <lambda> fails: TypeError"),
        ({"loss": lambda z, y: z[:, 0].var()}, "third argument `mask`"),
        ({"loss": hinge, "class_weight": "balanced"}, "weigh in yours"),
        ({"callback": 3}, "function of one chunk"),
    ],
)
def test_what_cannot_work_is_refused_before_training(data, settings, message):
    with pytest.raises(jgcn.InputError, match=message):
        jgcn.train(jgcn.SGC(1, num_classes=2), data, **settings)
    with pytest.raises(jgcn.InputError, match=message):
        jgcn.run_sweep(data, "sgc", [1], **settings)


def test_a_callback_that_fails_loses_no_epoch(data, tmp_path):
    how = {"num_seeds": 1, "epochs": EPOCHS, "out": tmp_path}
    with pytest.raises(Aborted, match="callback failed: ZeroDivisionError"):
        jgcn.run_sweep(data, "sgc", [1], callback=lambda _: 1 / 0, **how)
    chunks = []
    jgcn.run_sweep(data, "sgc", [1], callback=chunks.append, **how)
    assert chunks[0].epochs[0] == 2


class Modern(nnx.Module):
    def __init__(self, features, depth, width, num_classes, rngs, dropout=0.5, penalty=0.0):
        sizes = [features, *[width] * depth]
        self.layers = nnx.List([nnx.Linear(size, width, rngs=rngs) for size in sizes[:-1]])
        self.norm, self.drop = (
            nnx.BatchNorm(width, momentum=0.5, rngs=rngs),
            nnx.Dropout(dropout, rngs=rngs),
        )
        self.head, self.penalty = nnx.Linear(width, num_classes, rngs=rngs), penalty

    def __call__(self, graph, x):
        for layer in self.layers:
            x = nnx.relu(layer(jgcn.propagate(graph, x)))
        self.sow("losses", "constant", self.penalty)
        return self.head(self.drop(self.norm(x)))


def test_an_nnx_module_sweeps_with_its_statistics_dropout_and_losses(data, tmp_path):
    jgcn.register_model("modern", Modern)
    name = "modern:penalty=0/3"
    runs = jgcn.run_sweep(data, name, [2], width=8, num_seeds=1, epochs=40, out=tmp_path)
    plain, penalised = (jgcn.load_run(tmp_path, run_id) for run_id in runs["run_id"])
    np.testing.assert_allclose(
        penalised.curves["step_loss"] - 3, plain.curves["step_loss"], atol=1e-4
    )
    assert plain.result["train_score"] > 0.8 and (np.diff(plain.curves["step_loss"]) > 0).any()
    assert plain.variables["state"]["norm"]["mean"].any()

    module = Modern(8, 2, 8, 2, nnx.Rngs(5))
    for collection in plain.variables.values():
        for path, value in jax.tree.leaves_with_path(collection):
            owner = module
            for key in (one.key for one in path):
                owner = owner[int(key)] if key.isdecimal() else getattr(owner, key)
            owner.set_value(jnp.asarray(value))
    module.eval()
    logits = nnx.capture(module, nnx.Intermediate)(data.graph, data.features)[0]
    np.testing.assert_allclose(plain.predict(data), jax.nn.softmax(logits), atol=1e-5)
