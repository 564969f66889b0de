"""A linear model of what paths of relations carry to a node: features, labels, and which items.

Unlike trees it takes wide features whole, and a node's row of the adjacency matrix where the other
side is a set of items. It knows those again on another graph by a hash of their ids.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse

from jgcn.data import Dataset
from jgcn.prediction import paths
from jgcn.prediction.learner import Candidate, FitRequest, Learner, Member, Query, Sizes
from jgcn.prediction.paths import Path, Walk
from jgcn.prediction.target import Target
from jgcn.prediction.transform import Arrays

_MOST_LABEL_PATHS, _MOST_ENTRIES, _MOST_WEIGHTS, _SAMPLE = 12, 2e7, 4e6, 256
_MOST_ROWS, _ROWS_AT_ONCE, _MOST_STEPS = 20_000, 4096, 100
_PER_ENTRY = 2e-9 * _MOST_STEPS  # Seconds for each output.


class LinearPaths(Learner):
    """`weight_decay` times the mean of 1,000 rows' losses is the penalty on all."""

    needs_more_than_p = True
    baselines = {
        "linear, along paths": Candidate(
            "linear_paths", "by_type", 1, {"depth": 2, "weight_decay": 1e-3, "label_input": 1}
        )
    }

    def reads_labels(self, candidate: Candidate) -> bool:
        return bool(candidate.settings.get("label_input"))

    def cost(self, candidate: Candidate, sizes: Sizes) -> float:
        return min(500 * sizes.labels, _MOST_ENTRIES / 10) * sizes.shape.classes * _PER_ENTRY

    def grow(self, request: FitRequest, train: np.ndarray, earlier: Arrays | None) -> Arrays:
        data, target = request.data, request.target
        rows = np.sort(np.random.default_rng(request.seed).permutation(train)[:_MOST_ROWS])
        variables = self._choose(request, train, rows)
        inputs = scipy.sparse.vstack(list(_inputs(variables, target, data, train, rows)), "csr")
        truth, used = target.truth(data.labels[rows]), np.unique(inputs.indices)
        inputs, penalty = inputs[:, used], 1000 * request.candidate.settings["weight_decay"]
        start = target.outputs(target.prior(data.labels[rows])[None])[0]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            request.check_stopping()
            weights = flat.reshape(-1, target.num_classes)
            outputs = inputs @ weights[1:].astype(np.float32) + weights[0] + start
            errors = (target.estimates(outputs) - truth).astype(np.float32)
            gradient = np.vstack([errors.sum(axis=0), inputs.T @ errors + penalty * weights[1:]])
            value = target.loss(outputs, truth) + penalty * np.square(weights[1:]).sum() / 2
            return value, gradient.ravel().astype(np.float64)

        options = {"maxiter": _MOST_STEPS, "ftol": 1e-6}
        zeros = np.zeros((len(used) + 1) * target.num_classes)
        found = scipy.optimize.minimize(loss, zeros, method="L-BFGS-B", jac=True, options=options)
        weights = found.x.reshape(-1, target.num_classes).astype(np.float32)
        return variables | {"used": used, "weights": weights[1:], "bias": weights[0] + start}

    def predict(self, member: Member, query: Query) -> np.ndarray:
        return query.by(lambda nodes: _estimates(member.variables, *query[:3], nodes))

    def _choose(self, request: FitRequest, train: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        """Of features and items the shortest paths that are cheap, and of labels the best."""
        data, kind, depth = request.data, paths.kind_of(request.data.edges), request.candidate.depth
        walk, truth = Walk.of(data, kind), request.target.truth(data.labels[train])
        every, features = walk.paths(depth * (2 if data.node_types else 1)), _features(data)
        is_known = np.bincount(train, minlength=data.graph.num_nodes) > 0
        sample, entries, weights = rows[:: 1 + len(rows) // _SAMPLE], 0.0, 0.0
        choice: dict[str, Any] = {"kind": kind, "features": [[]], "items": [], "labels": []}
        items = {}
        for path in (own for own in every if len(own) <= depth and walk.is_affordable(own, rows)):
            ends = walk.rows(path, sample)
            offers = {"features": (ends @ features, features.shape[1])}
            if not walk.share_served(path, is_known):
                counts = np.bincount(walk.rows(path, rows).indices, minlength=len(is_known))
                offers["items"] = ends, np.sum(counts > 1)
            for name, (block, width) in offers.items():
                size, more = block.nnz * len(rows) / len(sample), width * truth.shape[1]
                if width and entries + size <= _MOST_ENTRIES and weights + more <= _MOST_WEIGHTS:
                    entries, weights = entries + size, weights + more
                    if name == "items":
                        shared = np.flatnonzero(counts > 1)
                        items[f"items {len(choice[name])}"] = _hashes(data, shared)
                    choice[name].append(path)
        if self.reads_labels(request.candidate):
            gains = {
                path: paths.gain(_label_block(walk, path, train, truth, train), truth)
                for path in every
                if walk.can_carry_labels(path, train)
            }
            choice["labels"] = sorted(gains, key=lambda path: -gains[path])[:_MOST_LABEL_PATHS]
        return {"choice": paths.stored(choice), **items}


def _features(data: Dataset) -> scipy.sparse.csr_array:
    """Less the columns that mark the types, which are the same along any one path."""
    return scipy.sparse.csr_array(data.features)[:, : -max(len(data.node_types), 1)]


def _hashes(data: Dataset, nodes: np.ndarray) -> np.ndarray:
    """Of these nodes' types and ids."""
    ids = nodes if data.node_ids is None else data.node_ids[nodes]
    types = np.searchsorted([own.nodes.stop for own in data.node_types], nodes, "right")
    texts = (
        f"{kind} {name}".encode(errors="replace") for kind, name in zip(types, ids, strict=True)
    )
    return np.frombuffer(b"".join(hashlib.blake2b(t, digest_size=8).digest() for t in texts), "<i8")


def _label_block(
    walk: Walk, path: Path, known: np.ndarray, truth: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    prior = truth.sum(axis=0) / max(len(truth), 1)
    return paths.shares(walk.labels(path, known, truth, nodes), prior) - prior


def _inputs(
    variables: Arrays, target: Target, data: Dataset, known: np.ndarray, nodes: np.ndarray
) -> Iterator[scipy.sparse.csr_array]:
    """These nodes' rows, some at a time. Each path's features and items have a length of 1."""
    from sklearn.preprocessing import normalize

    choice, features = paths.loaded(variables["choice"]), _features(data)
    walk, sources = Walk.of(data, choice["kind"]), [features] * len(choice["features"])
    if choice["items"]:
        own = _hashes(data, np.arange(data.graph.num_nodes))
        sources += [_matching(own, variables[f"items {k}"]) for k in range(len(choice["items"]))]
    truth = target.truth(data.labels[known])
    labels = [_label_block(walk, path, known, truth, nodes) for path in choice["labels"]]
    for start in range(0, len(nodes), _ROWS_AT_ONCE):
        rows, pairs = nodes[start : start + _ROWS_AT_ONCE], choice["features"] + choice["items"]
        blocks = [walk.rows(path, rows) @ own for path, own in zip(pairs, sources, strict=True)]
        blocks = [normalize(block) for block in blocks if block.shape[1]]
        blocks += [scipy.sparse.csr_array(block[start:][: len(rows)]) for block in labels]
        blocks.append(scipy.sparse.csr_array((len(rows), 1)))
        yield scipy.sparse.csr_array(scipy.sparse.hstack(blocks, "csr", np.float32))


def _matching(hashes: np.ndarray, items: np.ndarray) -> scipy.sparse.csr_array:
    """[nodes, items], with a 1 where they are the same."""
    order = np.argsort(items, kind="stable")
    rows = np.flatnonzero(np.isin(hashes, items))
    columns = order[np.searchsorted(items, hashes[rows], sorter=order)]
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(hashes), len(items)))


def _estimates(
    variables: Arrays, target: Target, data: Dataset, known: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    blocks = _inputs(variables, target, data, known, nodes)
    outputs = np.vstack([block[:, variables["used"]] @ variables["weights"] for block in blocks])
    return target.estimates(outputs + variables["bias"]).astype(np.float32)


LEARNER = LinearPaths()
