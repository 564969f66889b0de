"""Divides the labelled nodes for validation, so that it imitates predicting the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import Dataset, Split, structure
from jgcn.data.blocks import FeatureBlock
from jgcn.data.splits import shuffled_classes, stratified
from jgcn.search import copies, regions

FEWEST_LABELS = 5
_FOLDS, _VALID_SHARE = 5, 0.2
_MOST_NODES_FOR_FOLDS, _MOST_LABELS_FOR_FOLDS = 4000, 1000  # Within either, every label validates.
_REMOTE = 0.1  # Of the usual exposure to labels.
_LEAST_EXCESS, _CLEAR = 0.05, 4  # Of the query nodes' remoteness: in all, and in standard errors.
_NEARLY_ALL, _NEAR_ENOUGH = 0.8, 1.1
_FEW_GROUPS, _TOLERANCE = 100, 0.03
_LARGEST_GROUP = 0.25  # Of the labels.
_NOTHING = np.zeros(0, np.int32)


class Folds(NamedTuple):
    """The splits, which have no test nodes.

    Attributes:
        groups: [nodes], a number that the nodes which stay together share. None if none do.
        kept_together: what those are, of "copies", "values", "communities" and "time".
    """

    splits: list[Split]
    groups: np.ndarray | None = None
    kept_together: tuple[str, ...] = ()


def make_folds(
    dataset: Dataset,
    columns: Sequence[FeatureBlock],
    labelled: np.ndarray,
    query: np.ndarray,
    seed: int,
    may_cross: bool,
) -> Folds:
    """`query` are the nodes to be predicted. Unless it `may_cross`, there is a single split."""
    if len(labelled) < FEWEST_LABELS:
        raise InputError(
            f"{dataset.name} has {len(labelled)} labelled nodes to learn from, and fit needs "
            f"{FEWEST_LABELS}. Label more."
        )
    count, adjacency = dataset.graph.num_nodes, structure.simple_adjacency(dataset.graph)
    classes = dataset.labels if dataset.task == "classification" else np.zeros(count, int)
    # Among several types, the models that work on the labelled nodes alone do best.
    size = len(labelled) if dataset.node_types else count
    crosses = may_cross and (
        size <= _MOST_NODES_FOR_FOLDS or len(labelled) <= _MOST_LABELS_FOR_FOLDS
    )
    found = Folds(_at_random(labelled, classes, crosses, seed))
    if not len(found.splits[0].valid):
        raise InputError(f"No class of {dataset.name} has two labelled nodes. Label more.")

    groups = copies.find(dataset.features, adjacency, labelled, query)
    if dataset.groups is not None:
        groups = _merged(groups, dataset.groups)
    if 1 < len(np.unique(groups[labelled])) < len(labelled):
        found = Folds(_by_group(labelled, classes, groups, crosses, seed), groups, ("copies",))
    for pairs in copies.sharing_values(dataset.features, columns, labelled, query):
        joined = _merged(groups, copies.components(pairs, count))
        is_new = len(np.unique(joined)) < len(np.unique(groups))
        if is_new and np.bincount(joined[labelled]).max() <= _LARGEST_GROUP * len(labelled):
            groups, kinds = joined, tuple(dict.fromkeys([*found.kept_together, "values"]))
            found = Folds(_by_group(labelled, classes, groups, crosses, seed), groups, kinds)
    if not len(query):
        return found
    kept_together = found.kept_together
    unit = regions.exposures(adjacency, found.splits, query)[0].mean() or 1

    def remoteness(splits: list[Split]) -> list[np.ndarray]:
        """Of the held-out and of the query nodes, as [nodes, 2] from 0 to 1.

        That is what they lack of the usual exposure to labels, and whether they lack nearly all.
        """
        each = (own.mean(axis=1) / unit for own in regions.exposures(adjacency, splits, query))
        return [np.stack([np.maximum(1 - own, 0), own < _REMOTE], axis=1) for own in each]

    held_out, asked = remoteness(found.splits)
    needed = _clear_excess(asked, held_out)
    if not needed.any():
        return found
    for parts in regions.partitions(adjacency, labelled):
        whole = _merged(groups, parts)
        if len(np.unique(whole[labelled])) < _FOLDS:
            continue
        splits = _by_group(labelled, classes, whole, may_cross, seed)
        gained = remoteness(splits)[0].mean(axis=0) - held_out.mean(axis=0)
        share = (needed / np.maximum(gained, 1e-9)).max()  # Of the communities, that must be whole.
        if share < _NEARLY_ALL:
            whole = _merged(groups, _some(parts, labelled, share, seed))
            splits = _by_group(labelled, classes, whole, may_cross, seed)
        found = Folds(splits, whole, (*kept_together, "communities"))
        if share <= _NEAR_ENOUGH:
            break
    return found


def _at_random(labelled: np.ndarray, classes: np.ndarray, crosses: bool, seed: int) -> list[Split]:
    rng = np.random.default_rng(seed)
    if not crosses:
        train, valid, _ = stratified(labelled, classes, (1 - _VALID_SHARE, _VALID_SHARE, 0), rng)
        return [Split(train.astype(np.int32), valid.astype(np.int32), _NOTHING)]
    count = _fold_count(classes[labelled], np.arange(len(labelled)))
    nodes = np.concatenate(shuffled_classes(labelled, classes, rng))
    return _splits(nodes, np.arange(len(nodes)) % count)


def _by_group(
    labelled: np.ndarray, classes: np.ndarray, groups: np.ndarray, crosses: bool, seed: int
) -> list[Split]:
    """A fold that has more of a class than the others is trained on less of it, and scores too low.

    So where a few large groups do not divide evenly, there may be one fold more or one fewer.
    """
    ranks = np.unique(groups[labelled], return_inverse=True)[1]
    sizes = scipy.sparse.csr_array((np.ones(len(ranks)), (ranks, classes[labelled])))
    count = min(_fold_count(classes[labelled], ranks), sizes.shape[0])
    folds = _dealt(sizes, count, seed)
    if count == _FOLDS < sizes.shape[0] <= _FEW_GROUPS:
        others = (_dealt(sizes, count + step, seed) for step in (-1, 1))
        other = min(others, key=lambda own: _imbalance(sizes, own))
        folds = other if _imbalance(sizes, other) < _imbalance(sizes, folds) - _TOLERANCE else folds
    splits = _splits(labelled, folds[ranks])
    return splits if crosses else splits[-1:]


def _dealt(sizes: scipy.sparse.csr_array, count: int, seed: int) -> np.ndarray:
    """Each group's fold, from its classes' sizes. The largest first goes where its classes lack."""
    totals, shares = sizes.sum(axis=1), sizes.data / sizes.sum(axis=0)[sizes.indices]
    order, nodes = np.random.default_rng(seed).permutation(len(totals)), totals.sum()
    by_class, by_fold, folds = (
        np.zeros((sizes.shape[1], count)),
        np.zeros(count),
        np.zeros_like(order),
    )
    for group in order[np.argsort(-totals[order], kind="stable")]:
        own = slice(*sizes.indptr[group : group + 2])
        crowding = shares[own] @ (by_class[sizes.indices[own]] + by_fold / nodes)
        folds[group] = fold = np.argmin(crowding)
        by_class[sizes.indices[own], fold] += shares[own]
        by_fold[fold] += totals[group]
    return folds


def _imbalance(sizes: scipy.sparse.csr_array, folds: np.ndarray) -> float:
    """The share of the labels that would have to change for all folds to have the same classes."""
    counts = np.eye(folds.max() + 1)[folds].T @ sizes
    even = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(abs(counts - even).sum() / 2 / counts.sum())


def _fold_count(classes: np.ndarray, groups: np.ndarray) -> int:
    """Each fold gets two nodes or more, and every class that is not rare."""
    sizes = np.sort(np.bincount(np.unique(np.stack([classes, groups]), axis=1)[0]))
    return int(min(_FOLDS, len(classes) // 2, max(sizes[-2:][0], 2)))


def _splits(nodes: np.ndarray, folds: np.ndarray) -> list[Split]:
    nodes = nodes.astype(np.int32)
    return [
        Split(np.sort(nodes[folds != k]), np.sort(nodes[folds == k]), _NOTHING)
        for k in np.unique(folds)
    ]


def _clear_excess(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Of each column's mean over the other's, or 0 where that is small or may be chance."""
    gaps = one.mean(axis=0) - other.mean(axis=0)
    errors = np.vstack([one, other]).std(axis=0) * np.sqrt(1 / len(one) + 1 / len(other))
    return np.where((gaps > _LEAST_EXCESS) & (gaps > _CLEAR * errors), gaps, 0)


def _some(parts: np.ndarray, labelled: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Parts that hold this share of the labels stay. The other labelled nodes each stand alone."""
    order = np.random.default_rng(seed).permutation(np.unique(parts[labelled]))
    reached = np.cumsum(np.bincount(parts[labelled])[order]) / len(labelled)
    alone = labelled[np.isin(parts[labelled], order[np.searchsorted(reached, share) + 1 :])]
    parts = parts.copy()
    parts[alone] = len(parts) + alone
    return parts


def _merged(*partitions: np.ndarray) -> np.ndarray:
    """The finest groups that keep each one's together."""
    pairs = []
    for own in partitions:
        _, firsts, ranks = np.unique(own, True, True)
        pairs.append(np.stack([np.arange(len(own)), firsts[ranks]]))
    return copies.components(np.hstack(pairs), len(partitions[0]))
