"""A user's model, with fields named as settings that jgcn has or has gained since."""

import flax.linen as nn
from constants import SCALE

import jgcn


class Net(nn.Module):
    depth: int
    width: int
    num_classes: int
    dropout: float = 0
    norm: str = "layer"
    residual: bool = True

    @nn.compact
    def __call__(self, graph, x, train):
        h = nn.Dense(self.width, name="stem")(x) * SCALE
        for _ in range(self.depth):
            new = nn.Dense(self.width)(jgcn.propagate(graph, h))
            new = nn.LayerNorm()(new) if self.norm == "layer" else nn.RMSNorm()(new)
            h = jgcn.Dropout(self.dropout)(nn.relu(new), train) + self.residual * h
        return nn.Dense(self.num_classes, name="head")(h)


class WideDGCN(jgcn.DGCN):
    own_weight: float = 0.5
