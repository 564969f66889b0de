"""Decides what each column of a node table is, and so makes the plan that `encoders` follows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jgcn.data.labels import look_alike
from jgcn.data.options import Options
from jgcn.data.raw import RawData, listed
from jgcn.data.tables import dates, encoders, ids, lists, values
from jgcn.data.tables.base import key
from jgcn.data.tables.nodes import NodeTable
from jgcn.errors import InputError

MAX_CATEGORIES = 1000
FREE_TEXT = "names or free text"


def make_plans(
    data: RawData, tables: dict[str, NodeTable], rows: dict[str, np.ndarray], options: Options
) -> dict[str, encoders.Plan]:
    """Returns each table's plan. Adds the plans to `data.encoding`, and says what they do."""
    for nodes, position in _find(tables, options.exclude_columns, "--exclude_columns"):
        nodes.taken.setdefault(position, "excluded")
    texts = _find(tables, options.text_columns, "--text_columns")
    for nodes, position in texts:
        if position in nodes.taken and nodes.taken[position] != "the ids":
            raise InputError(
                f"{nodes.table.path}: column {nodes.table.names[position]!r} is "
                f"{nodes.taken[position]}. Leave it out of --text_columns."
            )
        nodes.taken.pop(position, None)

    plans = data.encoding["columns"] = {}
    left_out = data.encoding["left_out_columns"] = {}
    for role, nodes in tables.items() if not options.synthetic_features else ():
        own = [position for holder, position in texts if holder is nodes]
        for k in set(nodes.frame) - set(nodes.taken) - set(own) if role == "labels" else ():
            is_text = not values.is_numeric(nodes.frame[k]) and values.is_mostly_distinct(
                values.texts(nodes.frame[k])
            )
            nodes.taken[k] = FREE_TEXT if is_text else "in the label file, not in --nodes"
        labels = None
        if data.labels is not None and data.labels.dtype == object:
            labels = np.full(len(nodes.ids) + 1, "", object)
            labels[rows[role]] = data.labels
            labels = np.where(np.isin(labels, options.unlabelled_values), "", labels)[:-1]
        plans[role], reasons = _make_plan(nodes, own, labels, data.notes)
        left_out |= reasons
    if used := [step["name"] for plan in plans.values() for step in plan]:
        data.notes.append(f"Columns used as features: {listed(used, 30)}.")
    if left_out:
        reasons_given = [f"{name!r} ({reason})" for name, reason in left_out.items()]
        data.notes.append(f"Columns left out of the features: {', '.join(reasons_given)}.")
    if free := [name for name, reason in left_out.items() if reason == FREE_TEXT]:
        data.notes.append(f"To use the words in them, add --text_columns={','.join(free)}.")
    return plans


def _find(
    tables: dict[str, NodeTable], names: Sequence[str], flag: str
) -> list[tuple[NodeTable, int]]:
    if names and not tables:
        raise InputError(f"{flag} needs a node table. Give one with --nodes.")
    return [
        (nodes, nodes.table.find(name, flag))
        for name in names
        for nodes in [n for n in tables.values() if n.table.lookup([name]) is not None]
        or list(tables.values())[:1]
    ]


def _make_plan(
    nodes: NodeTable, text_columns: list[int], labels: np.ndarray | None, notes: list[str]
) -> tuple[encoders.Plan, dict[str, str]]:
    """Returns the plan, and the reason for each column that it leaves out.

    `labels`, one per row, serve only to warn of a column that gives them away.
    """
    table, plan = nodes.table, []
    left_out = {table.names[k]: job for k, job in sorted(nodes.taken.items())}
    classes = None if labels is None else np.where(labels == "", -1, pd.factorize(labels)[0])
    if nodes.role != "labels" and (repeats := pd.Index(table.names).duplicated()).any():
        name = table.names[np.argmax(repeats)]
        raise InputError(f"{table.path} has several columns called {name!r}. Rename them.")

    for position, name in enumerate(table.names):
        if position in nodes.taken:
            continue
        column = nodes.frame[position]
        step = (
            encoders.fit_text(table, column) if position in text_columns else _step(nodes, column)
        )
        if isinstance(step, str):
            left_out[name] = step
            continue
        plan.append({"name": name, **step})
        if alike := look_alike(step.get("categories", ())):
            notes.append(f"Warning: in column {name!r}, {listed(alike)} count as different.")
        if "length" in step or "indices" in step:
            how = (
                f"vectors of {step['length']:,}" if "length" in step else "lists of feature indices"
            )
            notes.append(f"Column {name!r} holds {how}.")
        if classes is not None and (is_numeric := "mean" in step) | ("categories" in step):
            cells = (
                np.nan_to_num(values.numbers(table, column, ""), nan=np.inf)
                if is_numeric
                else values.texts(column)
            )
            if _gives_away(cells[classes >= 0], classes[classes >= 0], is_numeric):
                notes.append(
                    f"Warning: column {name!r} gives the label away. If it is derived from the "
                    f"label, add --exclude_columns={name}."
                )
    if lacking := [step["name"] for step in plan if step.get("indicator")]:
        notes.append(
            f"Missing numbers in {listed(lacking)} became the mean, with a feature that marks them."
        )
    return plan, left_out


