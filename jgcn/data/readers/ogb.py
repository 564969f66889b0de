"""The raw files of the Open Graph Benchmark's node tasks, read without PyTorch."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.data import files, limits
from jgcn.data.dataset import Split
from jgcn.data.raw import RawData, checked_indices

# These sets, ogbn-products and ogbn-proteins, store each undirected edge once.
_SPLITS_OF_UNDIRECTED_SETS = ("sales_ranking", "species")
_CHUNK_ROWS = 2**19


def read(raw: Path) -> RawData:
    """Reads a set's folder `raw/`, and `split/` and `mapping/` beside it."""
    folder = raw.absolute().parent
    node_counts = _table(_file(raw, "num-node-list"), np.int64)
    if node_counts.size != 1:
        raise InputError(f"{folder} holds several graphs. Use a node task, named ogbn-*.")
    num_nodes = int(node_counts.item())
    edge_count = _file(raw, "num-edge-list")
    num_edges = int(_table(edge_count, np.int64, 1)[0, 0]) if edge_count.exists() else None
    limits.check_graph(folder, num_nodes, num_edges or 0)

    edge_path = _file(raw, "edge")
    edges = _table(edge_path, np.int64, num_edges)
    if edges.shape[1] != 2:
        raise InputError(f"{edge_path} must have two columns. Download it again.")
    senders, receivers = (checked_indices(str(edge_path), ends, num_nodes) for ends in edges.T)
    data = RawData(str(folder), num_nodes, senders, receivers)
    del edges

    if (path := _file(raw, "node-feat")).exists():
        data.features = _table(path, np.float32, num_nodes)
    elif (path := _file(raw, "edge-feat")).exists():
        data.features = _mean_of_edges(path, data)
        data.notes.append("Each node's features are the mean of those of its edges.")
    if (path := _file(raw, "node-label")).exists():
        data.labels = _table(path, np.float32, num_nodes)
    if (path := _file(raw, "node_year")).exists():
        data.times["year"] = _table(path, np.float64, num_nodes)[:, 0]
    if names := sorted(folder.glob("mapping/labelidx2*.csv*")):
        data.class_names = _class_names(names[0])
    if schemes := sorted(path.parent for path in folder.glob("split/*/train.csv*")):
        parts = (_table(_file(schemes[0], part), np.int64)[:, 0] for part in Split._fields)
        data.splits = [Split(*parts)]
        data.undirected = schemes[0].name in _SPLITS_OF_UNDIRECTED_SETS
        if len(schemes) > 1:
            data.notes.append(f"Of {len(schemes)} splits in {folder}, {schemes[0].name!r} is used.")
    return data


def _file(folder: Path, stem: str) -> Path:
    unpacked = folder / f"{stem}.csv"
    return unpacked if unpacked.exists() else folder / f"{stem}.csv.gz"


def _chunks(path: Path, dtype: type, rows: int | None) -> Iterator[np.ndarray]:
    seen = 0
    with files.open_file(path) as file:
        for chunk in pd.read_csv(file, header=None, dtype=dtype, chunksize=_CHUNK_ROWS):
            seen += len(chunk)
            if rows is not None and seen > rows:
                break
            yield chunk.to_numpy()
    if rows is not None and seen != rows:
        found = "more" if seen > rows else f"{seen:,}"
        raise InputError(f"{path} should have {rows:,} rows, but has {found}. Download it again.")


def _table(path: Path, dtype: type, rows: int | None = None) -> np.ndarray:
    return np.concatenate(list(_chunks(path, dtype, rows)))


def _mean_of_edges(path: Path, data: RawData) -> np.ndarray:
    """Averages edge features at both ends, without holding them all in memory."""
    nodes, start = data.num_nodes, 0
    sums = np.zeros((nodes, 0))
    for chunk in _chunks(path, np.float32, len(data.senders)):
        if not start:
            limits.check_dense(f"{path}: the features", (nodes, chunk.shape[1]))
            sums = np.zeros((nodes, chunk.shape[1]))
        for ends in (data.senders, data.receivers):
            for column, values in enumerate(chunk.T):
                sums[:, column] += np.bincount(ends[start : start + len(chunk)], values, nodes)
        start += len(chunk)
    degrees = sum(np.bincount(ends, minlength=nodes) for ends in (data.senders, data.receivers))
    return sums / np.maximum(degrees, 1)[:, None]


def _class_names(path: Path) -> list[str]:
    with files.open_file(path) as file:
        names = pd.read_csv(file, dtype=str, na_filter=False).iloc[:, -1].tolist()
    is_unique = len(set(names)) == len(names) and all(names)
    return names if is_unique else [f"{index} {name}".strip() for index, name in enumerate(names)]
