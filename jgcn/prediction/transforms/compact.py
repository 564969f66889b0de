"""Few dense columns, followed by structural features.

Those of a bag of words are its TF-IDF's leading singular directions, and those of a table are its
columns' quantiles.
"""

import dataclasses
import functools
import math

import numpy as np

from jgcn.data import Dataset, matrices, per_graph, scaling, structure
from jgcn.data.structure import adjacency_of
from jgcn.prediction.transform import (
    Arrays,
    Chain,
    Composite,
    Scaling,
    SideBySide,
    Transform,
    is_bag_of_words,
)
from jgcn.prediction.transforms import standard, tfidf

COMPONENTS = 128


@dataclasses.dataclass(frozen=True)
class Compact(Composite):
    """A table of more columns than `widest` is reduced to `components` too. None reduces none."""

    components: int | None = COMPONENTS
    widest: float = math.inf
    has_structure: bool = True

    def fit_apply(self, data: Dataset) -> tuple[Arrays, matrices.Matrix]:
        has_words = is_bag_of_words(data.features)
        choices = {"words": np.asarray(has_words)}
        if has_words:
            choices["uneven"] = np.asarray(bool(scaling.unevenness(data.features)))
        arrays, features = self._chosen(choices, data).fit_apply(data)
        return {**choices, **arrays}, features

    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        return self._chosen(arrays, data).apply(arrays, data)

    def _chosen(self, choices: Arrays, data: Dataset) -> Transform:
        of_graph, width = (
            Chain(Structure(), Scaling("standard", "structure")),
            data.features.shape[1],
        )
        if not width:
            return SideBySide(of_graph)
        steps: list[Transform]
        if choices["words"]:
            steps = (
                [standard.TRANSFORM, tfidf.TRANSFORM] if choices["uneven"] else [tfidf.TRANSFORM]
            )
        else:
            steps = [Scaling("quantile", "quantile"), Dense(), Scaling("standard", "ranks")]
        if self.components and (choices["words"] or width > self.widest):
            steps.append(Projection(self.components))
        return SideBySide(Chain(*steps), of_graph) if self.has_structure else Chain(*steps)


class Structure(Composite):
    """Each node's place in the graph, with its triangles if training's graph could afford them."""

    def fit_apply(self, data: Dataset) -> tuple[Arrays, matrices.Matrix]:
        arrays = {"triangles": np.asarray(structure.can_count_triangles(adjacency_of(data)))}
        return arrays, self.apply(arrays, data)

    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        triangles = bool(arrays["triangles"])
        make = functools.partial(structure.structural_features, adjacency_of(data), triangles)
        return per_graph.once(data, ("structure", triangles), make)


class Dense(Transform):
    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        return data.dense_features()


@dataclasses.dataclass(frozen=True)
class Projection(Transform):
    """On the leading singular directions, scaled so that the components' mean variance is 1."""

    components: int

    def fit(self, data: Dataset) -> Arrays:
        from sklearn.utils.extmath import randomized_svd

        features, count = data.features, min(self.components, *data.features.shape)
        found = randomized_svd(features, count, n_iter=2, random_state=0)[2].T
        size = np.sqrt((features @ found).var(axis=0).mean()) or 1
        return {"directions": (found / size).astype(np.float32)}

    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        return data.features @ arrays["directions"]


TRANSFORM = Compact()
