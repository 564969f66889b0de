import flax.linen as nn

import jgcn


class Layer(nn.Module):
    width: int

    @nn.compact
    def __call__(self, graph, h):
        return nn.relu(nn.Dense(self.width)(jgcn.propagate(graph, h)))
