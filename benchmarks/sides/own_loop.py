"""A user's own optax loop around `model.apply`, with public names alone and JAX's default keys."""

import itertools
import os
from typing import Any

import jax
import numpy as np
import optax

import jgcn
from benchmarks.export import load
from benchmarks.sides import job as protocol
from benchmarks.sides.job import Epoch, Job
from jgcn.models.registry import model_class


def prepare(job: Job) -> Epoch:
    """`$JGCN_BENCHMARK_LOOP` may say "all_nodes" (no `nodes=`) or "dense" (for the features)."""
    data, how = load(job.dataset), os.environ.get("JGCN_BENCHMARK_LOOP")
    model = model_class(job.model)(job.depth, job.width, data.num_classes, dropout=job.dropout)
    x = jax.device_put(data.dense_features()) if how == "dense" else data.x
    train, scored = data.splits[0].train, np.concatenate(data.splits[0])
    optimizer = optax.adam(protocol.LEARNING_RATE)

    def logits(params: Any, graph: jgcn.Graph, x: Any, nodes: np.ndarray, key: Any = None) -> Any:
        options: dict[str, Any] = {} if key is None else {"train": True, "rngs": {"dropout": key}}
        if how == "all_nodes":
            return model.apply(params, graph, x, **options)[nodes]
        return model.apply(params, graph, x, nodes=nodes, **options)

    def loss(found: jax.Array) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(found, data.labels[train]).mean()

    @jax.jit
    def step(params: Any, opt_state: Any, graph: jgcn.Graph, x: Any, number: int) -> Any:
        key = jax.random.fold_in(jax.random.key(1), number)
        gradients = jax.grad(lambda params: loss(logits(params, graph, x, train, key)))(params)
        updates, opt_state = optimizer.update(gradients, opt_state)
        params = optax.apply_updates(params, updates)
        found = logits(params, graph, x, scored)
        accuracy = (found.argmax(1) == data.labels[scored]).mean()
        return params, opt_state, loss(found[: len(train)]), accuracy

    params = jax.jit(model.init)(jax.random.key(0), data.graph, x)
    state, numbers = [params, optimizer.init(params)], itertools.count()

    def epoch() -> float:
        state[0], state[1], value, _ = step(*state, data.graph, x, next(numbers))
        return float(value)

    return epoch


if __name__ == "__main__":
    protocol.serve(prepare)
