"""Uniform stability, measured: train on a split, and on copies with one node exchanged."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.models.layers.stack import LOSSES, with_sown
from jgcn.theory._checks import (
    checked_indices,
    checked_labels,
    is_traced,
    require,
    require_positive,
)
from jgcn.theory._scaling import States, frobenius
from jgcn.theory.bounds import BoundConstants, StabilityBound, bound_constants, stability_bound
from jgcn.theory.theorem_model import TheoremModel
from jgcn.theory.weights import lambda_w

Tree = Any


class Stability(NamedTuple):
    """What `measure_stability` saw. Entry t along the first axis follows t training steps.

    Attributes:
        changes: [epochs + 1, swaps]. The largest change that each exchange makes to any
            probability of any node.
        train_loss: [epochs + 1], of the run on the given split, in evaluation mode.
        test_loss: likewise.
        train_error: likewise; the fraction of nodes whose class is not strictly the likeliest.
        test_error: likewise.
        peaks: what `monitor` returns, with a first axis of epochs + 1: the largest value so far
            in any of the runs.
        swaps: [swaps, 2]. The training node that left, and the test node that took its place.
    """

    changes: jax.Array
    train_loss: jax.Array
    test_loss: jax.Array
    train_error: jax.Array
    test_error: jax.Array
    peaks: Tree
    swaps: jax.Array

    @property
    def largest_change(self) -> jax.Array:
        """[epochs + 1]. A lower estimate of ε, which is the maximum over all exchanges."""
        return self.changes.max(axis=-1)

    @property
    def gap(self) -> jax.Array:
        """[epochs + 1]. The test loss minus the training loss."""
        return self.test_loss - self.train_loss


class TheoremStability(NamedTuple):
    """Measured stability beside Theorem 4. Arrays have an entry for each of epochs + 1.

    Attributes:
        measured: the measurement. `test_error - train_loss` is Theorem 3's R_u − R_m.
        bound: ε and its constants.
        constants: d, B_x and the largest ‖W_ℓ‖₂ so far in any of the runs.
        head_norm: the largest ‖v‖₂ so far in any of the runs. The theorem assumes at most 1.
    """

    measured: Stability
    bound: StabilityBound
    constants: BoundConstants
    head_norm: jax.Array


def measure_stability(
    model: nn.Module,
    variables: Mapping[str, Tree],
    graph: Graph,
    x: States,
    labels: ArrayLike,
    train_nodes: ArrayLike,
    test_nodes: ArrayLike,
    *,
    optimizer: optax.GradientTransformation,
    epochs: int,
    key: jax.Array,
    num_swaps: int = 8,
    loss: Callable[[jax.Array, jax.Array], jax.Array] | None = None,
    monitor: Callable[[Tree], Tree] | None = None,
) -> Stability:
    """Trains 1 + `num_swaps` runs in one `vmap`, and compares their outputs after each step.

    The first run has the given split. In each other, a random training node is exchanged for a
    random test node. All share their initialisation and their dropout masks.

    Args:
        model: any Linen module called as `(graph, x, train)` that returns [nodes, classes]
            logits, or for two classes one score per node. Batch statistics are updated.
        variables: the initialisation.
        graph: the graph.
        x: [nodes, features].
        labels: [nodes] class indices.
        train_nodes: [m] indices.
        test_nodes: [u] indices. Their labels are trained on, so select no model by the result.
        optimizer: for full-batch steps on the mean training loss, and the losses that are sown.
        epochs: the number of steps.
        key: draws the exchanges and the dropout masks.
        num_swaps: the number of distinct exchanges, cut to m·u, which is all there are.
        loss: takes [k, classes] logits and [k] labels to [k] losses; cross-entropy by default.
            A single score s is passed as the logits (0, s).
        monitor: takes the parameters to a pytree of numbers, whose peaks are kept.
    """
    require_positive(num_swaps=num_swaps)
    require(lambda v: v >= 0, "at least 0", epochs=epochs)
    logits = jax.eval_shape(functools.partial(_logits, model), variables, graph, x)
    labels, train, test = _checked_split(graph, labels, train_nodes, test_nodes, logits.shape[1])
    return jax.jit(
        functools.partial(
            _train_copies,
            model=model,
            optimizer=optimizer,
            epochs=epochs,
            num_swaps=min(num_swaps, len(train) * len(test)),
            loss=loss or _cross_entropy,
            monitor=monitor or (lambda params: None),
        )
    )(dict(variables), graph, x, labels, train, test, key)


def theorem_stability(
    model: TheoremModel,
    variables: Mapping[str, Tree],
    graph: Graph,
    x: States,
    labels: ArrayLike,
    train_nodes: ArrayLike,
    test_nodes: ArrayLike,
    *,
    learning_rate: ArrayLike,
    epochs: int,
    key: jax.Array,
    num_swaps: int = 8,
    margin: ArrayLike = 1.0,
) -> TheoremStability:
    """`measure_stability` in the setting of Theorem 4, beside the bound for the weights it saw.

    Labels are 0 or 1, the output is f = sigmoid(vᵀh^L), and plain gradient descent minimises the
    ramp loss min(1, max(0, 1 − p/γ)) of the margin p = (2y − 1)(2f − 1), with γ = `margin`.
    """
    if not isinstance(model, TheoremModel):
        raise InputError(
            f"Theorem 4 covers a TheoremModel, not a {type(model).__name__}. "
            "Use measure_stability for other models."
        )
    require_positive(learning_rate=learning_rate, margin=margin)
    measured = measure_stability(
        model,
        variables,
        graph,
        x,
        labels,
        train_nodes,
        test_nodes,
        optimizer=optax.sgd(learning_rate),
        epochs=epochs,
        key=key,
        num_swaps=num_swaps,
        loss=functools.partial(_ramp_loss, margin=margin),
        monitor=_norms,
    )
    constants = bound_constants(graph, x, [])._replace(weight_norm=measured.peaks["weight_norm"])
    bound = stability_bound(
        model.rule,
        constants,
        depth=model.depth,
        learning_rate=learning_rate,
        steps=np.arange(epochs + 1),
        num_train=jnp.size(jnp.asarray(train_nodes)),
        margin=margin,
        propagation_weight=model.propagation_weight,
        beta=model.beta,
    )
    return TheoremStability(measured, bound, constants, measured.peaks["head_norm"])


def _cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    own = jax.nn.one_hot(labels, logits.shape[1], dtype=bool)
    return -jax.nn.log_softmax(logits).sum(1, where=own)


def _ramp_loss(logits: jax.Array, labels: jax.Array, margin: ArrayLike) -> jax.Array:
    agreement = (2 * labels - 1) * jnp.tanh(logits[:, 1] / 2)  # tanh(s/2) = 2·sigmoid(s) − 1
    return jnp.clip(1 - agreement / margin, 0, 1)


def _norms(params: Tree) -> dict[str, jax.Array]:
    return {"weight_norm": lambda_w(params).max(), "head_norm": frobenius(params["head"]["kernel"])}


def _train_copies(
    variables: dict[str, Tree],
    graph: Graph,
    x: States,
    labels: jax.Array,
    train: jax.Array,
    test: jax.Array,
    key: jax.Array,
    *,
    model: nn.Module,
    optimizer: optax.GradientTransformation,
    epochs: int,
    num_swaps: int,
    loss: Callable[[jax.Array, jax.Array], jax.Array],
    monitor: Callable[[Tree], Tree],
) -> Stability:
    swap_key, dropout_key = jax.random.split(key)
    leaving, joining = _distinct_pairs(swap_key, len(train), len(test), num_swaps)
    splits = jnp.tile(train, (1 + num_swaps, 1))
    splits = splits.at[1 + jnp.arange(num_swaps), leaving].set(test[joining].astype(train.dtype))
    # Each split counts its nodes, since the gradient of indexing by a list would be a scatter.
    count = functools.partial(jnp.bincount, length=len(labels))
    splits, scored = jax.vmap(count)(splits), (count(train), count(test))
    labels = jnp.where(scored[0] + scored[1] > 0, labels, 0)

    def mean(values: jax.Array, counts: jax.Array) -> jax.Array:
        return jnp.where(counts > 0, counts * values, 0).sum() / counts.sum()

    def objective(params: Tree, state: Tree, counts: jax.Array, epoch: jax.Array) -> Tree:
        rngs = {"dropout": jax.random.fold_in(dropout_key, epoch)}
        scores, state = model.apply(
            {**state, "params": params}, graph, x, True, rngs=rngs, mutable=[*state, LOSSES]
        )
        state = dict(state)
        return with_sown(mean(loss(_as_logits(scores), labels), counts), state), state

    def update(run: Tree, counts: jax.Array, epoch: jax.Array) -> Tree:
        params, state, moments = run
        found = jax.value_and_grad(objective, has_aux=True)(params, state, counts, epoch)
        ((value, state), gradients), own = found, optax.with_extra_args_support(optimizer)
        updates, moments = own.update(gradients, moments, params, value=value)
        return optax.apply_updates(params, updates), state, moments

    def observe(runs: Tree) -> tuple[Tree, ...]:
        params, state, _ = runs
        logits = jax.vmap(lambda v: _logits(model, v, graph, x))({**state, "params": params})
        outputs = jax.nn.softmax(logits)
        # Equal logits must give exactly 0, which a fused softmax and subtraction does not.
        changes = jnp.where(
            (logits[1:] == logits[0]).all(axis=2), 0, jnp.abs(outputs[1:] - outputs[0]).max(axis=2)
        )
        if graph.node_mask is not None:
            changes = jnp.where(graph.node_mask, changes, 0)
        return (
            changes.max(axis=1),
            *(mean(of(logits[0], labels), counts) for of in (loss, _errors) for counts in scored),
            # Run by run, since batched SVDs can deadlock a CPU (docs/reference/theory.md).
            jax.tree.map(lambda values: values.max(axis=0), jax.lax.map(monitor, params)),
        )

    def step(runs: Tree, epoch: jax.Array) -> tuple[Tree, Tree]:
        return jax.vmap(update, (0, 0, None))(runs, splits, epoch), observe(runs)

    params = variables["params"]
    state = {k: v for k, v in variables.items() if k not in ("params", "intermediates", LOSSES)}
    runs = jax.vmap(lambda _: (params, state, optimizer.init(params)))(splits)
    *curves, watched = jax.lax.scan(step, runs, jnp.arange(epochs + 1))[1]
    peaks = jax.tree.map(jax.lax.cummax, watched)
    return Stability._make([*curves, peaks, jnp.stack([train[leaving], test[joining]], axis=1)])


def _distinct_pairs(key: jax.Array, m: int, u: int, count: int) -> tuple[jax.Array, jax.Array]:
    """Draws distinct pairs below (m, u), using no number twice before it has to."""
    first, second = jax.random.split(key)
    k = np.arange(count, dtype=np.int64)
    shifted = k + k // math.lcm(m, u)
    return jax.random.permutation(first, m)[k % m], jax.random.permutation(second, u)[shifted % u]


def _logits(model: nn.Module, variables: Tree, graph: Graph, x: States) -> jax.Array:
    return _as_logits(model.apply(variables, graph, x, False))


def _as_logits(scores: Any) -> jax.Array:
    scores = scores.reshape(len(scores), -1).astype(jnp.promote_types(scores.dtype, jnp.float32))
    return scores if scores.shape[1] > 1 else jnp.pad(scores, ((0, 0), (1, 0)))


def _errors(logits: jax.Array, labels: jax.Array) -> jax.Array:
    own = jax.nn.one_hot(labels, logits.shape[1], dtype=bool)
    right = logits.max(1, where=own, initial=-jnp.inf) > logits.max(1, where=~own, initial=-jnp.inf)
    return (~right).astype(logits.dtype)


def _checked_split(
    graph: Graph, labels: ArrayLike, train_nodes: ArrayLike, test_nodes: ArrayLike, classes: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    labels = checked_labels(labels, graph.num_nodes)
    train = checked_indices("train_nodes", train_nodes, graph.num_nodes)
    test = checked_indices("test_nodes", test_nodes, graph.num_nodes)
    if not is_traced((labels, train, test)):
        if (shared := np.intersect1d(train, test)).size:
            raise InputError(f"Node {shared[0]} is in train_nodes and test_nodes. Keep it in one.")
        require(
            lambda v: (v >= 0) & (v < classes),
            f"from 0 to {classes - 1} on every training and test node, for this model's outputs",
            labels=np.asarray(labels)[np.concatenate([train, test])],
        )
    return labels, train, test
