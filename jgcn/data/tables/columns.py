"""Encodes a node table's columns as features, by a plan that can be stored and used again.

A plan is a list of JSON objects, one per column: `name` with `mean` and `scale` for numbers, or
`name` with `categories` for text.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from jgcn.data import limits
from jgcn.data.labels import look_alike
from jgcn.data.raw import count, listed
from jgcn.data.tables import values
from jgcn.data.tables.layout import key
from jgcn.data.tables.nodes import NodeTable
from jgcn.errors import InputError

MAX_CATEGORIES = 1000

_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")

Plan = list[dict[str, Any]]


def make_plan(
    nodes: NodeTable, labels: np.ndarray | None, notes: list[str]
) -> tuple[Plan, dict[str, str]]:
    """Returns the plan, and the reason for each column that it leaves out.

    `labels`, one per row, serve only to warn of a column that gives them away.
    """
    plan: Plan = []
    left_out = {nodes.table.names[k]: job for k, job in sorted(nodes.taken.items())}
    classes = None if labels is None else np.where(labels == "", -1, pd.factorize(labels)[0])
    if (repeats := pd.Index(nodes.table.names).duplicated()).any():
        name = nodes.table.names[np.argmax(repeats)]
        raise InputError(f"{nodes.table.path} has several columns called {name!r}. Rename them.")

    for position, name in enumerate(nodes.table.names):
        if position in nodes.taken:
            continue
        column = nodes.frame[position]
        if is_numeric := values.is_numeric(column) and column.notna().any():
            cells = values.finite_numbers(nodes.table, column, _fix(name))
            is_flag = np.isin(cells, (0, 1)).all()
            mean, scale = (0, 1) if is_flag else (cells.mean(), np.ptp(cells) and cells.std())
            plan.append({"name": name, "mean": float(mean), "scale": float(scale or 1)})
        else:
            cells = values.texts(column)
            categories = sorted(set(cells) - {""})
            if reason := _reason_to_leave_out(name, cells, categories):
                left_out[name] = reason
                continue
            plan.append({"name": name, "categories": categories})
            if alike := look_alike(categories):
                notes.append(f"Warning: in column {name!r}, {listed(alike)} count as different.")
        if classes is not None and _gives_away(
            cells[classes >= 0], classes[classes >= 0], is_numeric
        ):
            notes.append(
                f"Warning: column {name!r} gives the label away. If it is derived from the label, "
                f"add --exclude_columns={name}."
            )
    return plan, left_out


def _fix(name: str) -> str:
    return f"Give every node a finite number, or add --exclude_columns={name}."


def _reason_to_leave_out(name: str, cells: np.ndarray, categories: list[str]) -> str | None:
    if all(category.lower() in values.MISSING for category in categories):
        return "empty"
    if all(map(_DATE.match, categories)):
        return "dates"
    if values.is_mostly_distinct(cells) or key(name) == "label":
        return "names or free text"
    if len(categories) > MAX_CATEGORIES:
        return f"more than {MAX_CATEGORIES:,} categories"
    return None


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


def encode(nodes: NodeTable, plan: Plan, notes: list[str]) -> np.ndarray:
    """Returns [rows, features]: numbers standardised, and text one-hot."""
    table = nodes.table
    widths = [len(step.get("categories", "1")) for step in plan]
    limits.check_dense(
        f"{table.path}: the encoded columns",
        (len(nodes.ids), sum(widths)),
        "Leave out those with many categories, with --exclude_columns.",
    )
    features = np.zeros((len(nodes.ids), sum(widths)), np.float32)
    positions = {name: position for position, name in enumerate(table.names)}
    for step, stop, width in zip(plan, np.cumsum(widths), widths, strict=True):
        name = step["name"]
        position = positions[name] if name in positions else table.lookup([name])
        if position is None:
            raise InputError(f"{table.path} has no column {name!r}, which training used. Add it.")
        if "categories" not in step:
            cells = values.finite_numbers(table, nodes.frame[position], "Give every node a number.")
            features[:, stop - 1] = (cells - step["mean"]) / step["scale"]
            continue
        cells = values.texts(nodes.frame[position])
        codes = pd.Index(step["categories"], dtype=object).get_indexer(
            pd.Index(cells, dtype=object)
        )
        features[codes >= 0, stop - width + codes[codes >= 0]] = 1
        if len(unseen := cells[(codes < 0) & (cells != "")]):
            notes.append(
                f"Warning: column {name!r} has values that training did not see, on "
                f"{count(len(unseen), 'node')}. They count as blank: "
                f"{listed(pd.unique(unseen), 3)}."
            )
    return features
