"""Planetoid's `ind.<name>.*` files: Cora, Citeseer and PubMed."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import files, matrices, pickles
from jgcn.data.dataset import UNLABELLED, Split
from jgcn.data.raw import RawData, checked_indices, dense

_VALIDATION_NODES = 500  # No file lists them. By convention they follow the training nodes.


def read(folder: Path, name: str) -> RawData:
    stem = folder / f"ind.{name}"
    y, ally, ty = (_labels(Path(f"{stem}.{part}")) for part in ("y", "ally", "ty"))
    allx, tx = (_features(Path(f"{stem}.{part}")) for part in ("allx", "tx"))
    senders, receivers, num_listed = _edges(Path(f"{stem}.graph"))
    index_path = Path(f"{stem}.test.index")
    with files.reading(index_path):
        test = np.array([int(line) for line in files.read_bytes(index_path).split()], np.int64)

    known = allx.shape[0]
    if not (
        len(y) <= len(ally) == known
        and tx.shape[0] == len(ty) == len(test) > 0
        and (tx.shape[1], ty.shape[1]) == (allx.shape[1], ally.shape[1])
        and ty.shape[1]
    ):
        raise InputError(f"The sizes of the files {stem}.* disagree. Download them all again.")
    num_nodes = max(num_listed, known + len(test))
    rows = np.concatenate([np.arange(known), checked_indices(str(index_path), test, num_nodes)])

    # Citeseer's test range has gaps: nodes with edges, but with neither features nor a label.
    sources = np.full(num_nodes, len(rows))
    sources[rows] = np.arange(len(rows))
    blank = scipy.sparse.csr_array((1, allx.shape[1]), dtype=np.float32)
    features = scipy.sparse.vstack([allx, tx, blank], "csr")[sources]
    one_hot = np.vstack([ally, ty])
    labels = np.full(num_nodes, UNLABELLED)
    labels[rows] = np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), UNLABELLED)

    def split(num_train: int) -> Split:
        return Split(rows[:num_train], rows[num_train:known][:_VALIDATION_NODES], np.sort(test))

    return RawData(
        f"{stem}.*",
        num_nodes,
        senders,
        receivers,
        features=features,
        labels=labels,
        splits=[split(len(y))],
        full_split=split(max(len(y), known - _VALIDATION_NODES)),
    )


def _load(path: Path) -> Any:
    return pickles.unpickle(files.read_bytes(path), path)


def _matrix(path: Path) -> matrices.Matrix:
    loaded = _load(path)
    if not isinstance(loaded, matrices.Matrix):
        raise InputError(f"{path} does not hold a matrix. Download it again.")
    return loaded


def _labels(path: Path) -> np.ndarray:
    return dense(f"{path}: the entries", _matrix(path))


def _features(path: Path) -> scipy.sparse.csr_array:
    matrix = _matrix(path)
    if isinstance(matrix, np.ndarray):
        matrix = dense(f"{path}: the entries", matrix)
    return scipy.sparse.csr_array(matrix)


def _edges(path: Path) -> tuple[np.ndarray, np.ndarray, int]:
    neighbours = _load(path)
    if not isinstance(neighbours, dict):
        raise InputError(f"{path} does not hold lists of neighbours. Download it again.")
    with files.reading(path, TypeError):
        nodes = np.array(list(neighbours), np.int64)
        senders = np.repeat(nodes, [len(each) for each in neighbours.values()])
        receivers = np.array([node for each in neighbours.values() for node in each], np.int64)
    return senders, receivers, len(nodes)
