import flax.linen as nn

SCALE = 1


class Net(nn.Module):
    depth: int
    width: int
    num_classes: int
    jump: int = 1

    @nn.compact
    def __call__(self, graph, x, train):
        from helper import Layer

        h = nn.Dense(self.width)(x) * SCALE
        for _ in range(self.depth):
            h = Layer(self.width)(graph, h)
        return nn.Dense(self.num_classes)(h)
