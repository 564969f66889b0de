"""Makes a `Dataset` of what a reader found. Every source of data passes through here."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import checks, edge_rows, limits, links, matrices, node_types, recipes, views
from jgcn.data.blocks import blocks_of
from jgcn.data.dataset import UNLABELLED, Dataset, Split, is_labelled, task_of
from jgcn.data.features import make_features
from jgcn.data.labels import make_labels
from jgcn.data.notes import Caution, of_type
from jgcn.data.options import NO_COLUMN, Options
from jgcn.data.raw import RawData, checked_indices
from jgcn.data.schema import with_features
from jgcn.data.splits import make_splits, note_unseen_classes
from jgcn.data.target_scale import TargetScale
from jgcn.data.whole_graphs import graphs_of
from jgcn.graph import Graph

Encoding = dict[str, Any]
_logger = logging.getLogger(__name__)


def assemble(read: Callable[[Options], RawData], options: Options, name: str) -> Dataset:
    """A split by time reads twice, since its end of training decides what may be learned from."""
    data = _assembled(read(options), options, name)
    if data.is_split_by_time and not options.encoding:
        assert data.times is not None
        options = options.changed(learn_until=data.times[data.splits[0].train].max())
        data = _assembled(read(options), options, name)
    if options.predicts == "link":
        data = links.held_out(data, options)
    for warning in (note for note in data.notes if isinstance(note, Caution)):
        _logger.warning("%s", warning)
    return data


def _assembled(raw: RawData, options: Options, name: str) -> Dataset:
    limits.check_graph(raw.source, raw.num_nodes, raw.senders.size)
    predicted = next(iter(raw.parts.values()), raw)
    _check_ids(predicted)
    raw.senders = checked_indices(f"{raw.source}, edge sources", raw.senders, raw.num_nodes)
    raw.receivers = checked_indices(f"{raw.source}, edge targets", raw.receivers, raw.num_nodes)
    checks.check_edges_match(raw, options)
    graphs, labelled = graphs_of(raw) if options.predicts == "graph" else (None, predicted)
    if options.predicts == "link":
        given, class_names = np.full(predicted.num_nodes, UNLABELLED, np.int32), links.CLASS_NAMES
    else:
        given, class_names = make_labels(labelled, options)
    own_labels = given[graphs.members] if graphs else given
    labels = _padded(own_labels, raw.num_nodes)
    raw.node_times = _node_times(raw, options)

    edges = edge_rows.edge_table(raw, labels, options)
    ties = edges.ties()
    raw.senders, raw.receivers, raw.weights = ties.senders, ties.receivers, ties.weights
    edge_counts = edge_rows.check_and_count(raw, options)
    graph = edges.to_graph(
        raw.num_nodes,
        options.symmetrize,
        self_loops=options.self_loops,
        normalization=options.normalization,
    )
    checks.check_joined(raw, labels, options)
    edges = edge_rows.with_plan(edges, raw, own_labels, options)
    edge_rows.note_merged(edges, graph, edge_counts, raw.notes)
    of_nodes = options.changed(keep_columns=_kept_of_nodes(raw, predicted, options))
    types: tuple[node_types.NodeType, ...] = ()
    if raw.parts:
        features, types = _features_by_type(raw, graph, own_labels, class_names, of_nodes)
    else:
        features = make_features(raw, graph, labels, of_nodes)

    splits: tuple[Split, ...] = ()
    recipe, notes, predicted.notes = None, tuple(raw.notes), raw.notes
    if is_labelled(labels).any():
        # A graph to predict on may have too few labels for a split, and needs none.
        with contextlib.suppress(InputError) if options.encoding else contextlib.nullcontext():
            splits, recipe = make_splits(labelled, given, options, name)

    labels = given if graphs else labels
    raw.notes += note_unseen_classes(labels, class_names, splits)
    metric = "roc_auc" if options.predicts == "link" else _metric(predicted, labels, splits)
    if options.for_training or not options.encoding:  # The later notes are about training.
        notes = tuple(raw.notes)
    encoding = options.encoding or _encoding(raw, features.shape[1], class_names, options)
    return Dataset(
        name=name,
        graph=graph,
        features=matrices.shareable(features),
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
        default_splits=splits if options.split == "auto" and not predicted.splits else (),
        edges=edges,
        blocks=() if options.synthetic_features else blocks_of(encoding, features.shape[1]),
        schema=with_features(raw.schema, encoding) if not types else raw.schema,
        node_types=types,
        times=raw.node_times,
        is_split_by_time=options.hides_the_future and bool(splits),
        examples=graphs,
    )


def _encoding(raw: RawData, width: int, class_names: Sequence[str], options: Options) -> Encoding:
    found = {**options.to_encoding(), **raw.encoding}
    return found | {"num_features": width, "class_names": list(class_names)}


def _padded(labels: np.ndarray, count: int) -> np.ndarray:
    """The nodes of the other types have none."""
    blank = np.nan if task_of(labels) == "regression" else UNLABELLED
    others = np.full((count - len(labels), *labels.shape[1:]), blank, labels.dtype)
    return np.concatenate([labels, others])


def _node_times(raw: RawData, options: Options) -> np.ndarray | None:
    """Those of another type count if they are in the unit of the predicted type's."""
    predicted, *others = raw.parts.values() or [raw]
    column = recipes.parse_split(options.split).column
    if (times := predicted.times.get(column or "", predicted.node_times)) is None:
        return None
    if options.hides_the_future and not views.are_comparable(times, raw.edge_times):
        raise InputError(
            f"{raw.source}: the nodes' times and the edges' do not overlap. Write both as dates, "
            f"or in one unit; or give --edge_time_column={NO_COLUMN}."
        )
    if options.hides_the_future and options.synthetic_features == "degree":
        raise InputError(
            "--synthetic_features=degree counts later edges, which a split by time must not see. "
            "Give constant, or another split."
        )
    for part in others:
        if not views.are_comparable(times, part.node_times):
            part.node_times = None
    theirs = (
        np.full(p.num_nodes, np.nan) if p.node_times is None else p.node_times for p in others
    )
    return np.concatenate([times, *theirs])


