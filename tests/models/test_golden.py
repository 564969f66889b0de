"""Logits, gradients and five Adam steps, against the methods' original PyTorch code."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

import jgcn
from jgcn.models.layers.pair_norm import pair_norm
from jgcn.models.registry import model_class

GOLDEN = Path(__file__).parents[1] / "golden"
PAPER = sorted(
    path.stem
    for path in GOLDEN.glob("*.npz")
    if re.fullmatch(r"(plain|ogb)_(gcn|resgcn|appnp|gcnii|dgcn)_L\d+", path.stem)
)
OTHERS = {
    "plain_sgc_L3": (jgcn.SGC, {}),
    "plain_stemgcn_L3": (jgcn.GCN, {"stem": True}),
    "plain_pairnorm_L3": (jgcn.GCN, {"stem": True, "pair_norm": "pn"}),
    "tutorial_gcn_L3": (jgcn.GCN, {"family": "original", "bias": True}),
    "orig_gcn_L2": (jgcn.GCN, {"family": "original"}),
    "orig_sgc_L2": (jgcn.SGC, {"family": "original"}),
    "orig_appnp_L10": (jgcn.APPNP, {"family": "original"}),
    "orig_gcnii_L8": (jgcn.GCNII, {"family": "original"}),
    "dagnn_L10": (jgcn.DAGNN, {}),
}
FIELDS = {"alpha": "propagation_weight", "lam": "identity_decay", "pn_scale": "pair_norm_scale"}


def build(name, golden, dtype):
    if name in OTHERS:
        cls, options = OTHERS[name]
    else:
        family, model, _ = name.split("_")
        cls, options = model_class(model), {"family": family}
    options = {**options, **{f: float(golden[k]) for k, f in FIELDS.items() if k in golden}}
    return cls(int(golden["depth"]), 8, 3, param_dtype=dtype, **options)


def arrange(golden, prefix, template):
    """The golden arrays with this prefix, laid out like the model's own variables."""
    depth, first = int(golden["depth"]), 2 if "first" in template["params"] else 1
    outer = {"first": "conv1", "last": f"conv{depth}", "bn": f"bn{first - 1}"}

    def fetch(name, shape):
        default = np.zeros(shape) if prefix == "l2" else None
        return np.broadcast_to(golden.get(f"{prefix}.{name}", default), shape)

    collection = "batch_stats" if prefix.startswith("state") else "params"
    arranged = {}
    for path, leaf in flatten_dict(template.get(collection, {})).items():
        if path[0] == "layers":
            names = [f"{path[1]}{first + i}.{path[2]}" for i in range(len(leaf))]
            value = np.reshape([fetch(name, leaf.shape[1:]) for name in names], leaf.shape)
        else:
            value = fetch(".".join([outer.get(path[0], path[0]), *path[1:]]), leaf.shape)
        arranged[path] = value.astype(leaf.dtype)
    return unflatten_dict(arranged)


def check(name, back_end, dtype):
    golden = dict(np.load(GOLDEN / f"{name}.npz"))
    graph = jgcn.Graph.from_edges(*golden["edges"].T, 30, self_loops="tutorial" not in name)
    graph = graph.with_implementation(back_end)
    model, x = build(name, golden, dtype), golden["x"].astype(dtype)
    template = jax.eval_shape(model.init, jax.random.key(0), graph, x)
    params, stats, l2 = (arrange(golden, prefix, template) for prefix in ("param", "state", "l2"))
    sizes = [value.size for key, value in golden.items() if key.startswith("param.")]
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == sum(sizes)
    adam, train = optax.adam(float(golden["lr"])), np.flatnonzero(golden["train_mask"])

    def loss(params, stats):
        variables = {"params": params, "batch_stats": stats}
        logits, new = model.apply(variables, graph, x, True, mutable=["batch_stats"])
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, golden["y"])
        return losses[train].mean(), (logits, new["batch_stats"])

    def step(state, _):
        params, stats, moments = state
        evaluated = model.apply({"params": params, "batch_stats": stats}, graph, x)
        (value, (logits, new)), grads = jax.value_and_grad(loss, has_aux=True)(params, stats)
        decayed = jax.tree.map(lambda g, c, p: g + c * p, grads, l2, params)
        updates, moments = adam.update(decayed, moments)
        record = (value, logits, grads, evaluated, stats)
        return (optax.apply_updates(params, updates), new, moments), record

    start = (params, stats, adam.init(params))
    _, (losses, logits, grads, evaluated, stats) = jax.lax.scan(step, start, length=6)

    def close(actual, expected, tolerance):
        jax.tree.map(lambda a, e: np.testing.assert_allclose(a, e, 0, tolerance), actual, expected)

    tolerance = 1e-9 if dtype == np.float64 else 1e-4
    assert logits.dtype == dtype
    close(evaluated[0], golden["logits_eval"], tolerance)
    close(logits[0], golden["logits_train"], tolerance)
    close(losses[:5], golden["losses"], tolerance)
    close(jax.tree.map(lambda g: g[0], grads), arrange(golden, "grad", template), tolerance)
    if name.startswith("ogb") and "appnp" not in name:
        # PyTorch's Adam turns rounding noise in the biases before a batch norm into steps.
        if dtype == np.float32:
            return
        tolerance = 1e-7
    close(evaluated[5], golden["logits_eval_after"], tolerance)
    close(jax.tree.map(lambda s: s[5], stats), arrange(golden, "state_after", template), tolerance)


def test_every_golden_file_is_used():
    assert {*PAPER, *OTHERS, "operators"} == {path.stem for path in GOLDEN.glob("*.npz")}


@pytest.mark.parametrize(
    ("back_end", "dtype"),
    [
        ("csr", np.float32),
        ("segment_sum", np.float64),
        pytest.param("csr", np.float64, marks=pytest.mark.slow),
        pytest.param("segment_sum", np.float32, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("name", PAPER)
def test_the_papers_models(name, back_end, dtype):
    with jax.enable_x64(dtype == np.float64):
        check(name, back_end, dtype)


@pytest.mark.parametrize("name", OTHERS)
def test_the_other_methods(float64, name):
    check(name, "auto", np.float64)


@pytest.mark.parametrize("mode", ["pn", "pn_si", "pn_scs"])
def test_pair_norm(float64, mode):
    golden = np.load(GOLDEN / "operators.npz")
    scale = float(golden["pn_scale"]) if "pn_scale" in golden else 1.0
    np.testing.assert_allclose(pair_norm(jnp.asarray(golden["x"]), mode, scale), golden[mode], 1e-9)
