"""Makes a `Dataset` of what a reader found. Every source of data passes through here."""

import contextlib
import dataclasses
import logging

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.common.wording import count, listed
from jgcn.data import checks, limits
from jgcn.data.blocks import blocks_of
from jgcn.data.dataset import Dataset, Split, is_labelled, task_of
from jgcn.data.edge_table import EdgeTable
from jgcn.data.features import make_features
from jgcn.data.labels import make_labels
from jgcn.data.notes import Caution
from jgcn.data.options import NO_WEIGHTS, Options
from jgcn.data.raw import RawData, checked_indices
from jgcn.data.schema import with_features
from jgcn.data.splits import make_splits, note_unseen_classes
from jgcn.data.target_scale import TargetScale

_PLACEHOLDERS = {"na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n", "?", "-", "-1"}
_logger = logging.getLogger(__name__)


def assemble(raw: RawData, options: Options, name: str) -> Dataset:
    limits.check_graph(raw.source, raw.num_nodes, raw.senders.size)
    _check_ids(raw)
    raw.senders = checked_indices(f"{raw.source}, edge sources", raw.senders, raw.num_nodes)
    raw.receivers = checked_indices(f"{raw.source}, edge targets", raw.receivers, raw.num_nodes)
    checks.check_edges_match(raw, options)
    labels, class_names = make_labels(raw, options)
    edges = _edge_table(raw, labels, options)
    ties = edges.ties()
    raw.senders, raw.receivers, raw.weights = ties.senders, ties.receivers, ties.weights
    edge_counts = _check_and_count(raw, options)
    graph = edges.to_graph(
        raw.num_nodes,
        options.symmetrize,
        self_loops=options.self_loops,
        normalization=options.normalization,
    )
    checks.check_joined(raw, labels, options)
    features = make_features(raw, graph, labels, options)

    splits: tuple[Split, ...] = ()
    recipe = None
    notes = tuple(raw.notes)
    if is_labelled(labels).any():
        # A graph to predict on may have too few labels for a split, and needs none.
        with contextlib.suppress(InputError) if options.encoding else contextlib.nullcontext():
            splits, recipe = make_splits(raw, labels, options, name)

    raw.notes += note_unseen_classes(labels, class_names, splits)
    metric = _metric(raw, labels, splits)
    if options.for_training or not options.encoding:  # The later notes are about training.
        notes = tuple(raw.notes)
    for warning in (note for note in notes if isinstance(note, Caution)):
        _logger.warning("%s", warning)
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
        default_splits=splits if options.split == "auto" and not raw.splits else (),
        edges=edges,
        blocks=blocks_of(encoding, features.shape[1]),
        schema=with_features(raw.schema, encoding),
    )


def _metric(raw: RawData, labels: np.ndarray, splits: tuple[Split, ...]) -> str:
    if (task := task_of(labels)) != "regression":
        return "roc_auc" if task == "multilabel" else raw.metric
    if not splits or not TargetScale.fit(labels[splits[0].train]).is_heavy:
        return "r2"
    raw.notes.append(
        "The target has heavy tails, so it is fitted on a logarithmic scale. A sweep scores it by "
        "MAE, unless --metric says otherwise."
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


def _edge_table(raw: RawData, labels: np.ndarray, options: Options) -> EdgeTable:
    weights = raw.weights
    if weights is not None and (
        weights.shape != raw.senders.shape or weights.dtype.kind not in "biuf"
    ):
        raise InputError(
            f"{raw.source} has {len(raw.senders):,} edges, but weights of {weights.dtype} and "
            f"shape {weights.shape}. Give one number to each edge."
        )
    edges = EdgeTable(raw.senders, raw.receivers, not raw.undirected, weights, raw.edge_columns)
    if options.takes_every_row:
        return edges
    edges = dataclasses.replace(edges, is_tie=_ties(raw, options))
    marks = _placeholders(raw, labels)
    if marks and (lacks_end := np.isin(raw.senders, marks) | np.isin(raw.receivers, marks)).any():
        assert raw.node_ids is not None
        raw.notes.append(
            Caution.of(
                f"dropped {count(lacks_end.sum(), 'edge')} to {listed(raw.node_ids[marks])}, which "
                "marks a missing id. If it is a node, list it in --nodes."
            )
        )
        return edges.take(~lacks_end)
    return edges


def _ties(raw: RawData, options: Options) -> np.ndarray | None:
    """Marks the rows that are edges, if a weight that P does not use says that some are not."""
    weights = raw.unused_weights
    if options.weight_column == NO_WEIGHTS or weights is None or weights.shape != raw.senders.shape:
        return None
    if zeros := np.sum(weights == 0):
        raw.notes.append(f"Dropped {count(zeros, 'edge')} of weight 0.")
    if negative := np.sum(weights < 0):
        raw.notes.append(
            Caution.of(
                f"dropped {count(negative, 'edge')} of negative weight. To take them for "
                f"ordinary ties, add --weight_column={NO_WEIGHTS}."
            )
        )
    return ~(weights <= 0) if zeros or negative else None


def _placeholders(raw: RawData, labels: np.ndarray) -> list[int]:
    """The "nodes" that only edges name, by a mark such as NA."""
    if (ids := raw.node_ids) is None or ids.dtype != object:
        return []
    known = is_labelled(labels) if raw.listed is None else is_labelled(labels) | raw.listed
    marks = [i for i in np.flatnonzero(~known).tolist() if str(ids[i]).lower() in _PLACEHOLDERS]
    if marks and all(len(str(i)) == 2 and str(i).isupper() for i in ids):  # NA is Namibia.
        return []
    if marks and any(str(i).startswith("-") and str(i) not in _PLACEHOLDERS for i in ids):
        return [i for i in marks if ids[i] != "-1"]
    return marks


def _check_and_count(raw: RawData, options: Options) -> dict[str, int]:
    senders, receivers = raw.senders, raw.receivers
    if raw.weights is not None:
        _check_weights(raw, raw.weights)
    elif options.weights:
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
        raw.notes.append(Caution.of("the graph has no edges."))
    return counts


def _check_weights(raw: RawData, weights: np.ndarray) -> None:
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
