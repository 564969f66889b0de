"""The fused kernels against their twins in plain JAX, through whole models."""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jgcn
from jgcn.common import settings
from jgcn.models.families import RESIDUALS
from jgcn.models.norms import NORMS
from jgcn.models.registry import BUILT_IN, model_class
from jgcn.ops import fused_dense, fused_mix, fused_wide
from jgcn.ops.executor import Executor
from jgcn.ops.hashing import hash_key
from jgcn.ops.kernels import library
from jgcn.ops.layer import Aggregation, Layer, Term
from jgcn.ops.rows import ALL_ROWS, Targets, hops_to, traced_hops_to
from jgcn.training import compiling
from tests.speed import IS_SLOW, slow_but

pytestmark = pytest.mark.skipif(not library.has_dense(), reason="no AVX2 or NEON")
NODES = 1601  # Two tasks, and a last block with an odd number of rows.


@pytest.fixture(scope="module")
def problem():
    """A directed graph so sparse that the first layers reach some of the nodes only."""
    rng = np.random.default_rng(0)
    senders, receivers = rng.integers(NODES, size=(2, 3 * NODES))
    graph = jgcn.Graph.from_edges(senders, receivers, NODES, rng.uniform(1, 2, 3 * NODES), "none")
    nodes = rng.choice(NODES, 25, replace=False)
    targets = Targets(nodes, hops_to(graph, nodes))
    assert 100 < np.sum(targets.hops <= 2) < NODES / 2
    return graph, rng.normal(size=(NODES, 16)).astype(np.float32), targets


def drawn(model, graph, x):
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(model.init, jax.random.key(0), graph, x)
    ranges = {"params": (-0.5, 0.5), "batch_stats": (0.5, 1)}
    return {
        name: jax.tree.map(
            lambda s, r=r: rng.uniform(*r, s.shape).astype("f"), shapes.get(name, {})
        )
        for name, r in ranges.items()
    }


def lowered(model, problem, fused):
    """Logits, statistics, and the gradients of the parameters, X, P and each real setting.

    The twin has no kernel, and computes every row.
    """
    graph, x, targets = problem
    graph = graph if fused else graph.with_implementation("segment_sum")
    if is_sparse := isinstance(x, jgcn.SparseMatrix):
        x = dataclasses.replace(x, implementation=graph.operator.implementation)
    declared = settings.declared(type(model))
    real = {n: getattr(model, n) for n in declared if declared[n].traced and "dropout" not in n}
    real = {n: np.float32(value) for n, value in real.items() if value}

    def everything(variables, graph, x):
        def logits(params, values, features, fields, train):
            own = dataclasses.replace(graph, operator=graph.operator.with_values(values))
            nodes = (targets if train else targets.nodes) if fused else None
            found, statistics = model.clone(**fields).apply(
                {**variables, "params": params},
                *(own, x.with_values(features) if is_sparse else features, train, nodes),
                rngs={"dropout": hash_key(3)},
                mutable=["batch_stats"],
            )
            found = found if fused else found[targets.nodes]
            return jnp.sin(found).sum(), (found, statistics)

        inputs = variables["params"], graph.operator.values, x.values if is_sparse else x, real
        return jax.grad(logits, (0, 1, 2, 3), has_aux=True)(*inputs, True), logits(*inputs, False)[
            1
        ]

    arguments = drawn(model, graph, x), graph, x
    return jax.jit(everything).lower(*arguments), arguments


def result(program, arguments):
    return compiling.compiled(program, jax.devices()[0], compiling.FOR_ONE_CALL)(*arguments)


def assert_close(actual, expected, tolerance=2e-5):
    def close(a, e):
        np.testing.assert_allclose(a, e, 0, tolerance * max(np.abs(e).max(initial=0), 1))

    jax.tree.map(close, actual, expected)


