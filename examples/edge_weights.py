"""Learns a weight for each edge. The edges that join different classes end up lighter."""

import jax
import numpy as np
import optax

import jgcn

rng = np.random.default_rng(0)
labels = rng.integers(2, size=200)
senders, receivers = rng.integers(200, size=(2, 1000))
x = (2 * np.eye(2)[labels] + rng.normal(size=(200, 2))).astype("float32")
optimizer = optax.adam(0.1)


def loss(log_weights: jax.Array, back_end: str) -> jax.Array:
    graph = jgcn.Graph.from_edges(senders, receivers, 200, weights=jax.nn.softplus(log_weights))
    logits = jgcn.propagate(graph, x, implementation=back_end)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


gradient = jax.jit(jax.grad(loss), static_argnums=1)
for back_end in ("auto", "segment_sum"):
    log_weights = jax.numpy.zeros(1000)
    state = optimizer.init(log_weights)
    for _ in range(100):
        updates, state = optimizer.update(gradient(log_weights, back_end), state)
        log_weights = optax.apply_updates(log_weights, updates)
    weights, within = jax.nn.softplus(log_weights), labels[senders] == labels[receivers]
    inside, between = weights[within].mean(), weights[~within].mean()
    print(f"{back_end}: mean weight {inside:.2f} within classes, {between:.2f} between them")
    assert inside > 3 * between
