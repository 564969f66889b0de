"""Tells paths from random trees, in padded jraph batches that change at every step."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import optax

import jgcn

rng = np.random.default_rng(0)
traces = 0


def random_graph() -> jraph.GraphsTuple:
    size, is_tree = rng.integers(10, 20), rng.integers(2)
    children = rng.permutation(np.arange(1, size))
    parents = rng.integers(children) if is_tree else children - 1
    counts = np.array([size]), np.array([size - 1])
    nodes = np.ones((size, 1), "float32")
    return jraph.GraphsTuple(nodes, None, parents, children, np.array([is_tree]), *counts)


def random_batch() -> jraph.GraphsTuple:
    batch = jraph.batch_np([random_graph() for _ in range(32)])
    return jraph.pad_with_graphs(batch, n_node=640, n_edge=640, n_graph=33)


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, batch: jraph.GraphsTuple, train: bool) -> jax.Array:
        graph = jgcn.Graph.from_jraph(batch, padded=True)
        h = jgcn.ResGCN(depth=2, width=16, family="ogb")(graph, batch.nodes, train)
        owner = jnp.repeat(jnp.arange(33), batch.n_node, total_repeat_length=640)
        return nn.Dense(2)(jraph.segment_mean(h, owner, 33))[:-1]  # The last graph is the padding.


@jax.jit
def step(params: dict, statistics: dict, state: optax.OptState, batch: jraph.GraphsTuple) -> tuple:
    global traces
    traces += 1

    def loss(params: dict) -> tuple[jax.Array, dict]:
        logits, new = Classifier().apply(params | statistics, batch, True, mutable=["batch_stats"])
        return optax.softmax_cross_entropy_with_integer_labels(
            logits, batch.globals[:-1]
        ).mean(), new

    gradients, statistics = jax.grad(loss, has_aux=True)(params)
    updates, state = optax.adam(0.01).update(gradients, state)
    return optax.apply_updates(params, updates), statistics, state


statistics = jax.jit(lambda *a: Classifier().init(*a, False))(jax.random.key(0), random_batch())
params = {"params": statistics.pop("params")}
state = optax.adam(0.01).init(params)
for _ in range(200):
    params, statistics, state = step(params, statistics, state, random_batch())

batch = random_batch()
logits = jax.jit(lambda *a: Classifier().apply(*a, False))(params | statistics, batch)
accuracy = jnp.mean(logits.argmax(1) == batch.globals[:-1])
print(f"accuracy on new graphs {accuracy:.3f}, with {traces} compilation")
assert accuracy > 0.9 and traces == 1
