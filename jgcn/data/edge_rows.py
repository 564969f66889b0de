"""Makes the `EdgeTable` of what a reader found: which rows are edges, their types and columns."""

import dataclasses

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.common.wording import count, listed
from jgcn.data import edge_columns, leaks, spellings
from jgcn.data.dataset import is_labelled
from jgcn.data.edge_table import EdgeTable
from jgcn.data.notes import Caution, ForSweeps
from jgcn.data.options import NO_COLUMN, Options
from jgcn.data.raw import RawData
from jgcn.graph import Graph

_PLACEHOLDERS = {"na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n", "?", "-", "-1"}


def edge_table(raw: RawData, labels: np.ndarray, options: Options) -> EdgeTable:
    weights = raw.weights
    if weights is not None and (
        weights.shape != raw.senders.shape or weights.dtype.kind not in "biuf"
    ):
        raise InputError(
            f"{raw.source} has {len(raw.senders):,} edges, but weights of {weights.dtype} and "
            f"shape {weights.shape}. Give one number to each edge."
        )
    edges = EdgeTable(raw.senders, raw.receivers, not raw.undirected, weights, raw.edge_columns)
    edges = dataclasses.replace(_with_types(edges, raw, options), times=raw.edge_times)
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


def _with_types(edges: EdgeTable, raw: RawData, options: Options) -> EdgeTable:
    """They are numbered as in training."""
    trained = (options.encoding or {}).get("edge_types")
    if raw.edge_types is None:
        unknown = np.full(len(edges), 0 if len(trained or ()) == 1 else -1, np.int32)
        return (
            dataclasses.replace(edges, types=unknown, type_names=(*trained,)) if trained else edges
        )
    texts = raw.edge_types.tolist()
    usual = spellings.as_in_training(set(texts), trained) if trained else spellings.commonest(texts)
    texts = [usual.get(text, text) for text in texts]
    names = trained or sorted(set(texts))
    if new := sorted(set(texts) - set(names)):
        raw.notes.append(
            Caution.of(f"the types of edge {listed(new)} are new, so only P has those edges.")
        )
    places = dict.fromkeys(new, -1) | {name: k for k, name in enumerate(names)}
    raw.encoding["edge_types"] = names
    types = np.fromiter(map(places.__getitem__, texts), np.int32, len(texts))
    return dataclasses.replace(edges, types=types, type_names=tuple(names))


def with_plan(edges: EdgeTable, raw: RawData, labels: np.ndarray, options: Options) -> EdgeTable:
    """With the plan for its columns. `labels` are those of the predicted type."""
    if options.encoding:
        return dataclasses.replace(edges, plan=options.encoding.get("edge_columns", ()))
    seen, until = edges, options.learn_until
    if until is not None and raw.node_times is not None:
        is_late = (raw.node_times[edges.senders] > until) | (
            raw.node_times[edges.receivers] > until
        )
        seen = edges.take(~is_late if edges.times is None else ~is_late & ~(edges.times > until))
    edges = dataclasses.replace(edges, plan=edge_columns.make_plan(seen, raw.spent_columns))
    known, unknown = (np.flatnonzero(is_labelled(labels) == side) for side in (True, False))
    if late := edge_columns.late(edges, labels, known, unknown, options.keep_columns):
        raw.notes.append(leaks.warning(late))
        edges = edges.without([column.name for column in late])
    for column in edge_columns.telling(edges, labels, known):
        raw.notes.append(Caution.of(leaks.telling_clause(column.name, "the edges' column")))
    if edges.plan:
        raw.encoding["edge_columns"] = edges.plan
    return edges


def note_merged(edges: EdgeTable, graph: Graph, counts: dict[str, int], notes: list[str]) -> None:
    """Says what a sweep's models do not see unless they are told to."""
    merged, flags = [], []
    pairs = counts["stored"] - counts["dangling"] - counts["repeated"] - counts["self_loops"]
    apart = np.count_nonzero(np.asarray(graph.senders) != np.asarray(graph.receivers))
    if edges.is_directed and apart > pairs:
        merged, flags = ["the edges' two directions"], ["--relations=direction"]
    if len(edges.type_names) > 1:
        merged, flags = [*merged, f"{len(edges.type_names)} types of edge"], ["--relations=types"]
    if merged:
        notes.append(ForSweeps(f"P merges {' and '.join(merged)}. {flags[0]} keeps them apart."))
    names = dict.fromkeys(step["name"] for step in edges.plan)
    if unused := [name for name in names if edges.weights is None or len(names) > 1]:
        notes.append(
            ForSweeps(
                f"The edges' columns {listed(unused)} reach a model only with --relations and "
                "--edge_input=columns."
            )
        )


def _ties(raw: RawData, options: Options) -> np.ndarray | None:
    """Marks the rows that are edges, if a weight that P does not use says that some are not."""
    weights = raw.unused_weights
    if options.weight_column == NO_COLUMN or weights is None or weights.shape != raw.senders.shape:
        return None
    if zeros := np.sum(weights == 0):
        raw.notes.append(f"Dropped {count(zeros, 'edge')} of weight 0.")
    if negative := np.sum(weights < 0):
        raw.notes.append(
            Caution.of(
                f"dropped {count(negative, 'edge')} of negative weight. To take them for "
                f"ordinary ties, add --weight_column={NO_COLUMN}."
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


def check_and_count(raw: RawData, options: Options) -> dict[str, int]:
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
