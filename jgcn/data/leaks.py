"""Finds the columns that are filled in only once the label is known, and those that give it away.

It looks at the features alone, so that numbers, categories, text and arrays are treated alike.
"""

import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special

from jgcn.common.wording import listed
from jgcn.data import matrices
from jgcn.data.blocks import ARRAY, FeatureBlock
from jgcn.data.dataset import task_of
from jgcn.data.notes import Caution

LATE = "filled in only once the label is known"
_MOST_ROWS, _MOST_CELLS, _MOST_TASKS = 20_000, 2**23, 20
_CHANCE = 1e-3  # That any column of a data set is taken for late without being so.
# How often something is filled on unlabelled nodes, as a share of how often it is on labelled ones.
_NEVER, _SELDOM = 0.02, 0.5
_COMMON, _NEARLY_ALL, _MARKS, _MANY_COLUMNS = 0.2, 0.9, 10, 64
# Shares of the labels' variation that a column explains. Honest columns explain much of a number.
_TELLS, _GIVES_CLASS_AWAY, _GIVES_NUMBER_AWAY = 0.5, 0.9, 0.98
_FEWEST_CHANGES = 10


def late_columns(
    features: matrices.Matrix,
    labels: np.ndarray,
    known: np.ndarray,
    unknown: np.ndarray,
    columns: Sequence[FeatureBlock],
    spare_none: bool = False,
) -> list[FeatureBlock]:
    """Those that the nodes `known` have, and for which the nodes `unknown` have a placeholder.

    Where these have no features at all, they may be of another kind than the nodes that matter.
    Then only a column that gives the label away counts, unless the caller says to `spare_none`.
    """
    if not len(unknown) or not len(known) or not columns:
        return []
    known, unknown = _sample(known, features), _sample(unknown, features)
    rows, labels = features[known], labels[known]
    filled, filled_later = _unlike_placeholder(rows, features[unknown])
    sizes, level = (len(known), len(unknown)), _CHANCE / features.shape[1]
    counts = filled.sum(axis=0), filled_later.sum(axis=0)
    never, seldom = (_is_rarer(counts, sizes, share, level) for share in (_NEVER, _SELDOM))

    # Among many words, some are of the topics that only the labelled nodes have.
    is_weighty = (len(columns) < _MANY_COLUMNS) | (counts[0] >= _COMMON * len(known))

    def is_empty(indices: Sequence[int]) -> bool:
        rows_filled = [
            np.count_nonzero(own[:, indices].sum(axis=1)) for own in (filled, filled_later)
        ]
        return bool(_is_rarer(rows_filled, sizes, _NEVER, _CHANCE / len(columns)))

    def marks(column: FeatureBlock, among: np.ndarray) -> np.ndarray:
        """Its commonest such features."""
        own = np.array(column.features)[among[column.features]]
        return own[np.argsort(-counts[0][own], kind="stable")[: max(_MARKS, 2 * _classes(labels))]]

    def is_late(column: FeatureBlock) -> bool:
        if len(column.features) == 1:
            (k,) = column.features
            return (never[k] and is_weighty[k]) or gives_away(column)
        if is_empty(column.features):
            return True
        if len(absent := marks(column, never)):
            is_common = np.mean(filled[:, absent].sum(axis=1) > 0) >= _NEARLY_ALL
            if is_common or _explained(rows[:, absent], labels) >= _TELLS:
                return True
        return gives_away(column)

    def gives_away(column: FeatureBlock) -> bool:
        if not seldom[column.features].any():
            return False
        return _explained(rows[:, marks(column, seldom)], labels) >= _enough(labels)

    varying = np.flatnonzero(_varies(rows))
    if not spare_none and np.mean(filled_later[:, varying].sum(axis=1) > 0) <= _NEVER:
        return [column for column in columns if gives_away(column)]
    array = [column for column in columns if not column.is_column]
    if len(array) > 1 and is_empty([column.features[0] for column in array]):
        return [column for column in columns if not column.is_column or is_late(column)]
    return [column for column in columns if is_late(column)]


def telling_columns(
    features: matrices.Matrix,
    labels: np.ndarray,
    known: np.ndarray,
    columns: Sequence[FeatureBlock],
) -> list[FeatureBlock]:
    """Those from which the labels of the nodes `known` can be read."""
    if not len(known) or not columns:
        return []
    known = _sample(known, features, labels)
    rows, labels = features[known], labels[known]
    rows = rows if isinstance(rows, np.ndarray) else rows.tocsc()
    counts = np.asarray((rows != 0).sum(axis=0))
    # A feature that is nearly always 0 cannot tell the labels apart.
    fewest = min(len(own) - np.unique(own, return_counts=True)[1].max() for own in _tasks(labels))

    def tells(column: FeatureBlock) -> bool:
        if counts[column.features].sum() < fewest / 2:
            return False
        return _explained(rows[:, column.features], labels) >= _enough(labels)

    return [column for column in columns if tells(column)]


def telling_clause(name: str, what: str = "column") -> str:
    return (
        f"{what} {name!r} gives the label away. If it is derived from the label, add "
        f"--exclude_columns={shlex.quote(name)}."
    )


