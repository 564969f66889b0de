"""DGCN on Cora, in your own optax loop."""

import jax
import optax

import jgcn

data = jgcn.load_dataset("cora")
graph, x, y = data.graph, data.x, data.labels  # `x` is sparse where that is faster.
train, valid, _ = data.splits[0]
model = jgcn.DGCN(depth=8, width=64, num_classes=data.num_classes)
optimizer = optax.chain(optax.add_decayed_weights(5e-4), optax.adam(0.01))


def loss(params: dict, graph: jgcn.Graph, x: jgcn.SparseMatrix) -> jax.Array:
    logits = model.apply(params, graph, x, nodes=train)
    return optax.softmax_cross_entropy_with_integer_labels(logits, y[train]).mean()


params = jax.jit(model.init)(jax.random.key(0), graph, x)
state, gradient, update = optimizer.init(params), jax.jit(jax.grad(loss)), jax.jit(optimizer.update)
for _ in range(100):
    updates, state = update(gradient(params, graph, x), state, params)
    params = optax.apply_updates(params, updates)

accuracy = (jax.jit(model.apply)(params, graph, x).argmax(1) == y)[valid].mean()
print(f"validation accuracy {accuracy:.3f}")
assert accuracy > 0.75
