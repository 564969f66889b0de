"""A TU folder (Morris et al., 2020), as whole graphs. Nodes and graphs are counted from 1."""

from pathlib import Path

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import files
from jgcn.data.options import Options
from jgcn.data.raw import RawData

EDGES = "_A.txt"


def edge_file(path: Path) -> Path | None:
    """Of the set that this folder, its `raw/` or this file belongs to."""
    places = [path, path / "raw"] if path.is_dir() else []
    found = [own for place in places for own in sorted(place.glob(f"*{EDGES}"))]
    found += [path] * path.name.endswith(EDGES)
    if len(found) > 1:
        raise InputError(f"{path} holds several sets. Give one file whose name ends in {EDGES}.")
    return found[0] if found else None


def read(edges: Path, options: Options) -> RawData:
    """The features are the nodes' attributes, and an indicator for each of their labels."""

    def part(name: str, rows: int | None = None, needed: bool = False) -> np.ndarray | None:
        path = edges.with_name(edges.name.replace(EDGES, f"_{name}.txt"))
        return _numbers(path, rows) if needed or path.exists() else None

    ends, graphs = part("A", needed=True), part("graph_indicator", needed=True)
    assert ends is not None and graphs is not None
    if ends.shape[1] != 2 or (ends % 1).any() or (graphs % 1).any() or graphs.min() < 1:
        raise InputError(
            f"{edges} needs two nodes on each line, and its graph_indicator a graph from 1 on."
        )
    graphs, (senders, receivers) = graphs[:, 0].astype(int), ends.T.astype(int) - 1
    raw = RawData(str(edges), len(graphs), senders, receivers, graph_ids=graphs)
    raw.node_ids = 1 + np.arange(len(graphs))
    blocks = [own] if (own := part("node_attributes", len(graphs))) is not None else []
    if (kinds := part("node_labels", len(graphs))) is not None:
        known = (options.encoding or {}).get("node_labels") or [
            np.unique(k).tolist() for k in kinds.T
        ]
        raw.encoding["node_labels"] = known
        blocks += [own[:, None] == values for own, values in zip(kinds.T, known, strict=False)]
    raw.features = np.hstack(blocks, dtype=np.float32) if blocks else None
    for name in ("graph_labels", "graph_attributes"):
        if raw.labels is None and (labels := part(name, graphs.max())) is not None:
            if labels.shape[1] == 1 and name == "graph_labels" and options.task != "regression":
                labels = np.array([f"{label:.15g}" for label in labels[:, 0]], object)
            raw.labels = labels[graphs - 1]
    return raw


def _numbers(path: Path, rows: int | None) -> np.ndarray:
    import pandas as pd

    with files.open_file(path) as file:
        try:
            found = pd.read_csv(file, header=None, dtype=float, encoding="utf-8-sig").to_numpy()
        except ValueError as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(f"{path} must hold numbers parted by commas: {cause}.") from None
    if not (is_whole := np.isfinite(found).all(axis=1)).all():
        raise InputError(f"{path}, row {is_whole.argmin() + 1:,}: a number is missing. Fill it in.")
    if rows and len(found) != rows:
        raise InputError(
            f"{path} has {len(found):,} lines where the set needs {rows:,}. Download it again."
        )
    return found
