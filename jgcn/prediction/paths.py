"""Short paths of relations, along which features and known labels reach the predicted nodes.

A path is a tuple of relations' names, as `relations.links` gives them. Its first is the one by
which a predicted node receives.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import Dataset, per_graph, relations, structure
from jgcn.data.edge_table import EdgeTable

Path = tuple[str, ...]
LONGEST = 4
_MOST_RELATIONS, _MOST_PATHS, _MOST_ROWS = 32, 48, 20_000
_MOST_PRODUCTS = 5e7  # Of a sparse product, which then takes about a second.
_LEAST_REACHED = 0.02  # The share of the predicted nodes that a path must serve.
_FEW = 0.01  # For at most this share of the nodes, it pays to cut out what their walks reach.


def kind_of(edges: EdgeTable) -> str:
    """The `relations` that `fit` keeps apart."""
    return relations.finest(edges) or relations.TYPES


class Walk:
    """A graph's relations, each as the mean over the distinct neighbours that it has for a node."""

    def __init__(self, data: Dataset, kind: str) -> None:
        self._count, self._predicted = data.graph.num_nodes, data.num_predicted
        self._steps = {}
        for name, (senders, receivers, _) in relations.links(data.edges.ties(), kind).items():
            apart = senders != receivers
            cells = np.ones(apart.sum(), np.bool_), (receivers[apart], senders[apart])
            links = scipy.sparse.csr_array(cells, (self._count,) * 2)
            self._steps[name] = structure.neighbour_mean(links)
        self._is_symmetric = not relations.finest(data.edges)
        self._last_asked: tuple[bytes, dict[Path, Any]] = b"", {}

    @staticmethod
    def of(data: Dataset, kind: str) -> Walk:
        """It is made once for each graph."""
        return per_graph.once(data, ("walk", kind), lambda: Walk(data, kind))

    def paths(self, longest: int) -> list[Path]:
        """Those that reach enough predicted nodes, the shortest first."""
        names = sorted(self._steps, key=lambda name: -self._steps[name].nnz)
        names = names[: 1 if self._is_symmetric else _MOST_RELATIONS]
        found: list[Path] = []
        latest: list[Path] = [()]
        for _ in range(min(longest, LONGEST)):
            longer = ((*path, name) for path in latest for name in names)
            latest = [path for path in longer if self.share_served(path) >= _LEAST_REACHED]
            found += latest
            if len(found) >= _MOST_PATHS:
                break
        return found[:_MOST_PATHS]

    def share_served(self, path: Path, senders: np.ndarray | None = None) -> float:
        """Of the predicted nodes, by the nodes of this mask, or by any."""
        start = np.ones(self._count) if senders is None else senders.astype(float)
        return float(np.mean(self.carried(path, start) > 0))

    def carried(self, path: Path, values: Any) -> Any:
        """Each predicted node's mean of these values of all nodes, over its walks."""
        for name in reversed(path):
            values = self._step(name) @ values
        return values[: self._predicted]

    def carried_to(
        self, nodes: np.ndarray, path: Path, values: np.ndarray, columns: Any = slice(None)
    ) -> np.ndarray:
        """These rows and columns of `carried`, to the last bit."""
        if len(nodes) > _FEW * self._count:
            return self.carried(path, values[:, columns])[nodes]
        steps, ends = self._cut_out(tuple(path), nodes)
        values = values[ends][:, columns]
        for step in reversed(steps):
            values = step @ values
        return values

    def rows(self, path: Path, nodes: np.ndarray) -> scipy.sparse.csr_array:
        """[these nodes, all nodes]: where their walks end."""
        return _product(map(self._step, path), nodes, self._count)

    def is_affordable(self, path: Path, nodes: np.ndarray) -> bool:
        """Whether `rows` is."""
        return _products(map(self._step, path), nodes, self._count) <= _MOST_PRODUCTS

    def can_carry_labels(self, path: Path, known: np.ndarray) -> bool:
        """Whether labels come by it, and it is cheap enough to take each node's own out again."""
        is_known = np.bincount(known, minlength=self._count) > 0
        is_cheap = (
            _products(own, known, self._count) <= _MOST_PRODUCTS for own in self._halves(path)
        )
        return self.share_served(path, is_known) >= _LEAST_REACHED and all(is_cheap)

    def labels(
        self, path: Path, known: np.ndarray, truth: np.ndarray, nodes: np.ndarray
    ) -> np.ndarray:
        """[these predicted nodes, classes + 1]: how often walks end on each label, and on any.

        Those that return to their node do not count, so none sees its own label.
        """
        labels = np.zeros((self._count, truth.shape[1] + 1))
        labels[known, :-1], labels[known, -1] = truth, 1
        sums, is_known = self.carried_to(nodes, path, labels), labels[nodes, -1] > 0
        if len(theirs := nodes[is_known]):
            out, back = (_product(own, theirs, self._count) for own in self._halves(path))
            sums[is_known] -= out.multiply(back).sum(axis=1)[:, None] * labels[theirs]
        # What rounding leaves of a node's own label must not be there for a tree to find.
        return np.where(sums[:, -1:] > 1e-12, sums, 0)

    def _cut_out(self, path: Path, nodes: np.ndarray) -> tuple[list[Any], np.ndarray]:
        """The steps between the nodes that these walks pass, and those where they end."""
        if not path:
            return [], nodes
        key, known = self._last_asked
        if key != (asked := nodes.astype(np.int64).tobytes()):
            _, known = self._last_asked = asked, {}
        if path not in known:
            steps, starts = self._cut_out(path[:-1], nodes)
            rows = self._step(path[-1])[starts]
            ends, columns = np.unique(rows.indices, return_inverse=True)
            step = scipy.sparse.csr_array(
                (rows.data, columns, rows.indptr), (len(starts), len(ends))
            )
            known[path] = [*steps, step], ends
        return known[path]

    def _halves(self, path: Path) -> tuple[list[Any], list[Any]]:
        """The steps from each end to the middle."""
        steps, middle = [*map(self._step, path)], (len(path) + 1) // 2
        return steps[:middle], [step.T for step in reversed(steps[middle:])]

    def _step(self, name: str) -> scipy.sparse.csr_array:
        if name not in self._steps:
            raise InputError(
                f"Training used the edges {name!r}, which this graph lacks. Give it the types and "
                "the direction that training's had."
            )
        return self._steps[name]


