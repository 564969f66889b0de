"""Whole graphs in one `.npz`: the gnn-benchmark, PPNP, heterophilous-graphs and PyG layouts."""

import numpy as np

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data.arrays import Archive
from jgcn.data.labels import as_text
from jgcn.data.raw import RawData, dense, splits_from_masks


def read(archive: Archive, weighted: bool) -> RawData:
    if "adj_indptr" in archive:
        return _read_csr(archive, "adj_", "attr_", weighted)
    if "adj_matrix.indptr" in archive:
        return _read_csr(archive, "adj_matrix.", "attr_matrix.", weighted)
    if "edges" in archive:
        return _read_heterophilous(archive)
    if "edge_index" in archive:
        return _read_pyg(archive, weighted)
    raise InputError(
        f"{archive.path} is in no known layout: it holds {listed(archive.keys) or 'no arrays'}. "
        "Save edge_index, x and y, or gnn-benchmark's adj_*, attr_* and labels."
    )


def _read_csr(archive: Archive, edges: str, features: str, weighted: bool) -> RawData:
    adjacency = archive.csr(edges).tocoo()
    num_nodes = adjacency.shape[0]
    if adjacency.shape[1] != num_nodes:
        raise InputError(f"{archive.path}: the adjacency must be square, not {adjacency.shape}.")
    stored = adjacency.data != 0
    data = RawData(str(archive.path), num_nodes, adjacency.row[stored], adjacency.col[stored])
    if weighted:
        data.weights = adjacency.data[stored]
    elif (adjacency.data[stored] != 1).any():
        data.unused_weights = adjacency.data[stored]
        data.notes.append(
            "The edges have weights, which are used only with --weight_column=weight."
        )

    if f"{features}indptr" in archive:
        data.features = archive.csr(features)
    else:
        data.features = _optional(archive, "attr_matrix")
    if "labels_indptr" in archive:
        data.labels = dense(f"{archive.path}: the labels", archive.csr("labels_"))
    else:
        data.labels = _optional(archive, "labels")
    data.class_names = _names(archive, "class_names", data.notes)
    if node_names := _names(archive, "node_names", data.notes):
        data.node_ids = np.array(node_names, object)
    return data


def _optional(archive: Archive, key: str) -> np.ndarray | None:
    """PPNP stores an absent field as a pickled None."""
    if key not in archive:
        return None
    array = archive[key]
    return array if array.ndim else None


def _names(archive: Archive, key: str, notes: list[str]) -> list[str]:
    """Training needs no names, so bad ones are skipped rather than refused."""
    try:
        array = _optional(archive, key)
    except InputError:
        notes.append(f"Skipped {key}, which is not plain text.")
        return []
    names = [] if array is None else [as_text(name) for name in array.ravel().tolist()]
    if len(set(names)) < len(names):
        notes.append(f"Skipped {key}, in which a name repeats.")
        return []
    return names


def _read_heterophilous(archive: Archive) -> RawData:
    edges = archive["edges"]
    features, labels = _optional(archive, "node_features"), _optional(archive, "node_labels")
    per_node = features if labels is None else labels
    if per_node is None:
        raise InputError(f"{archive.path} has neither node_features nor node_labels. Add them.")
    if edges.shape[1:] != (2,):
        raise InputError(
            f"{archive.path}: edges must have the shape [edges, 2], not {edges.shape}."
        )
    data = RawData(str(archive.path), len(per_node), edges[:, 0], edges[:, 1])
    data.features, data.labels = features, labels
    data.undirected = "directed" not in archive.path.stem.split("_")
    if "train_masks" in archive:
        masks = [archive[f"{part}_masks"] for part in ("train", "val", "test")]
        data.splits = splits_from_masks(str(archive.path), masks, data.num_nodes)
    if labels is not None and labels.dtype.kind in "biu" and labels.size and labels.max() == 1:
        data.metric = "roc_auc"  # As this collection scores its two-class sets.
    return data


def _read_pyg(archive: Archive, weighted: bool) -> RawData:
    edges, features, labels = (_optional(archive, key) for key in ("edge_index", "x", "y"))
    per_node = features if labels is None else labels
    if edges is None or edges.ndim != 2 or len(edges) != 2 or per_node is None:
        raise InputError(
            f"{archive.path} needs an edge_index of shape [2, edges], and x or y. Add them."
        )
    data = RawData(
        str(archive.path), len(per_node), edges[0], edges[1], features=features, labels=labels
    )
    if weighted:
        data.weights = _optional(archive, "edge_weight")
    else:
        data.unused_weights = _optional(archive, "edge_weight")
    masks = [_optional(archive, f"{part}_mask") for part in ("train", "val", "test")]
    if masks[0] is not None:
        filled = [(np.zeros_like(masks[0]) if mask is None else mask).T for mask in masks]
        data.splits = splits_from_masks(str(archive.path), filled, data.num_nodes)
    known = (
        "edge_index",
        "x",
        "y",
        "train_mask",
        "val_mask",
        "test_mask",
        *["edge_weight"] * weighted,
    )
    data.unread = [key for key in archive.keys if key not in known]
    data.how_to_read = "Features belong in x, and edge_weight needs --weight_column=weight."
    return data
