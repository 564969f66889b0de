"""Logits and gradients against PyG's layers with the same weights. It needs PyG installed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

import jgcn
from jgcn.training import methods
from jgcn.training.config import TrainConfig
from jgcn.training.objectives.base import objective_for

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric.nn")
NODES, FEATURES, WIDTH, CLASSES, DEPTH = 60, 16, 32, 5, 3


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    graph = jgcn.Graph.from_edges(*rng.integers(NODES - 1, size=(2, 150)), NODES)
    edges = torch.tensor(np.stack([graph.senders, graph.receivers])).long()
    return graph, edges, rng.normal(size=(NODES, FEATURES)).astype("f")


def called(module, weights, *inputs):
    return torch.func.functional_call(module.double(), weights, inputs, strict=True)


def convolution(name, w, h, edges, heads):
    sizes, bias = w["kernel"].shape, {"bias": w["bias"][0]} if "bias" in w else {}
    if name == "GCN":
        return called(pyg.GCNConv(*sizes), {"lin.weight": w["kernel"].T, **bias}, h, edges)
    if name == "SAGE":
        own = {
            "lin_l.weight": w["kernel"].T,
            "lin_l.bias": bias["bias"],
            "lin_r.weight": w["root"].T,
        }
        return called(pyg.SAGEConv(*sizes), own, h, edges)
    own = {"att_src": w["attention"][:1], "att_dst": w["attention"][1:], **bias}
    layer = pyg.GATConv(sizes[0], sizes[1] // heads, heads, bias=bool(bias))
    return called(layer, {"lin.weight": w["kernel"].T, **own}, h, edges)


def in_pyg(name, model, params, x, edges):
    """The layer of Luo et al., in training mode."""
    layers = [params | {"conv": params["first"]}]
    count = len(params["layers"]["conv"]["kernel"])
    layers += [jax.tree.map(lambda a, i=i: a[i], params["layers"]) for i in range(count)]
    h, functional, heads = x, torch.nn.functional, getattr(model, "heads", 0)
    for layer in layers:
        w = layer["conv"]
        new = convolution(name, w, h, edges, heads)
        new = new + h @ w["skip"] + w["skip_bias"] if "skip" in w else new
        if norm := layer.get("ln"):
            new = functional.layer_norm(new, [WIDTH], norm["scale"], norm["offset"])
        if norm := layer.get("bn"):
            new = functional.batch_norm(new, None, None, norm["scale"], norm["offset"], True)
        h = functional.elu(new) if (name, model.family) == ("GAT", "original") else new.relu()
    if "last" in params:
        return convolution(name, params["last"], h, edges, 1)
    return h @ params["head"]["kernel"] + params["head"]["bias"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GCN", {"family": "tuned", "norm": "batch", "residual": "linear"}),
        ("GCN", {"family": "tuned"}),
        ("SAGE", {"family": "tuned", "norm": "layer", "residual": "linear"}),
        ("SAGE", {"family": "ogb"}),
        ("GAT", {"family": "tuned", "norm": "layer", "residual": "linear", "heads": 1}),
        ("GAT", {"heads": 4}),
        ("GAT", {"family": "original", "heads": 8}),
    ],
)
def test_layers_equal_pygs(problem, name, options):
    graph, edges, x = problem
    model, rng = getattr(jgcn, name)(DEPTH, WIDTH, CLASSES, **options), np.random.default_rng(1)
    shapes = jax.eval_shape(model.init, jax.random.key(0), graph, x)
    variables = jax.tree.map(lambda s: rng.uniform(-0.4, 0.4, s.shape).astype("f"), shapes)

    def loss(params, x):
        logits, _ = model.apply(
            variables | {"params": params}, graph, x, True, mutable=["batch_stats"]
        )
        return jnp.sin(logits).sum(), logits

    gradients, logits = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(variables["params"], x)
    params, inputs = jax.tree.map(
        lambda a: torch.tensor(a).double().requires_grad_(), (variables["params"], x)
    )
    rows = {k: v[..., None, :] if k[-1] == "bias" else v for k, v in flatten_dict(params).items()}
    expected = in_pyg(name, model, unflatten_dict(rows), inputs, edges)
    expected.sin().sum().backward()
    np.testing.assert_allclose(logits, expected.detach(), atol=2e-5)
    jax.tree.map(
        lambda ours, theirs: np.testing.assert_allclose(ours, theirs.grad, 1e-4, 2e-4),
        *(gradients, (params, inputs)),
    )


def test_label_spreading_equals_pygs(problem):
    graph, edges, x = problem
    edges, known = edges[:, edges[0] != edges[1]], np.arange(NODES) % 4 == 0
    y = np.random.default_rng(1).integers(CLASSES, size=NODES)
    start, mask = np.eye(CLASSES, dtype="f")[y] * known[:, None], torch.tensor(known)
    expected = pyg.LabelPropagation(7, 0.9)(torch.tensor(y), edges, mask)
    np.testing.assert_allclose(
        jgcn.LabelPropagation(7).apply({}, graph, start), expected, atol=1e-6
    )

    config = TrainConfig.of({"correct_alpha": 0.8, "smooth_alpha": 0.6}, np.float32)
    outputs, objective = x[:, :CLASSES], objective_for("classification")
    found = methods.correct_and_smooth(objective, config, graph, outputs, start[:, None])
    stages, truth = pyg.CorrectAndSmooth(50, 0.8, 50, 0.6), torch.tensor(y[known])
    expected = stages.correct(torch.tensor(outputs).softmax(1), truth, mask, edges)
    np.testing.assert_allclose(
        np.exp(found), stages.smooth(expected, truth, mask, edges), atol=1e-5
    )