def _product(steps: Iterable[Any], nodes: np.ndarray, count: int) -> scipy.sparse.csr_array:
    cells = np.ones(len(nodes)), (np.arange(len(nodes)), nodes)
    start = scipy.sparse.csr_array(cells, (len(nodes), count))
    return scipy.sparse.csr_array(functools.reduce(lambda rows, step: rows @ step, steps, start))


def _products(steps: Iterable[Any], nodes: np.ndarray, count: int) -> float:
    """The multiplications that `_product` takes, at most."""
    entries, total = np.bincount(nodes, minlength=count).astype(float), 0.0
    for step in steps:
        entries = (step != 0).T @ np.minimum(entries, len(nodes))
        total += entries.sum()
    return total


def shares(sums: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """From `Walk.labels`: the mean label, or the `prior` where none arrives."""
    weights = sums[:, -1:]
    return np.where(weights > 0, sums[:, :-1] / np.where(weights > 0, weights, 1), prior).round(4)


def gain(values: np.ndarray, truth: np.ndarray) -> float:
    """The share of the labels' variance that these columns explain linearly, beyond luck."""
    rows = np.random.default_rng(0).permutation(len(truth))[:_MOST_ROWS]
    x, y = (own[rows] - own[rows].mean(axis=0, dtype=np.float64) for own in (values, truth))
    weights, _, rank, _ = np.linalg.lstsq(x.T @ x, x.T @ y, rcond=1e-8)
    left = np.square(y - x @ weights).sum() / max(np.square(y).sum(), 1e-30)
    return float(1 - left * len(rows) / max(len(rows) - rank - 1, 1))


def stored(choice: Any) -> np.ndarray:
    """Plain JSON values, such as paths, as one of a member's arrays."""
    return np.asarray(json.dumps(choice).encode())


def loaded(array: np.ndarray) -> Any:
    return json.loads(array.item())
