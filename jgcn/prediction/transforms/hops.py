"""`compact` with fewer directions, and then its means over one and over two hops."""

import numpy as np

from jgcn.data import Dataset, matrices, structure
from jgcn.prediction.transform import Arrays, Chain, Transform
from jgcn.prediction.transforms import compact


class NeighbourMeans(Transform):
    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        mean = structure.neighbour_mean(structure.adjacency_of(data)).astype(np.float32)
        own = data.dense_features()
        near = mean @ own
        return np.hstack([own, near, mean @ near], dtype=np.float32)


TRANSFORM = Chain(compact.Compact(components=32, widest=compact.COMPONENTS), NeighbourMeans())