def warning(late: Sequence[FeatureBlock]) -> str:
    names = [column.name for column in late]
    flag = shlex.quote(",".join(names) if len(names) <= _MARKS or late[0].is_column else ARRAY)
    return Caution.of(
        f"left out {listed(names)}, as {LATE}: the nodes without a label have little or "
        f"nothing of it. If it is known beforehand, add --keep_columns={flag}."
    )


def _sample(nodes: np.ndarray, features: matrices.Matrix, labels: Any = None) -> np.ndarray:
    """In random order. Given `labels` of classes, the rare ones stay whole."""
    most = int(np.clip(_MOST_CELLS * features.shape[0] // max(features.size, 1), 1000, _MOST_ROWS))
    nodes = np.random.default_rng(0).permutation(nodes)
    if len(nodes) <= most or labels is None or task_of(labels) != "classification":
        return nodes[:most]
    order = np.argsort(labels[nodes], kind="stable")
    places = np.arange(len(nodes)) - np.searchsorted(labels[nodes][order], labels[nodes][order])
    return nodes[np.sort(order[np.argsort(places, kind="stable")[:most]])]


def _unlike_placeholder(known: Any, unknown: Any) -> list[scipy.sparse.csc_array]:
    """For both, where a feature is not the one value that most of the rows `unknown` have."""
    blocks = [scipy.sparse.csc_array(rows) for rows in (known, unknown)]
    full = np.flatnonzero(np.diff(blocks[1].indptr) > unknown.shape[0] / 2)
    usual = np.zeros(unknown.shape[1], blocks[1].dtype)
    usual[full] = np.quantile(blocks[1][:, full].toarray(), 0.5, axis=0, method="lower")
    row = scipy.sparse.csr_array(usual[None])
    return [(block != row[np.zeros(block.shape[0], int)]).tocsc() for block in blocks]


def _is_rarer(counts: Any, sizes: tuple[int, int], share: float, level: float) -> Any:
    """Whether the second count's rate is under this share of the first's, and not by chance."""
    (first, second), (known, unknown) = counts, sizes
    pooled = (first + second) / (known + unknown)
    chance = np.minimum(  # Either bounds that of Fisher's exact test.
        scipy.special.bdtr(second, unknown, pooled),
        scipy.special.bdtr(second, first + second, unknown / (known + unknown)),
    )
    return (second / unknown <= share * first / known) & (chance < level)


def _varies(rows: Any) -> np.ndarray:
    rows = scipy.sparse.csc_array(rows)
    return (rows.max(axis=0).toarray() > rows.min(axis=0).toarray()).ravel()


def _explained(block: Any, labels: np.ndarray) -> float:
    """The share of the labels' variation that the best of a few readings of a block explains.

    The readings are its first feature, its rows as categories, and which of its few most telling
    features a row has. For several labels per node it is that of the best explained one.
    """
    block, found = scipy.sparse.csr_array(block), [0.0]
    mix = np.random.default_rng(0).random(block.shape[1])
    for task in _tasks(labels):
        keys = [block @ mix]
        if block.shape[1] > 1:
            has = (block != 0).astype(np.float64)
            keys.append(block[:, [0]].toarray().ravel())
            keys.append(has @ np.where(_most_telling(has, task), mix, 0))
        found += [_agreement(task[np.argsort(key, kind="stable")]) for key in keys]
    return max(found)


def _most_telling(has: scipy.sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Marks, for each class or quarter of the values, the feature that goes with it best."""
    if labels.dtype.kind == "f":
        labels = np.searchsorted(np.quantile(labels, [0.25, 0.5, 0.75]), labels)
    members = scipy.sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    both = (members @ has).tocoo()
    both.data /= members.sum(axis=1)[both.row] + has.sum(axis=0)[both.col] - both.data  # Jaccard's.
    return np.isin(np.arange(has.shape[1]), both.tocsr().argmax(axis=1))


def _agreement(labels: np.ndarray) -> float:
    """Chatterjee's idea: 0 if neighbours in this order are as unlike as any two, and 1 if alike."""
    values, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    by_chance = len(labels) - np.square(sizes).sum() / len(labels)  # Changes of the label.
    if by_chance < _FEWEST_CHANGES:
        return 0.0
    if labels.dtype.kind == "f":
        ranks = (np.cumsum(sizes) - sizes / 2)[codes]
        return float(1 - np.mean(np.square(np.diff(ranks))) / (2 * ranks.var()))
    if len(values) > len(labels) / 3:
        return 0.0
    needed = len(values) - 1
    return float(1 - (np.count_nonzero(np.diff(labels)) - needed) / (by_chance - needed))


def _tasks(labels: np.ndarray) -> list[np.ndarray]:
    return list(labels.reshape(len(labels), -1).T[:_MOST_TASKS])


def _classes(labels: np.ndarray) -> int:
    return int(labels.max()) + 1 if task_of(labels) == "classification" else 2


def _enough(labels: np.ndarray) -> float:
    return _GIVES_NUMBER_AWAY if task_of(labels) == "regression" else _GIVES_CLASS_AWAY