def switches(cls):
    """All of them with JGCN_SLOW set. Otherwise GCN's, and the other models share them out.

    `tests/models/test_golden.py` has each family of the paper's models on the kernels.
    """
    if IS_SLOW:
        return itertools.product(cls.families, NORMS, RESIDUALS)
    pairs = list(itertools.zip_longest(NORMS[1:], RESIDUALS[1:]))
    turn = [*map(model_class, BUILT_IN)].index(cls) % len(pairs)
    families = [(family, None, None) for family in cls.families]
    if cls is jgcn.GCN:
        return [*families, *(("plain", *pair) for pair in pairs)]
    return (
        [families[-1], ("plain", *pairs[turn])]
        if cls is jgcn.GAT
        else [(families[-1][0], *pairs[turn])]
    )


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_model_family_norm_and_residual_equals_its_plain_twin(problem, name):
    cls, seen = model_class(name), set()
    heads = {"heads": 2} if hasattr(cls, "heads") else {}  # Narrower heads are not fused.
    if cls is jgcn.GIN:  # Its plain sums would give logits whose sine float32 cannot resolve.
        problem = dataclasses.replace(problem[0], weights=problem[0].weights / 5), *problem[1:]
    for family, norm, residual in switches(cls):
        model = cls(3, 16, 5, family=family, norm=norm, residual=residual, dropout=0.3, **heads)
        program, arguments = lowered(model, problem, fused=True)
        if (text := program.as_text()) in seen:  # The switch has no place in this model.
            continue
        seen.add(text)
        assert any(f"jgcn_{kernel}" in text for kernel in ("csr_mix", "dense", "attention"))
        twin = lowered(model, problem, fused=False)
        assert "jgcn_" not in twin[0].as_text()
        assert_close(result(program, arguments), result(*twin))


def test_mixing_rows_wide_enough_for_strips():
    rng = np.random.default_rng(0)
    graph = jgcn.Graph.from_edges(*rng.integers(3000, size=(2, 45_000)), 3000)
    h, anchor = rng.normal(size=(2, 3000, 523)).astype(np.float32)
    mixed = jax.jit(fused_mix.mix)(graph.operator, h, anchor, 0.3, ALL_ROWS)
    expected = 0.3 * (graph.operator.to_scipy() @ h) + 0.7 * anchor
    np.testing.assert_allclose(mixed, expected, atol=1e-5)


class TwoHops(jgcn.GCN):
    """Breaks what row skipping assumes, in two ways, and so must not inherit it."""

    def forward(self, ops, x):
        def layer(ops, h, _):
            h = ops.convolve(ops.propagate(h - h.mean(axis=0)))
            return h, h

        return ops.head(ops.stack(layer, x)[0])


