"""Your own model from `jgcn.Block`, which is fused as the built-in layers are, swept as a class."""

import flax.linen as nn
import jax

import jgcn


class Interleaved(nn.Module):
    """After each graph layer, a layer that treats each node alone."""

    depth: int
    width: int
    num_classes: int
    dropout: float = 0.2

    sparse_input = True  # A `Block` takes sparse features.
    parameter_roles = {"embed": "input", "layers": "layer", "out": "head"}

    @nn.compact
    def __call__(self, graph: jgcn.Graph, x: jax.Array, train: bool) -> jax.Array:
        def layer(h: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
            for aggregate in (True, False):
                block = jgcn.Block(
                    self.width, aggregate=aggregate, residual="identity", dropout=self.dropout
                )
                h = block(graph, h, train)
            return h, h

        h = jgcn.Block(self.width, name="embed")(graph, x, train)
        h, _ = jgcn.layer_stack(self, layer, h, self.depth, first=2)
        return nn.Dense(self.num_classes, name="out")(h)


data = jgcn.load_dataset("csbm")
runs = jgcn.run_sweep(data, [Interleaved, "gcn"], depths=[3], num_seeds=2, epochs=40)
print(runs.groupby("model")["valid_score"].mean())
assert runs["valid_score"].min() > 0.85
