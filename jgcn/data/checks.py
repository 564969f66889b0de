"""Checks that the parts of a data set belong together, whatever their format or library."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.common.wording import count, listed
from jgcn.data.dataset import is_labelled
from jgcn.data.notes import Caution
from jgcn.data.options import Options
from jgcn.data.raw import RawData

_MIN_EDGES, _MOST_PAIRS = 8, 20_000
_SPELLINGS = {
    "leading zeros": lambda text: text.lstrip("0"),
    "case": str.casefold,
    "spaces or punctuation": lambda text: (
        re.sub(r"[\W_]", "", text) if re.search("[^\\W\\d]", text) else text
    ),
}
_NO_SIGN, _CLEAR_SIGN = 3, 6  # In standard errors.


def check_edges_match(raw: RawData, options: Options) -> None:
    """Of the edges that were dropped for naming an unknown node."""
    if not raw.dangling:
        return
    assert raw.node_ids is not None
    linked = np.zeros(raw.num_nodes, bool)
    linked[raw.senders] = linked[raw.receivers] = True
    cause, total = (
        likely_cause(raw.unknown_ids, raw.node_ids[~linked]),
        raw.dangling + len(raw.senders),
    )
    if not len(raw.senders) or (
        (cause or 2 * raw.dangling > total) and not options.allow_unmatched
    ):
        raise InputError(
            f"{raw.edge_source}: {raw.dangling:,} of {count(total, 'edge')} name nodes that are "
            f"not in {raw.source}, such as {listed(raw.unknown_ids[:3])}{cause}. Spell ids alike "
            "in both files, and check that the right columns are read as ids. If those nodes are "
            "meant to be left out, add --allow_unmatched."
        )
    raw.notes.append(
        Caution.of(
            f"dropped {count(raw.dangling, 'edge')} to "
            f"{count(len(raw.unknown_ids), 'unknown node')}: {listed(raw.unknown_ids, 3)}."
        )
    )


def check_rows_match(
    raw: RawData, path: Path, rows: int, unknown: np.ndarray, options: Options
) -> None:
    """Of a file's `rows`, those with the `unknown` ids name no node."""
    if not len(unknown):
        return
    assert raw.node_ids is not None
    cause = likely_cause(unknown, raw.node_ids)
    is_poor = cause or 2 * (rows - len(unknown)) < min(rows, raw.num_nodes)
    if is_poor and not options.allow_unmatched:
        raise InputError(
            f"{path}: {len(unknown):,} of {count(rows, 'id')} are not in {raw.source}, such as "
            f"{listed(unknown[:3])}{cause}. Spell ids alike in both files, or give --id_column. If "
            "those rows are meant to be left out, add --allow_unmatched."
        )
    raw.notes.append(
        Caution.of(f"dropped the rows of {count(len(unknown), 'unknown node')} in {path.name}.")
    )


def likely_cause(ids: Iterable[str], others: Iterable[str]) -> str:
    """The end of a sentence, if many ids that are not among the others are so but for spelling."""
    others = set(others)
    unmatched = sorted(set(ids) - others)[:1000]
    for difference, plain in _SPELLINGS.items() if unmatched else ():
        spelt = {plain(other): other for other in others}
        pairs = [(own, spelt[plain(own)]) for own in unmatched if plain(own) in spelt]
        if 2 * len(pairs) >= len(unmatched):
            return f"; {pairs[0][0]!r} and {pairs[0][1]!r} differ only in {difference}"
    return ""


def check_joined(raw: RawData, labels: np.ndarray, options: Options) -> None:
    """Refuses a join that cannot be meant, and adds a warning to `raw.notes` for one in doubt."""
    if raw.unread:
        raw.notes.append(Caution.of(f"not read: {listed(raw.unread)}. {raw.how_to_read}"))
    if len(raw.senders) < _MIN_EDGES:
        return
    if raw.by_number and not options.encoding:
        _check_row_order(raw, labels)
    degrees = sum(
        np.bincount(ends.astype(np.int64, copy=False), minlength=raw.num_nodes)
        for ends in (raw.senders, raw.receivers)
    )
    labelled = is_labelled(labels)
    known = labelled if raw.listed is None else labelled | raw.listed
    _check_labels_have_edges(raw, labelled, known, np.asarray(degrees) > 0, options)
    if not raw.parts:  # A type may have no table.
        _check_strangers(raw, known, np.asarray(degrees))


