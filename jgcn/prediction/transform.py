"""`Transform`: preprocessing that is learned on one graph, and applied to any."""

import dataclasses
import json
import math
from collections.abc import Mapping

import numpy as np
import scipy.sparse

from jgcn.data import Dataset, matrices, scaling

Arrays = Mapping[str, np.ndarray]
_FEWEST_WORDS, _MOST_DENSITY = 64, 0.5


class Transform:
    """All that it learns is in named arrays, which a predictor stores."""

    reads_edges = False  # Whether it reads more of them than P holds.

    def fit(self, data: Dataset) -> Arrays:
        return {}

    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        raise NotImplementedError

    def fit_apply(self, data: Dataset) -> tuple[Arrays, matrices.Matrix]:
        arrays = self.fit(data)
        return arrays, self.apply(arrays, data)

    def suits(self, data: Dataset) -> bool:
        """Whether it makes sense for these features."""
        return True


class Composite(Transform):
    """One whose parts are each applied once while it is fitted. Their arrays differ in name."""

    def fit(self, data: Dataset) -> Arrays:
        return self.fit_apply(data)[0]


class Chain(Composite):
    """Each step gets the features that the one before it made."""

    def __init__(self, *steps: Transform) -> None:
        self._steps = steps

    def fit_apply(self, data: Dataset) -> tuple[Arrays, matrices.Matrix]:
        arrays: dict[str, np.ndarray] = {}
        for step in self._steps:
            own, features = step.fit_apply(data)
            arrays |= own
            data = dataclasses.replace(data, features=features)
        return arrays, data.features

    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        for step in self._steps:
            data = dataclasses.replace(data, features=step.apply(arrays, data))
        return data.features


class SideBySide(Composite):
    """The features of all parts, as one dense array."""

    def __init__(self, *parts: Transform) -> None:
        self._parts = parts

    def fit_apply(self, data: Dataset) -> tuple[Arrays, matrices.Matrix]:
        fitted = [part.fit_apply(data) for part in self._parts]
        arrays = {name: array for own, _ in fitted for name, array in own.items()}
        return arrays, _joined([features for _, features in fitted])

    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        return _joined([part.apply(arrays, data) for part in self._parts])


@dataclasses.dataclass(frozen=True)
class Scaling(Transform):
    """As `--scale_features` with this `kind`. Its rule is stored under `name`."""

    kind: str
    name: str

    def fit(self, data: Dataset) -> Arrays:
        return {self.name: np.asarray(json.dumps(scaling.learn(self.kind, data.features)).encode())}

    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        return scaling.apply(self.kind, json.loads(arrays[self.name].item()), data.features)

    def suits(self, data: Dataset) -> bool:
        return data.features.shape[1] > 0


class OfWords(Transform):
    """One that is for a bag of words whose columns are of like size."""

    def suits(self, data: Dataset) -> bool:
        return is_bag_of_words(data.features) and not scaling.unevenness(data.features)


def is_bag_of_words(features: matrices.Matrix) -> bool:
    """Many columns that are mostly 0. All else is a table."""
    is_sparse = matrices.count_nonzero(features) < _MOST_DENSITY * math.prod(features.shape)
    return features.shape[1] >= _FEWEST_WORDS and is_sparse


def _joined(parts: list[matrices.Matrix]) -> np.ndarray:
    return np.hstack([p.toarray() if isinstance(p, scipy.sparse.sparray) else p for p in parts])
