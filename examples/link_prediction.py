"""Link prediction, with a jgcn model as the encoder inside a Linen module and an NNX module."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import jgcn

# 20 communities of 20 nodes. Of their edges, 200 are held out.
rng = np.random.default_rng(0)
edges = 20 * rng.integers(20, size=(1200, 1)) + rng.integers(20, size=(1200, 2))
known, held_out = edges[:1000], edges[1000:]
graph, x = jgcn.Graph.from_edges(*known.T, 400), rng.normal(size=(400, 32)).astype("float32")
encoder = jgcn.GCNII(depth=4, width=32, num_classes=None, dropout=0.1)


def with_negatives(pairs: np.ndarray) -> np.ndarray:
    return np.stack([pairs, rng.integers(400, size=pairs.shape)])


def ranking_loss(scores: jax.Array) -> jax.Array:
    return -jax.nn.log_sigmoid(scores[0] - scores[1]).mean()


def check(name: str, scores: jax.Array) -> None:
    auc = jnp.mean(scores[0, :, None] > scores[1, None, :])
    print(f"{name}: held-out AUC {auc:.3f}")
    assert auc > 0.85


class LinenLinks(nn.Module):
    @nn.compact
    def __call__(self, graph: jgcn.Graph, x: jax.Array, pairs: jax.Array, train: bool) -> jax.Array:
        z = nn.Dense(16)(encoder.copy()(graph, x, train))
        return jnp.sum(z[pairs[..., 0]] * z[pairs[..., 1]], axis=-1)


@jax.jit
def linen_step(params: dict, state: optax.OptState, key: jax.Array, *inputs: object) -> tuple:
    def loss(params: dict) -> jax.Array:
        return ranking_loss(LinenLinks().apply(params, *inputs, True, rngs={"dropout": key}))

    updates, state = optax.adam(0.01).update(jax.grad(loss)(params), state)
    return optax.apply_updates(params, updates), state


params = jax.jit(lambda *a: LinenLinks().init(*a, False))(jax.random.key(0), graph, x, known)
state = optax.adam(0.01).init(params)
for key in jax.random.split(jax.random.key(1), 60):
    params, state = linen_step(params, state, key, graph, x, with_negatives(known))
check("Linen", LinenLinks().apply(params, graph, x, with_negatives(held_out), False))


class NNXLinks(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.encoder = nnx.bridge.ToNNX(encoder, rngs=rngs).lazy_init(graph, x)
        self.project = nnx.Linear(32, 16, rngs=rngs)

    def __call__(self, graph: jgcn.Graph, x: jax.Array, pairs: jax.Array, train: bool) -> jax.Array:
        z = self.project(self.encoder(graph, x, train))
        return jnp.sum(z[pairs[..., 0]] * z[pairs[..., 1]], axis=-1)


@nnx.jit
def nnx_step(model: NNXLinks, optimizer: nnx.Optimizer, *inputs: object) -> None:
    optimizer.update(model, nnx.grad(lambda model: ranking_loss(model(*inputs, True)))(model))


model = NNXLinks(nnx.Rngs(params=0, dropout=1))
optimizer = nnx.Optimizer(model, optax.adam(0.01), wrt=nnx.Param)
for _ in range(60):
    nnx_step(model, optimizer, graph, x, with_negatives(known))
check("NNX", model(graph, x, with_negatives(held_out), False))