def _step(nodes: NodeTable, column: pd.Series) -> dict[str, Any] | str:
    """Returns how to encode a column, or why not to."""
    table, name = nodes.table, nodes.table.names[column.name]
    filled = column.dropna()
    has_lists = column.dtype.kind == "O" and any(map(lists.is_list, filled.iloc[:200]))
    if column.dtype == object and any(isinstance(cell, dict) for cell in filled.iloc[:200]):
        return "nested"
    if not has_lists:
        # Eight digits may be a date, and no other number is.
        if (column.dtype.kind not in "biuf" or filled.min() >= 1e7) and dates.are_dates(column):
            return "dates"
        if len(filled) and values.is_numeric(column):
            cells = values.finite_numbers(table, column, encoders.fix(name), may_lack=True)
            return "identifiers" if _identifies(name, cells) else encoders.fit_numbers(cells)
    if lists.hold_numbers(column):
        return encoders.fit_lists(table, column)
    cells = values.texts(column)
    categories = sorted(set(cells) - {""})
    if all(category.lower() in values.MISSING for category in categories):
        return "empty"
    if has_lists and all(
        lists.is_list(cell) or cell.lower() in values.MISSING for cell in categories
    ):
        return {"tags": sorted({word for cell in column for word in lists.words(cell)} - {""})}
    if values.is_mostly_distinct(cells) or key(name) == "label":
        return "identifiers" if ids.is_id_name(name) else FREE_TEXT
    if len(categories) > MAX_CATEGORIES:
        return (
            FREE_TEXT
            if any(re.search(r"\w \w+ \w", c) for c in categories)
            else f"more than {MAX_CATEGORIES:,} categories"
        )
    return {"categories": categories}


def _identifies(name: str, cells: np.ndarray) -> bool:
    """Whether whole numbers, under an identifier's name, differ from row to row."""
    cells = cells[~np.isnan(cells)]
    is_distinct = len(cells) > 2 and len(np.unique(cells)) >= 0.9 * len(cells)
    return ids.is_id_name(name) and is_distinct and np.array_equal(np.floor(cells), cells)


def _gives_away(cells: np.ndarray, classes: np.ndarray, is_ordered: bool) -> bool:
    """Whether a short rule on one column makes almost none of the majority class's mistakes."""
    if len(classes) < 4:
        return False
    groups, distinct = pd.factorize(cells, sort=True)
    num_classes = classes.max() + 1
    mistakes_of_majority = len(classes) - np.bincount(classes).max()
    pairs, sizes = np.unique(groups.astype(np.int64) * num_classes + classes, return_counts=True)
    order = np.lexsort((sizes, pairs // num_classes))
    winners = order[np.diff(pairs[order] // num_classes, append=-1) != 0]
    mistakes = len(classes) - sizes[winners].sum()
    # A rule on numbers takes a clause per run of one class, and one on text a clause per value.
    clauses = (
        1 + np.count_nonzero(np.diff(pairs[winners] % num_classes)) if is_ordered else len(distinct)
    )
    present = len(np.unique(classes))
    is_short = clauses <= max(
        present, min(2 * present, len(classes) / 10), mistakes_of_majority / 5
    )
    return bool(is_short and mistakes < 0.05 * mistakes_of_majority)
