"""The forms in which `fit` offers the features to its models. None of them reads a label.

- given: as they were loaded.
- row_normalized: each row divided by the sum of its absolute values.
- tfidf: log(1 + |x|) times each column's inverse document frequency, in rows of length 1.
- standard: as `--scale_features=standard`.
- compact: few dense columns, followed by structural features. Those of a bag of words are its
  TF-IDF's leading singular directions, and those of a table are its columns' quantiles.
- hops: `compact` with fewer directions, which a wide table gets too, and then its means over one
  and over two hops.
"""

from __future__ import annotations

import dataclasses
import json
import math
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.data import Dataset, matrices, scaling, structure

_FEWEST_WORDS, _MOST_DENSITY = 64, 0.5
_COMPONENTS, _COMPONENTS_FOR_HOPS = 128, 32


def is_bag_of_words(features: matrices.Matrix) -> bool:
    """Many columns that are mostly 0. All else is a table."""
    is_sparse = matrices.count_nonzero(features) < _MOST_DENSITY * math.prod(features.shape)
    return features.shape[1] >= _FEWEST_WORDS and is_sparse


def suitable(features: matrices.Matrix) -> tuple[str, ...]:
    """The forms that make sense for these features. The first stands in for any other."""
    if not features.shape[1]:
        return "compact", "hops"
    has_words = is_bag_of_words(features) and not scaling.unevenness(features)
    return "standard", "compact", "hops", *["given", "row_normalized", "tfidf"] * has_words


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """One form. The first `apply` fills `arrays` with what it learns from that graph."""

    name: str
    arrays: dict[str, np.ndarray]

    def apply(self, dataset: Dataset) -> matrices.Matrix:
        features = dataset.features
        if self.name == "row_normalized":
            return matrices.row_normalized(features)
        if self.name == "tfidf":
            return self._tfidf(features)
        if self.name == "standard":
            return self._scaled("standard", "standard", features)
        if self.name not in ("compact", "hops"):
            return features
        graph = structure.simple_adjacency(dataset.graph)
        own = self._compact(features, graph)
        if self.name == "compact":
            return own
        mean = structure.neighbour_mean(graph).astype(np.float32)
        return np.hstack([own, near := mean @ own, mean @ near], dtype=np.float32)

    def _learned(self, key: str, learn: Any) -> np.ndarray:
        if key not in self.arrays:
            self.arrays[key] = np.asarray(learn())
        return self.arrays[key]

    def _scaled(self, key: str, kind: str, features: matrices.Matrix) -> Any:
        rule = self._learned(key, lambda: json.dumps(scaling.learn(kind, features)).encode())
        return scaling.apply(kind, json.loads(rule.item()), features)

    def _tfidf(self, features: matrices.Matrix) -> scipy.sparse.csr_array:
        from sklearn.preprocessing import normalize

        words = matrices.canonical(scipy.sparse.csr_array(features), np.float32)
        nodes, width = words.shape
        counts = np.bincount(words.indices, minlength=width)
        idf = self._learned("idf", lambda: np.log((1 + nodes) / (1 + counts)) + 1)
        words.data = np.sign(words.data) * np.log1p(abs(words.data)) * idf[words.indices]
        return scipy.sparse.csr_array(normalize(words), dtype=np.float32)

    def _compact(self, features: matrices.Matrix, graph: scipy.sparse.csr_array) -> np.ndarray:
        triangles = self._learned("triangles", lambda: structure.can_count_triangles(graph))
        places = structure.structural_features(graph, bool(triangles))
        parts = [self._scaled("structure", "standard", places)]
        if self._learned("words", lambda: is_bag_of_words(features)):
            is_uneven = self._learned("uneven", lambda: bool(scaling.unevenness(features)))
            even = self._scaled("standard", "standard", features) if is_uneven else features
            parts.insert(0, self._projected(self._tfidf(even)))
        elif features.shape[1]:
            ranks = self._scaled("quantile", "quantile", features)
            ranks = ranks.toarray() if scipy.sparse.issparse(ranks) else ranks
            ranks = self._scaled("ranks", "standard", ranks)
            is_too_wide = self.name == "hops" and ranks.shape[1] > _COMPONENTS
            parts.insert(0, self._projected(ranks) if is_too_wide else ranks)
        return np.hstack([p.toarray() if scipy.sparse.issparse(p) else p for p in parts])

    def _projected(self, features: matrices.Matrix) -> np.ndarray:
        count = _COMPONENTS_FOR_HOPS if self.name == "hops" else _COMPONENTS
        return features @ self._learned("directions", lambda: _directions(features, count))


def _directions(features: matrices.Matrix, count: int) -> np.ndarray:
    """[columns, components], scaled so that the components' mean variance is 1."""
    from sklearn.utils.extmath import randomized_svd

    found = randomized_svd(features, min(count, *features.shape), n_iter=2, random_state=0)[2].T
    return (found / (np.sqrt((features @ found).var(axis=0).mean()) or 1)).astype(np.float32)
