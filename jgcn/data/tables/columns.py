"""Decides what each column of a node table is, and so makes the plan that `encoders` follows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import spellings
from jgcn.data.features import FREE_TEXT
from jgcn.data.options import ALL_TEXT, Options
from jgcn.data.raw import RawData
from jgcn.data.tables import dates, encoders, ids, lists, values
from jgcn.data.tables.base import key
from jgcn.data.tables.nodes import NodeTable

MAX_CATEGORIES = 1000


def make_plans(
    data: RawData, tables: dict[str, NodeTable], options: Options
) -> dict[str, encoders.Plan]:
    """Returns each table's plan. Adds the plans to `data.encoding`, with what they leave out."""
    for nodes, position in _find(tables, options.exclude_columns, "--exclude_columns"):
        nodes.taken.setdefault(position, "excluded")
    takes_all_text = options.text_columns == (ALL_TEXT,)
    texts = [] if takes_all_text else _find(tables, options.text_columns, "--text_columns")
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
            nodes.taken[k] = "in the label file, not in --nodes"
        plans[role], reasons = _make_plan(nodes, own, takes_all_text, data.notes)
        left_out |= reasons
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
    nodes: NodeTable, text_columns: list[int], takes_all_text: bool, notes: list[str]
) -> tuple[encoders.Plan, dict[str, str]]:
    """Returns the plan, and the reason for each column that it leaves out."""
    table, plan = nodes.table, []
    left_out = {table.names[k]: job for k, job in sorted(nodes.taken.items())}
    if nodes.role != "labels" and (repeats := pd.Index(table.names).duplicated()).any():
        name = table.names[np.argmax(repeats)]
        raise InputError(f"{table.path} has several columns called {name!r}. Rename them.")

    for position, name in enumerate(table.names):
        if position in nodes.taken:
            continue
        column = nodes.frame[position]
        step = FREE_TEXT if position in text_columns else _step(nodes, column)
        if step == FREE_TEXT and (takes_all_text or position in text_columns):
            step = encoders.fit_text(column)
        if isinstance(step, str) and position in text_columns:
            raise InputError(
                f"{table.path}: column {name!r} has {step}. Leave it out of --text_columns."
            )
        if isinstance(step, str):
            left_out[name] = step
            continue
        plan.append({"name": name, **step})
        if alike := spellings.look_alike(step.get("categories", ())):
            notes.append(f"Warning: in column {name!r}, {listed(alike)} count as different.")
        if "length" in step or "indices" in step:
            how = (
                f"vectors of {step['length']:,}" if "length" in step else "lists of feature indices"
            )
            notes.append(f"Column {name!r} holds {how}.")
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
    return {"categories": sorted(set(categories) - spellings.commonest(cells).keys())}


def _identifies(name: str, cells: np.ndarray) -> bool:
    """Whether whole numbers, under an identifier's name, differ from row to row."""
    cells = cells[~np.isnan(cells)]
    is_distinct = len(cells) > 2 and len(np.unique(cells)) >= 0.9 * len(cells)
    return ids.is_id_name(name) and is_distinct and np.array_equal(np.floor(cells), cells)