def _kept_of_nodes(raw: RawData, predicted: RawData, options: Options) -> tuple[str, ...]:
    """`keep_columns`, less those that only the edges have."""
    plans = predicted.encoding.get("columns", {}).values()
    of_edges = set(map(str.casefold, raw.edge_columns))
    of_edges -= {step["name"].casefold() for plan in plans for step in plan}
    return tuple(name for name in options.keep_columns if name.casefold() not in of_edges)


def _features_by_type(
    raw: RawData, graph: Graph, labels: np.ndarray, class_names: Sequence[str], options: Options
) -> tuple[matrices.Matrix, tuple[node_types.NodeType, ...]]:
    """Also gathers the parts' notes, encodings and schemas in `raw`. `labels` are the first's."""
    stored = dict((options.encoding or {}).get("node_types", ()))
    encodings: list[Any] = []
    by_type, schema = {}, [table for table in raw.schema if table.part == "edges"]
    for index, (name, part) in enumerate(raw.parts.items()):
        own = options.changed(encoding=stored.get(name), task="auto")
        own = own.changed(synthetic_features=None, needs_features=False, id_column=None)
        own = own.changed(keep_columns=()) if index else own
        own_labels = np.full(part.num_nodes, UNLABELLED) if index else labels
        by_type[name] = make_features(part, None, own_labels, own)
        encoding = own.encoding or _encoding(part, by_type[name].shape[1], class_names, own)
        encodings.append([name, encoding])
        tables = with_features(part.schema, encoding)
        schema += [table._replace(part=f"{table.part} of type {name}") for table in tables]
        raw.notes += [of_type(name, note) for note in part.notes]
    features, types = node_types.joined(by_type)
    if options.synthetic_features:
        features = make_features(raw, graph, labels, options.changed(scale_features="none"))
    shared = ("task", "multilabel", "label_column", "left_out_columns")
    raw.encoding |= {key: value for key, value in encodings[0][1].items() if key in shared}
    raw.encoding["node_types"], raw.schema = encodings, tuple(schema)
    return features, types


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
