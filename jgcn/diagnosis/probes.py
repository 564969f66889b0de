"""The control that needs no model: a linear classifier on PᵏX."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from jgcn.data import Dataset, matrices, views
from jgcn.data.dataset import groups_of
from jgcn.diagnosis.rules import ERASED
from jgcn.graph import Graph
from jgcn.ops import propagate
from jgcn.results.noise import Validation
from jgcn.sweep.job import OnProgress
from jgcn.training import weighted_metrics
from jgcn.training.objectives import METRICS
from jgcn.training.objectives.base import objective_for

_MOST_ROWS, _LARGEST_GRAM = 50_000, 2048
_MOST_CELLS, _FOLDED_WIDTH = 2**29, 1024
_RIDGES = (1e1, 1e0, 1e-1, 1e-3, 1e-6)  # Times the mean variance of a direction.


class Probe(NamedTuple):
    """Of one number of steps: the spread of the rows, and the score by (metric, split)."""

    spread: float
    scores: dict[tuple[str, int], Validation]


def steps_for(depth: int) -> list[int]:
    """The steps that a depth is compared with: 0, itself, and powers of two to beyond it."""
    powers = (2**k for k in range(depth.bit_length() + 1 + (depth < 8)))
    return sorted({0, *powers, depth})


def run_probes(
    dataset: Dataset,
    steps: Collection[int],
    wanted: Collection[tuple[str, int]],
    on_progress: OnProgress = lambda *_: None,
    positive: int = 1,
) -> dict[int, Probe]:
    """Fits ridge regression to the training nodes' rows of PᵏX, and scores it on validation.

    `wanted` holds pairs of a metric and a split's index. `positive` is as in the runs.
    """
    found, seen = {}, views.view(dataset, 1).data
    each = rows_then(dataset, lambda data: _averaged_features(data, steps))
    for step, rows in zip(sorted(steps), each, strict=True):
        sample = rows[_sampled(np.arange(len(rows)), _LARGEST_GRAM)].astype(np.float64)
        # Medians, since a few isolated nodes keep their own features at any depth.
        length = float(np.median(np.linalg.norm(sample, axis=1)))
        distance = np.median(np.linalg.norm(sample - np.median(sample, axis=0), axis=1))
        floor = ERASED * length
        if dataset.examples:  # For links, centred rows of one length, whose products are cosines.
            if dataset.predicts == "link":
                rows = rows - rows.mean(axis=0)
                norms = np.linalg.norm(rows, axis=1, keepdims=True)
                rows, floor = rows / np.where(norms > floor, norms, np.inf), 0
            rows = dataset.examples.rows(rows)
        scores = {
            (metric, split): best_score(seen, rows, floor, metric, split, positive)
            for metric, split in wanted
        }
        found[step] = Probe(float(distance / length) if length else 1.0, scores)
        on_progress(len(found) / len(steps), len(found), len(steps))
    return found


def rows_then(
    dataset: Dataset, rows_of: Callable[[Dataset], Iterable[np.ndarray]]
) -> Iterator[np.ndarray]:
    """Of the graph that validation sees. Training nodes have the rows that they had earlier."""
    if not dataset.is_split_by_time:
        yield from rows_of(dataset)
        return
    early, late = (views.view(dataset, part).data for part in (0, 1))
    for before, rows in zip(rows_of(early), rows_of(late), strict=True):
        for then, now in zip(early.splits, late.splits, strict=True):
            rows[now.train] = before[then.train]
        yield rows


def _averaged_features(dataset: Dataset, steps: Collection[int]) -> Iterator[np.ndarray]:
    """PᵏX over Pᵏ1: each node's weighted mean of the features, free of its degree and of scale."""
    x = dataset.features
    if x.shape[0] * x.shape[1] > _MOST_CELLS and x.shape[1] > _FOLDED_WIDTH:
        x = _folded(x)
    x = matrices.dense("The probes' features", x, "Use a smaller graph.")
    x = x if x.shape[1] else np.ones((len(x), 1), np.float32)  # Label propagation needs none.
    h, done = np.hstack([x, np.ones((len(x), 1))], dtype=np.float32), 0
    del x
    for step in sorted(steps):
        h, done = np.asarray(_advance(dataset.graph, h, step - done)), step
        yield h[:, :-1] / np.where(h[:, -1:] > 0, h[:, -1:], 1)


def _folded(x: matrices.Matrix) -> matrices.Matrix:
    """PᵏX is dense, so a large X gets fewer columns.

    Half are its fullest ones. The others are sums of the rest, with random signs.
    """
    width, half = x.shape[1], _FOLDED_WIDTH // 2
    order, ranks = np.argsort(-(x != 0).sum(axis=0), kind="stable"), np.arange(width)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), width)
    columns = np.where(ranks < half, ranks, half + ranks % half)
    return x @ scipy.sparse.csr_array((signs, (order, columns)), (width, _FOLDED_WIDTH))


@jax.jit
def _advance(graph: Graph, h: jax.Array, steps: int) -> jax.Array:
    def step(_: int, h: jax.Array) -> jax.Array:
        new = propagate(graph, h).astype(h.dtype)
        largest = new[:, -1].max()
        return new / jnp.where(largest > 0, largest, 1)  # Or an unnormalised P would overflow.

    return jax.lax.fori_loop(0, steps, step, h)


def best_score(
    dataset: Dataset, rows: np.ndarray, floor: float, metric: str, split: int, positive: int
) -> Validation:
    train, valid = dataset.splits[split].train, dataset.splits[split].valid
    train = _sampled(train, _MOST_ROWS if rows.shape[1] <= _LARGEST_GRAM else _LARGEST_GRAM)
    valid = _sampled(valid, _MOST_ROWS)
    objective, labels = objective_for(dataset.task).scoring(positive), dataset.labels[valid]
    scale = objective.target_scale(dataset.labels[train])
    known = objective.targets(dataset.labels[train], scale)
    targets = objective.linear_targets(known, dataset.num_classes)
    logits = _ridge(rows[train].astype(np.float64), targets, rows[valid], floor)
    each = [objective.comparable(own.astype(np.float32), scale) for own in logits]
    ones = np.ones((1, len(valid)))
    scores = np.concatenate(
        [weighted_metrics.scores(metric, own, labels, ones, positive) for own in each]
    )
    if np.isnan(scores).all():
        return Validation(objective.chance(metric, labels), len(valid))
    best, groups = int(np.nanargmax(METRICS[metric].sign * scores)), groups_of(dataset, valid)
    resampled = weighted_metrics.resampled(metric, each[best], labels, groups, positive)
    return Validation(float(scores[best]), len(valid), resampled)


def _ridge(x: np.ndarray, y: np.ndarray, new: np.ndarray, floor: float) -> np.ndarray:
    """Predictions as [ridges, new rows, classes], from the directions that vary by over `floor`."""
    middle, base = x.mean(axis=0), y.mean(axis=0)
    x, y, wide = x - middle, y - base, x.shape[1] > len(x)
    squares, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    kept = squares > max(floor**2 * len(x), 1e-13 * squares[-1], 0)
    squares, vectors = squares[kept], vectors[:, kept]
    directions = x.T @ vectors / np.sqrt(squares) if wide else vectors
    agreement, projected = directions.T @ (x.T @ y), (new - middle) @ directions
    typical = squares.mean() if kept.any() else 1.0
    return np.stack(
        [base + projected @ (agreement / (squares + r * typical)[:, None]) for r in _RIDGES]
    )


def _sampled(nodes: np.ndarray, most: int) -> np.ndarray:
    return nodes if len(nodes) <= most else np.random.default_rng(0).choice(nodes, most, False)