def _check_labels_have_edges(
    raw: RawData, labelled: np.ndarray, known: np.ndarray, linked: np.ndarray, options: Options
) -> None:
    both = np.sum(labelled & linked)
    cause = ""
    if raw.node_ids is not None and raw.node_ids.dtype.kind in "OU":  # Such a node would be two.
        alone, unnamed = raw.node_ids[labelled & ~linked], raw.node_ids[linked & ~known]
        cause = likely_cause(map(str, alone), map(str, unnamed))
    if not cause and (options.encoding or both >= min(labelled.sum(), linked.sum()) / 2):
        return
    problem = (
        f"{'only ' + format(both, ',') if both else 'none'} of the {labelled.sum():,} labelled "
        "nodes have an edge: "
        f"{raw.node(np.argmax(labelled & ~linked))} has none, and "
        f"{raw.node(np.argmax(linked & ~labelled))} has no label{cause}. "
        "Use the same ids for edges and labels, or for tables give --id_column."
    )
    if not options.allow_unmatched:
        raise InputError(
            f"{raw.source}: {problem} If that is as it is meant, add --allow_unmatched."
        )
    raw.notes.append(Caution.of(f"{problem}"))


def _check_strangers(raw: RawData, known: np.ndarray, degrees: np.ndarray) -> None:
    """Looks among the nodes that only edges name for types of edge."""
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
        raw.notes.append(Caution.of(f"{problem}correct the edges."))


def _check_row_order(raw: RawData, labels: np.ndarray) -> None:
    """Refuses rows that follow the node table, if they fit the other files only by id."""
    rng, nodes = np.random.default_rng(0), np.flatnonzero(is_labelled(labels))
    edges = rng.permutation(len(raw.senders))[:_MOST_PAIRS]
    values = labels.reshape(len(labels), -1)[:, 0]
    alike = rng.permutation(nodes)[:_MOST_PAIRS]
    alike = alike[np.argsort(values[alike], kind="stable")]
    for part, (name, numbers) in raw.by_number.items():
        pairs = [np.stack([raw.senders[edges], raw.receivers[edges]])]
        if part == "features":
            assert raw.features is not None
            rows = scipy.sparse.csr_array(raw.features)[:, -min(raw.features.shape[1], 1000) :]
            pairs.append(np.stack([alike[1:], alike[:-1]]))
        else:
            rows = scipy.sparse.csr_array(np.nan_to_num(values.astype(float))[:, None])
        as_read = max(_resemblance(rows, own) for own in pairs)
        by_id = max(_resemblance(rows, numbers[own]) for own in pairs)
        if as_read < _NO_SIGN and by_id > _CLEAR_SIGN:
            raise InputError(
                f"Row k of {name} goes to the k-th row of {raw.source}, but its rows fit the graph "
                "only as those of the nodes with id k. Sort the node table by id."
            )


def _resemblance(rows: Any, pairs: np.ndarray) -> float:
    """How much more or less alike the rows of these pairs are than others, in standard errors."""
    pairs = np.unique(np.sort(pairs[:, pairs[0] != pairs[1]], axis=0), axis=1)
    shuffled = np.random.default_rng(1).permutation(pairs[1])
    own, any_other = (
        (rows[pairs[0]] - rows[ends]).power(2).sum(axis=1) for ends in (pairs[1], shuffled)
    )
    error = np.sqrt(np.var(own - any_other) / len(own)) if len(own) else 0
    return float(abs(np.mean(own - any_other)) / error) if error else 0.0
