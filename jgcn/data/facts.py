"""Counts what a researcher wants to know of a graph before training on it."""

from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from jgcn.data import matrices
from jgcn.data.dataset import Dataset, check_dataset
from jgcn.data.edge_table import UNIX_TIMES, EdgeTable
from jgcn.data.examples import Graphs
from jgcn.data.notes import Caution
from jgcn.graph import Graph


def describe(data: Dataset) -> dict[str, Any]:
    """Returns the facts of a data set as plain JSON values.

    Edges, degrees, components and homophily are those of the simple graph: undirected, without
    repeats or loops.

    >>> from jgcn.data import load_dataset
    >>> describe(load_dataset("csbm"))["class_sizes"]
    [400, 400]
    """
    check_dataset("describe", data)
    nodes, labels = data.graph.num_nodes, data.labels
    edges = simple_edges(data.graph, data.graph.num_nodes)
    degrees = np.bincount(edges.row, minlength=nodes) + np.bincount(edges.col, minlength=nodes)
    components = np.bincount(scipy.sparse.csgraph.connected_components(edges, directed=False)[1])
    is_multilabel, has_classes = data.task == "multilabel", data.task in ("classification", "link")
    known, features = labels[data.is_labelled], data.features
    sizes = known.sum(axis=0) if is_multilabel else np.zeros(0)
    sizes = np.bincount(known, minlength=data.num_classes) if has_classes else sizes
    labelled = len(known)
    of_nodes = labels[data.examples.members] if isinstance(data.examples, Graphs) else labels
    has_homophily = has_classes and not data.examples
    edge_homophily, adjusted = _homophily(edges, labels) if has_homophily else (None, None)
    return {
        "name": data.name,
        "nodes": nodes,
        "edges": edges.nnz,
        "edges_stored": data.edge_counts.get("stored"),
        "repeated_edges": data.edge_counts.get("repeated"),
        "self_loops": data.edge_counts.get("self_loops"),
        "dangling_edges": data.edge_counts.get("dangling"),
        **_of_types_and_time(data),
        "components": len(components),
        "largest_component": int(components.max()),
        "isolated_nodes": int(np.sum(degrees == 0)),
        "mean_degree": float(degrees.mean()),
        "median_degree": float(np.median(degrees)),
        "max_degree": int(degrees.max()),
        "degree_distribution": _distribution(degrees),
        "features": features.shape[1],
        "feature_nonzeros": matrices.count_nonzero(features),
        "feature_columns": [block.name for block in data.blocks if block.is_column],
        "synthetic_features": data.synthetic_features,
        "classes": data.num_classes,
        "multilabel": is_multilabel,
        "task": data.task,
        "predicts": data.predicts,
        "target": _target(edges, of_nodes, known)
        if data.task == "regression" and labelled
        else None,
        "labelled": labelled,
        "class_names": list(data.class_names or map(str, range(data.num_classes))),
        "class_sizes": sizes.tolist(),
        "majority_share": float(sizes.max() / labelled) if labelled and has_classes else None,
        "edge_homophily": edge_homophily,
        "adjusted_homophily": adjusted,
        "metric": data.metric,
        "split": data.split,
        "splits": [dict(zip(split._fields, map(len, split), strict=True)) for split in data.splits],
        "fingerprint": data.fingerprint,
        "warnings": [note for note in data.notes if isinstance(note, Caution)],
        "schema": [table.to_json() for table in data.schema],
    }


def _of_types_and_time(data: Dataset) -> dict[str, Any]:
    edges = data.edges
    sizes = (
        []
        if edges.types is None
        else np.bincount(edges.types + 1, None, len(edges.type_names) + 1)[1:].tolist()
    )
    return {
        "node_types": {own.name: len(own.nodes) for own in data.node_types},
        "edge_types": dict(zip(edges.type_names, sizes, strict=True)),
        "edge_columns": list(dict.fromkeys(step["name"] for step in edges.plan)),
        "reciprocity": edges.reciprocity() if edges.is_directed else None,
        "node_times": _span(data.times),
        "edge_times": _span(edges.times),
    }


def _span(times: np.ndarray | None) -> list[Any] | None:
    """The first and the last: as dates, if they are seconds since 1970."""
    if times is None or np.isnan(times).all():
        return None
    ends = np.array([np.nanmin(times), np.nanmax(times)])
    if not UNIX_TIMES[0] < ends[1] < UNIX_TIMES[1]:
        return ends.tolist()
    return np.datetime_as_string(ends.astype("datetime64[s]"), unit="auto").tolist()


def simple_edges(edges: Graph | EdgeTable, num_nodes: int) -> scipy.sparse.coo_array:
    """Each pair of different nodes that an edge joins, once."""
    senders, receivers = np.asarray(edges.senders), np.asarray(edges.receivers)
    kept = senders != receivers
    ends = np.minimum(senders, receivers)[kept], np.maximum(senders, receivers)[kept]
    shape = num_nodes, num_nodes
    return scipy.sparse.csr_array((np.ones(len(ends[0]), bool), ends), shape).tocoo()


def _homophily(
    edges: scipy.sparse.coo_array, labels: np.ndarray
) -> tuple[float | None, float | None]:
    """The share of edges within a class, and that share rescaled so that chance gives 0."""
    ends = np.stack([labels[edges.row], labels[edges.col]])
    ends = ends[:, (ends >= 0).all(axis=0)]
    if not ends.size:
        return None, None
    within = float(np.mean(ends[0] == ends[1]))
    chance = float(np.sum((np.bincount(ends.ravel()) / ends.size) ** 2))
    return within, (within - chance) / (1 - chance) if chance < 1 else None


def _target(
    edges: scipy.sparse.coo_array, labels: np.ndarray, known: np.ndarray
) -> dict[str, float | None]:
    """A regression target's range, and the rank correlation between the ends of an edge."""
    from scipy.stats import rankdata

    ranks = rankdata(labels, nan_policy="omit")
    ends = np.stack([ranks[edges.row], ranks[edges.col]])
    ends = ends[:, ~np.isnan(ends).any(axis=0)]
    varies = ends.size and np.ptp(ends)
    low, median, high = np.quantile(known, [0, 0.5, 1]).tolist()
    return {
        **{"min": low, "median": median, "mean": float(known.mean()), "max": high},
        "assortativity": float(np.corrcoef(np.hstack([ends, ends[::-1]]))[0, 1])
        if varies
        else None,
    }


def _distribution(degrees: np.ndarray) -> dict[str, int]:
    """Counts the nodes of degree 0, 1, 2-3, 4-7 and so on."""
    counts = np.bincount(np.frexp(degrees)[1])
    names = ["0", "1", *(f"{2**k}-{2 ** (k + 1) - 1}" for k in range(1, len(counts)))]
    return dict(zip(names, counts.tolist(), strict=False))
