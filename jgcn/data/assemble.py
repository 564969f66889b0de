"""Makes a `Dataset` of what a reader found. Every source of data passes through here."""

import contextlib

import numpy as np
import scipy.sparse

from jgcn.data import checks, limits
from jgcn.data.dataset import Dataset, Split, is_labelled, task_of
from jgcn.data.features import make_features
from jgcn.data.labels import make_labels
from jgcn.data.options import Options
from jgcn.data.raw import RawData, checked_indices, count
from jgcn.data.splits import make_splits
from jgcn.data.target_scale import TargetScale
from jgcn.errors import InputError
from jgcn.graph import Graph


def assemble(raw: RawData, options: Options, name: str) -> Dataset:
    limits.check_graph(raw.source, raw.num_nodes, raw.senders.size)
    _check_ids(raw)
    labels, class_names = make_labels(raw, options)
    graph, edge_counts = _make_graph(raw, options)
    checks.check_joined(raw, labels, options)
    features = make_features(raw, graph, options)

    splits: tuple[Split, ...] = ()
    recipe = None
    notes = tuple(raw.notes)
    if is_labelled(labels).any():
        # A graph to predict on may have too few labels for a split, and needs none.
        with contextlib.suppress(InputError) if options.encoding else contextlib.nullcontext():
            splits, recipe = make_splits(raw, labels, options, name)

    metric = _metric(raw, labels, splits)
    if options.for_training or not options.encoding:  # The later notes are about training.
        notes = tuple(raw.notes)
    encoding = options.encoding or {
        **options.to_encoding(),
        **raw.encoding,
        "num_features": features.shape[1],
        "class_names": list(class_names),
    }
    return Dataset(
        name=name,
        graph=graph,
        features=features,
        labels=labels,
        splits=splits,
        num_classes=len(class_names),
        metric=metric,
        synthetic_features=options.synthetic_features or None,
        node_ids=np.arange(raw.num_nodes) if raw.node_ids is None else raw.node_ids,
        class_names=class_names,
        split=None if recipe is None else str(recipe),
        encoding=dict(encoding),
        notes=notes,
        edge_counts=edge_counts,
    )


def _metric(raw: RawData, labels: np.ndarray, splits: tuple[Split, ...]) -> str:
    if (task := task_of(labels)) != "regression":
        return "roc_auc" if task == "multilabel" else raw.metric
    if not splits or not TargetScale.fit(labels[splits[0].train]).is_heavy:
        return "r2"
    raw.notes.append(
        "The target has heavy tails, so it is fitted on a logarithmic scale, and scored by MAE "
        "unless --metric says otherwise."
    )
    return "mae"


def _check_ids(raw: RawData) -> None:
    if raw.node_ids is None:
        return
    if raw.node_ids.shape != (raw.num_nodes,):
        raise InputError(
            f"{raw.source} has {raw.num_nodes:,} nodes, but ids of shape {raw.node_ids.shape}. "
            "Give one id to each node."
        )
    if len(set(raw.node_ids.tolist())) == raw.num_nodes:
        return
    seen = set()
    for node_id in raw.node_ids.tolist():
        if node_id in seen:
            raise InputError(f"{raw.source}: two nodes have the id {node_id!r}. Make ids unique.")
        seen.add(node_id)


def _make_graph(raw: RawData, options: Options) -> tuple[Graph, dict[str, int]]:
    senders = checked_indices(f"{raw.source}, edge sources", raw.senders, raw.num_nodes)
    receivers = checked_indices(f"{raw.source}, edge targets", raw.receivers, raw.num_nodes)
    if raw.weights is not None:
        _check_weights(raw, raw.weights)
    elif options.weight_column:
        raise InputError(f"{raw.source} has no edge weights. Leave out --weight_column.")

    counts = {
        "stored": len(senders) + raw.dangling,
        "repeated": _count_repeats(senders, receivers, raw.num_nodes),
        "self_loops": len(np.unique(senders[senders == receivers])),
        "dangling": raw.dangling,
    }
    if counts["repeated"]:
        how = "each counts once" if raw.weights is None else "their weights add up"
        raw.notes.append(f"Merged {count(counts['repeated'], 'repeated edge')}: {how}.")
    if counts["self_loops"]:
        raw.notes.append(f"Kept the data's own self-loop on {count(counts['self_loops'], 'node')}.")
    if not len(senders):
        raw.notes.append("Warning: the graph has no edges.")
    graph = Graph.from_edges(
        senders,
        receivers,
        raw.num_nodes,
        raw.weights,
        symmetrize="max" if raw.undirected else options.symmetrize,
        self_loops=options.self_loops,
        normalization=options.normalization,
    )
    return graph, counts


def _check_weights(raw: RawData, weights: np.ndarray) -> None:
    if weights.shape != raw.senders.shape or weights.dtype.kind not in "biuf":
        raise InputError(
            f"{raw.source} has {len(raw.senders):,} edges, but weights of {weights.dtype} and "
            f"shape {weights.shape}. Give one number to each edge."
        )
    if (bad := ~((weights >= 0) & (weights <= np.finfo(np.float32).max))).any():
        edge = np.argmax(bad)
        raise InputError(
            f"{raw.source}: the edge from {raw.node(raw.senders[edge])} to "
            f"{raw.node(raw.receivers[edge])} has the weight {weights[edge]}. Weights must be "
            "finite and not negative: change it, or do without weights."
        )
    if zeros := np.sum(weights == 0):
        raw.notes.append(f"Dropped {count(zeros, 'edge')} of weight 0.")


def _count_repeats(senders: np.ndarray, receivers: np.ndarray, num_nodes: int) -> int:
    ones, shape = np.ones(len(senders), np.bool_), (num_nodes, num_nodes)
    return len(senders) - scipy.sparse.csr_array((ones, (senders, receivers)), shape).nnz