@pytest.mark.parametrize(
    "model",
    [
        jgcn.GCN(3, 32, 5, dropout=0.3, bias=True, stem=True),
        jgcn.GCN(3, 128, 5, dropout=0.5),  # Wide enough to skip what the mask drops.
        jgcn.GCN(4, 32, 5, dropout=0.3, family="ogb", active_depth=3),
        jgcn.GCN(3, 16, 5, pair_norm="pn"),
        jgcn.GCN(3, 20, 5),
        jgcn.ResGCN(3, 16, 5, dropout=0.5, drop_edge_rate=0.3, remat=True),
        jgcn.GCNII(4, 48, 5, dropout=0.6, family="original", active_depth=3, kernel_weight=0.4),
        jgcn.DGCN(3, 16, 5, own_weight=0.5, stem_relu=True, head_dropout=0.2, stem_dropout=0.1),
        jgcn.JKNet(3, 16, 5, jump="max"),
        jgcn.GAT(3, 32, 5, heads=4, family="tuned", norm="layer", residual="linear", dropout=0.3),
        jgcn.GAT(3, 16, 5, heads=1, family="ogb", active_depth=2),
        TwoHops(2, 16, 5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_options_equal_their_twins(problem, model):
    program, arguments = lowered(model, problem, fused=True)
    kernel = "attention_backward" if isinstance(model, jgcn.GAT) else "csr_mix"
    assert f"jgcn_{kernel}" in program.as_text()
    assert_close(result(program, arguments), result(*lowered(model, problem, fused=False)))


@pytest.mark.parametrize(
    ("rows", "inputs", "width"), [(1, 256, 16), (1601, 301, 112), (122, 258, 64), (1601, 301, 128)]
)
@pytest.mark.parametrize("zeros", [False, True])
def test_the_product_of_wide_features(rows, inputs, width, zeros):
    rng = np.random.default_rng(0)
    sizes = (rows, inputs), (inputs, width), (rows, width)
    x, kernel, cotangent = (rng.normal(size=size).astype("f") for size in sizes)
    if zeros:  # From rows without any, to rows of nothing else.
        x *= rng.random(x.shape) > np.linspace(0, 1, rows)[:, None]
    found, pull_back = jax.vjp(lambda kernel: fused_wide.product(x, kernel), kernel)
    assert_close((found, *pull_back(cotangent)), (x @ kernel, x.T @ cotangent))


@pytest.mark.parametrize(("norm", "width"), [("batch", 64), ("layer", 128)])
def test_the_zeros_of_a_linear_residual_are_skipped_without_a_change(problem, norm, width):
    model = jgcn.GCN(2, width, 5, family="tuned", norm=norm, residual="linear", dropout=0.3)
    assert_close(*(result(*lowered(model, problem, fused)) for fused in (True, False)))


def test_a_layer_takes_that_product(problem):
    graph, x, targets = problem
    model, wide = jgcn.SAGE(1, 16, 5, norm="layer"), (graph, np.tile(x / 9, 17)[:, 3:], targets)
    fused, twin = (lowered(model, wide, fused) for fused in (True, False))
    assert "jgcn_wide_forward" in fused[0].as_text()
    assert_close(result(*fused), result(*twin))


def ragged_models():
    tuned = {"family": "tuned", "residual": "linear", "dropout": 0.3}
    yield jgcn.GCN(2, 50, 5, norm="layer", **tuned)
    for width in (9, 24, 50, 100):
        models = [
            jgcn.GCN(3, width, 5, dropout=0.5),
            jgcn.GCN(2, width, 5, norm="batch", **tuned),
            jgcn.GCNII(2, width, 5, dropout=0.5),
            jgcn.DGCN(2, width, 5, family="ogb", dropout=0.3),
            jgcn.SAGE(2, width, 5, norm="layer", dropout=0.3),
        ]
        yield from (pytest.param(model, marks=pytest.mark.slow) for model in models)


@pytest.mark.parametrize(
    "model", list(ragged_models()), ids=lambda model: f"{type(model).__name__}-{model.width}"
)
def test_any_width_is_fused_and_equals_its_twin(problem, model):
    graph, x, targets = problem
    fused, twin = (lowered(model, (graph, x[:, :13], targets), fused) for fused in (True, False))
    assert "jgcn_dense_forward" in fused[0].as_text()
    assert_close(result(*fused), result(*twin))


@pytest.mark.parametrize(("features", "width"), [(13, 64), (16, 16), (301, 32)])
def test_a_layer_sums_any_number_of_terms(problem, features, width):
    """Along the edges, against them, and from the node itself."""
    forwards, rng = problem[0], np.random.default_rng(0)
    p = forwards.operator.to_scipy()
    backwards = jgcn.Graph.from_scipy(p, symmetrize="none", self_loops=False, normalization="none")
    x, cotangent = (rng.normal(size=(NODES, size)).astype("f") for size in (features, width))
    kernels = rng.normal(size=(3, features, width)).astype("f") / 9

    def layer(kernels, x):
        aggregations = Aggregation(forwards), Aggregation(backwards), None
        terms = tuple(Term(x, *pair) for pair in zip(aggregations, kernels, strict=True))
        executor = Executor.of(forwards, "float32", in_plain_jax=False)
        return executor.run(Layer(terms, activation=jax.nn.relu))

    factors = np.stack([p @ x, p.T @ x, x]).astype(float)
    total = np.einsum("tni,tiw->nw", factors, kernels)
    gradient = np.einsum("tni,nw->tiw", factors, cotangent * (total > 0))
    found, pull_back = jax.vjp(jax.jit(layer), kernels, x)
    assert_close((found, pull_back(cotangent)[0]), (np.maximum(total, 0), gradient))
    kernel = "wide" if features > 256 else "dense"
    assert f"jgcn_{kernel}_forward" in jax.jit(layer).lower(kernels, x).as_text()


@pytest.mark.parametrize("model", [jgcn.DGCN(2, 16, 5), jgcn.GCN(2, 16, 5)], ids=["DGCN", "GCN"])
def test_as_many_nodes_as_the_graph_has_come_in_the_order_asked_for(problem, model):
    graph, x, _ = problem
    variables, nodes = drawn(model, graph, x), np.random.default_rng(0).permutation(NODES)
    apply = jax.jit(model.apply)
    assert_close(apply(variables, graph, x, nodes=nodes), apply(variables, graph, x)[nodes])


@pytest.mark.parametrize("norm", ["none", "batch"])
def test_grand_averages_sparse_features_in_strips(problem, norm):
    graph, _, targets = problem
    x = scipy.sparse.random_array((graph.num_nodes, 150), density=0.1, dtype="f", rng=0)
    model = jgcn.GRAND(3, 16, 5, mean_dropout=0.3, norm=norm)
    x = jgcn.SparseMatrix.from_scipy(x)
    variables = drawn(model, graph, x)

    def loss(params, graph):
        options = {"rngs": {"dropout": hash_key(3)}, "mutable": ["batch_stats"]}
        logits, _ = model.apply({**variables, "params": params}, graph, x, True, **options)
        return jnp.sin(logits).sum(), logits

    step, params = jax.jit(jax.grad(loss, has_aux=True)), variables["params"]
    assert "jgcn_power_mean" in step.lower(params, graph).as_text()
    assert_close(step(params, graph), step(params, graph.with_implementation("segment_sum")))
    wide = graph, x, targets  # With gradients for X and P too.
    assert_close(*(result(*lowered(model, wide, fused)) for fused in (True, False)))


@pytest.mark.parametrize("family", ["plain", "ogb"])
def test_the_backward_kernel_serves_a_plain_call(problem, family):
    graph, x, _ = problem
    model = jgcn.GCNII(2, 16, 5, family=family)

    def loss(variables):
        return model.apply(variables, graph, x, True, mutable=["batch_stats"])[0].sum()

    text = jax.jit(jax.grad(loss)).lower(drawn(model, graph, x)).as_text()
    assert "jgcn_dense_backward" in text


@pytest.mark.parametrize("name", ["propagation_weight", "dropout"])
def test_a_value_per_column_is_not_taken_for_a_scalar(problem, name):
    graph, x, _ = problem
    model = jgcn.GCNII(2, 16, 5, **{name: np.linspace(0.1, 0.9, 16, dtype="f")[None]})
    apply = jax.jit(lambda *a: model.apply(*a, True, rngs={"dropout": hash_key(0)}))
    graphs = graph, graph.with_implementation("segment_sum")
    assert_close(*(apply(drawn(model, graph, x), own, x) for own in graphs))


def _along(function, v):
    return jax.jvp(function, (v,), (jax.tree.map(jnp.cos, v),))[1]


def _size(tree):
    return sum(jnp.sum(jnp.sin(leaf)) for leaf in jax.tree.leaves(tree))


def _twice(v):
    return jax.tree.map(lambda a: jnp.stack([a, 0.9 * a]), v)


TRANSFORMS = {
    "forward": _along,
    "forward over reverse": lambda f, v: _along(jax.grad(f), v),
    "reverse over reverse": lambda f, v: jax.grad(lambda v: _size(jax.grad(f)(v)))(v),
    "reverse over forward": lambda f, v: jax.grad(lambda v: _along(f, v))(v),
    "jacfwd": lambda f, v: jax.jacfwd(lambda s: f(jax.tree.map(lambda a: a * s.prod(), v)))(
        jnp.ones(2)
    ),
    "vmap of grad": lambda f, v: jax.vmap(jax.grad(f))(_twice(v)),
    "grad of vmap": lambda f, v: jax.grad(lambda v: jax.vmap(f)(v).sum())(_twice(v)),
    "checkpoint": lambda f, v: jax.grad(jax.checkpoint(f))(v),
}


@pytest.mark.parametrize(
    "transform",
    slow_but(
        [
            "forward over reverse",
            "reverse over reverse",
            "vmap of grad",
            "grad of vmap",
            "checkpoint",
        ],
        TRANSFORMS,
    ),
)
def test_transformations_lose_no_term(problem, transform):
    """Through training, the statistics that it leaves, and evaluation; in the dropout rate too."""
    graph, x, targets = problem
    model, found = jgcn.GCNII(2, 16, 5, family="ogb"), []
    variables = drawn(model, graph, x)
    for own in (graph, graph.with_implementation("segment_sum")):

        def loss(inputs, own=own):
            params, alpha, rate = inputs
            tuned, rngs = model.clone(propagation_weight=alpha), {"dropout": hash_key(0)}
            logits, statistics = tuned.clone(dropout=rate).apply(
                variables | {"params": params}, own, x, True, rngs=rngs, mutable=["batch_stats"]
            )
            later = tuned.apply(statistics | {"params": params}, own, x, nodes=targets.nodes)
            return jnp.sin(logits).mean() + jnp.sin(later).mean()

        inputs = variables["params"], np.float32(0.7), np.float32(0.25)
        program = jax.jit(functools.partial(TRANSFORMS[transform], loss)).lower(inputs)
        found.append(result(program, [inputs]))
    assert_close(*found, tolerance=2e-4)


def test_second_derivatives_through_the_backward_kernel_and_skipped_rows(problem):
    graph, x, targets = problem
    model = jgcn.GCN(3, 16, 5)
    variables = drawn(model, graph, x)

    def curvature(graph, inputs):
        def loss(inputs):
            return jnp.sin(model.apply(inputs[0], graph, inputs[1], nodes=targets.nodes)).sum()

        return [TRANSFORMS[f"{mode} over reverse"](loss, inputs) for mode in ("forward", "reverse")]

    graphs = graph, graph.with_implementation("segment_sum")
    assert_close(*(jax.jit(curvature)(own, (variables, x)) for own in graphs), tolerance=2e-4)


def test_export_and_shard_map_need_no_kernel_of_the_layer(problem):
    graph, x, _ = problem
    model = jgcn.MLP(2, 16, 5)
    variables = drawn(model, graph, x)
    expected = model.apply(variables, graph, x)  # Eagerly.
    exported = jax.export.export(jax.jit(lambda x: model.apply(variables, graph, x)))(x)
    assert_close(exported.call(x), expected)
    mesh, split = (
        jax.sharding.Mesh(jax.devices()[:1], "copies"),
        jax.sharding.PartitionSpec("copies"),
    )
    mapped = jax.shard_map(
        lambda x: model.apply(variables, graph, x[0])[None],
        mesh=mesh,
        in_specs=split,
        out_specs=split,
    )
    assert_close(mapped(x[None])[0], expected)


@pytest.mark.parametrize("depth", [1, 3, 50])
def test_the_search_for_hops_matches_scipy(problem, depth):
    graph, _, targets = problem
    found = traced_hops_to(graph, jnp.asarray(np.tile(targets.nodes, 2)), depth)
    np.testing.assert_array_equal(found, np.minimum(targets.hops, depth))


def test_variance_survives_a_mean_far_above_it():
    s = (1000 + np.random.default_rng(2).normal(size=(NODES, 16))).astype(np.float32)
    identity, norm = np.eye(16, dtype="f"), np.ones((2, 16), "f")
    _, moments = fused_dense.dense(s, identity, norm[0], None, ALL_ROWS, norm, 1e-5)
    np.testing.assert_allclose(moments, [s.mean(0, np.float64), s.var(0, np.float64)], 1e-5)


def test_nan_is_not_swallowed_by_the_relu():
    s, bias = np.full((3, 16), np.nan, "f"), np.zeros(16, "f")
    out, _ = fused_dense.dense(s, np.eye(16, dtype="f"), bias, None, ALL_ROWS)
    assert np.isnan(out).all()


def test_mix_on_a_hub_that_spans_tasks():
    nodes = 9001
    graph = jgcn.Graph.from_edges(np.arange(1, nodes), np.zeros(nodes - 1, int), nodes)
    h, anchor = np.random.default_rng(3).normal(size=(2, nodes, 19)).astype(np.float32)
    mixed = fused_mix.mix(graph.operator, h, anchor, np.float32(0.7), ALL_ROWS)
    expected = 0.7 * (graph.operator.to_scipy() @ h.astype(float)) + 0.3 * anchor
    np.testing.assert_allclose(mixed, expected, atol=1e-5)
