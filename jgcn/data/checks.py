"""Checks that the parts of a data set belong together, whatever their format or library."""

import numpy as np

from jgcn.data.dataset import is_labelled
from jgcn.data.options import Options
from jgcn.data.raw import RawData, listed
from jgcn.errors import InputError

_PLACEHOLDERS = {"na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n", "?", "-", "-1"}
_MIN_EDGES = 8


def check_joined(raw: RawData, labels: np.ndarray, options: Options) -> None:
    """Refuses a join that cannot be meant, and adds a warning to `raw.notes` for one in doubt."""
    if raw.unread:
        raw.notes.append(f"Warning: not read: {listed(raw.unread)}. {raw.how_to_read}")
    if len(raw.senders) < _MIN_EDGES:
        return
    degrees = sum(
        np.bincount(ends.astype(np.int64, copy=False), minlength=raw.num_nodes)
        for ends in (raw.senders, raw.receivers)
    )
    labelled = is_labelled(labels)
    known = labelled if raw.listed is None else labelled | raw.listed
    _check_labels_have_edges(raw, labelled, np.asarray(degrees) > 0, options)
    _check_strangers(raw, known, np.asarray(degrees))


def _check_labels_have_edges(
    raw: RawData, labelled: np.ndarray, linked: np.ndarray, options: Options
) -> None:
    both = np.sum(labelled & linked)
    if options.encoding or both >= min(labelled.sum(), linked.sum()) / 2:
        return
    problem = (
        f"{'only ' + format(both, ',') if both else 'none'} of the {labelled.sum():,} labelled "
        "nodes have an edge: "
        f"{raw.node(np.argmax(labelled & ~linked))} has none, and "
        f"{raw.node(np.argmax(linked & ~labelled))} has no label. "
        "Use the same ids for edges and labels, or for tables give --id_column."
    )
    if not both and options.for_training and not options.id_column:
        raise InputError(f"{raw.source}: {problem}")
    raw.notes.append(f"Warning: {problem}")


def _check_strangers(raw: RawData, known: np.ndarray, degrees: np.ndarray) -> None:
    """Looks among the nodes that only edges name for types of edge, and for marks of no node."""
    if raw.node_ids is not None and (
        marks := [
            i
            for i in raw.node_ids[~known & (degrees > 0)].tolist()
            if str(i).lower() in _PLACEHOLDERS
        ]
    ):
        raw.notes.append(
            f"Warning: {listed(marks)} counts as a node. If it marks a missing id, delete its "
            "edges."
        )
    if known.mean() < 0.5:
        return
    hubs = ~known & (degrees > degrees[known].max())
    share = np.mean(hubs[raw.senders] | hubs[raw.receivers]) if hubs.any() else 0
    if share > 0.5:
        problem = (
            f"{share:.0%} of the edges touch "
            f"{raw.node(np.argmax(degrees))}{' and the like' * bool(hubs.sum() > 1)}, "
            "of which nothing else is known. If that is a type of edge or a placeholder, and no "
            "node, "
        )
        if raw.guessed_ends:
            raise InputError(
                f"{raw.source}: {problem}name the edges' ends with --source_column and "
                "--target_column. If it is a node, name them all the same."
            )
        raw.notes.append(f"Warning: {problem}correct the edges.")
