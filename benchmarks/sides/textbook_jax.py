"""JAX as a tutorial would have it: jraph's `segment_sum`, Threefry dropout, a jitted epoch."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import optax

from benchmarks.sides import job as protocol
from benchmarks.sides.job import Epoch, Job


def forward(
    job: Job, params: dict, statistics: dict, graph: jraph.GraphsTuple, key: jax.Array | None
) -> tuple[jax.Array, dict]:
    ogb, statistics, x = job.family == "ogb", dict(statistics), graph.nodes

    def propagate(h: jax.Array) -> jax.Array:
        return jraph.segment_sum(graph.edges[:, None] * h[graph.senders], graph.receivers, len(h))

    def linear(name: str, h: jax.Array) -> jax.Array:
        return h @ params[f"{name}.kernel"] + params.get(f"{name}.bias", 0)

    def activate(h: jax.Array, number: int) -> jax.Array:
        if ogb:
            name = f"bn{number}"
            mean, var = old = statistics[name]
            if key is not None:
                mean, var = h.mean(0), h.var(0)
                statistics[name] = 0.9 * old + 0.1 * jnp.stack([mean, h.var(0, ddof=1)])
            h = (h - mean) / jnp.sqrt(var + 1e-5) * params[f"{name}.scale"] + params[
                f"{name}.offset"
            ]
        if key is None or not job.dropout:
            return jax.nn.relu(h)
        kept = jax.random.bernoulli(jax.random.fold_in(key, number), 1 - job.dropout, h.shape)
        return jnp.where(kept, jax.nn.relu(h) / (1 - job.dropout), 0)

    h = h0 = linear("stem", x) if "stem.kernel" in params else x
    s, total = activate(h, 0) if ogb and job.model == "dgcn" else h, jnp.zeros(())
    for number in range(1, job.depth + 1):
        name, alpha = f"conv{number}", protocol.PROPAGATION_WEIGHT
        if job.model == "dgcn":
            s, beta = propagate(s), jax.nn.sigmoid(params["beta_logits"][number - 1])
            hop = beta * linear(name, s) + (1 - beta) * s
            hop = activate(hop, number) if ogb else jax.nn.relu(hop)
            h = total = total + jax.nn.softmax(params["hop_logits"])[number - 1] * hop
        elif job.model in ("appnp", "gcnii"):
            h = alpha * propagate(h) + (1 - alpha) * h0
            if job.model == "gcnii":
                weight = math.log1p(protocol.IDENTITY_DECAY / number)
                h = activate(weight * linear(name, h) + (1 - weight) * h, number)
        else:
            new = propagate(h @ params[f"{name}.kernel"]) + params.get(f"{name}.bias", 0)
            if ogb and number == job.depth:
                return new, statistics
            h = activate(new, number) + (h if job.model == "resgcn" and number > 1 else 0)
    return linear("head", h), statistics


def prepare(job: Job) -> Epoch:
    entries, adam = job.operator().tocoo(), optax.adam(protocol.LEARNING_RATE)
    sizes = jnp.array([entries.shape[0]]), jnp.array([entries.nnz])
    graph = jraph.GraphsTuple(
        job.data["features"], entries.data, entries.row, entries.col, None, *sizes
    )
    graph, params = jax.device_put((graph, job.parameters()))
    labels, subsets = jax.device_put(
        (job.data["labels"], [job.data[k] for k in ("train", "valid", "test")])
    )
    statistics = {
        name.partition(".")[0]: jnp.stack([jnp.zeros_like(value), jnp.ones_like(value)])
        for name, value in params.items()
        if name.endswith(".scale")
    }
    state = params, statistics, adam.init(params), jax.random.key(0)

    @jax.jit
    def run(state: Any, graph: jraph.GraphsTuple, labels: jax.Array, subsets: list) -> Any:
        def loss(logits: jax.Array, nodes: jax.Array) -> jax.Array:
            return optax.softmax_cross_entropy_with_integer_labels(
                logits[nodes], labels[nodes]
            ).mean()

        def objective(params: dict) -> tuple[jax.Array, dict]:
            logits, new = forward(job, params, statistics, graph, dropout_key)
            return loss(logits, subsets[0]), new

        params, statistics, moments, key = state
        key, dropout_key = jax.random.split(key)
        gradients, statistics = jax.grad(objective, has_aux=True)(params)
        updates, moments = adam.update(gradients, moments)
        params = optax.apply_updates(params, updates)
        logits, _ = forward(job, params, statistics, graph, None)
        scores = [jnp.mean(logits[nodes].argmax(1) == labels[nodes]) for nodes in subsets]
        return (params, statistics, moments, key), [loss(logits, n) for n in subsets[:2]] + scores

    def epoch() -> float:
        nonlocal state
        state, scores = run(state, graph, labels, subsets)
        return float(scores[0])

    return epoch


if __name__ == "__main__":
    protocol.serve(prepare)
