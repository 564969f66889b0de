"""Decides what each column of a node table is, and so makes the plan that `encoders` follows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import spellings
from jgcn.data.blocks import Kind
from jgcn.data.features import FREE_TEXT
from jgcn.data.notes import Caution
from jgcn.data.options import ALL_TEXT, Options
from jgcn.data.raw import RawData
from jgcn.data.schema import Role
from jgcn.data.tables import dates, encoders, ids, lists, values
from jgcn.data.tables.base import key
from jgcn.data.tables.nodes import NodeTable

MAX_CATEGORIES = 1000
_FLAGS = {Kind.TEXT: "--text_columns", Kind.CATEGORIES: "--categorical_columns"}
_OF_CODES = re.compile("zip(code)?|post(al)?code|plz|fips")


def make_plans(
    data: RawData, tables: dict[str, NodeTable], options: Options, elsewhere: Sequence[str]
) -> dict[str, encoders.Plan]:
    """Returns each table's plan. Adds the plans to `data.encoding`, with what they leave out.

    A flag may also name the columns `elsewhere`, which are the edges' or another type's.
    """
    here = {key(name) for nodes in tables.values() for name in nodes.table.names}
    others = set(map(key, elsewhere)) - here

    def find(names: Sequence[str], flag: str) -> list[tuple[NodeTable, int]]:
        return _find(tables, [name for name in names if key(name) not in others], flag)

    for nodes, position in find(options.exclude_columns, "--exclude_columns"):
        nodes.taken.setdefault(position, Role.EXCLUDED)
    takes_all_text = options.text_columns == (ALL_TEXT,)
    declared: dict[str, dict[int, Kind]] = {role: {} for role in tables}
    for kind, names in (
        (Kind.TEXT, () if takes_all_text else options.text_columns),
        (Kind.CATEGORIES, options.categorical_columns),
    ):
        for nodes, position in find(names, _FLAGS[kind]):
            role = nodes.taken.pop(position, None)
            if other := declared[nodes.role].get(position) or (role != Role.ID and role):
                raise InputError(
                    f"{nodes.table.path}: column {nodes.table.names[position]!r} is {other}. Leave "
                    f"it out of {_FLAGS[kind]}."
                )
            declared[nodes.role][position] = kind

    plans = data.encoding["columns"] = {}
    left_out = data.encoding["left_out_columns"] = {}
    for part, nodes in tables.items() if not options.synthetic_features else ():
        own = declared[part]
        for k in set(nodes.frame) - set(nodes.taken) - set(own) if part == "labels" else ():
            nodes.taken[k] = Role.BESIDE_LABELS
        plans[part], reasons = _make_plan(nodes, own, takes_all_text, data.notes)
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
    nodes: NodeTable, declared: dict[int, Kind], takes_all_text: bool, notes: list[str]
) -> tuple[encoders.Plan, dict[str, str]]:
    """Returns the plan, and the reason for each column that it leaves out."""
    table, plan = nodes.table, []
    left_out = {table.names[k]: role.value for k, role in sorted(nodes.taken.items())}
    if nodes.role != "labels" and (repeats := pd.Index(table.names).duplicated()).any():
        name = table.names[np.argmax(repeats)]
        raise InputError(f"{table.path} has several columns called {name!r}. Rename them.")

    for position, name in enumerate(table.names):
        if position in nodes.taken:
            continue
        column = nodes.frame[position].iloc[nodes.learned_on]
        kind = declared.get(position)
        step: encoders.Step | str
        if kind == Kind.CATEGORIES:
            step = _categories(values.texts(column))
        else:
            step = FREE_TEXT if kind else _step(nodes, column)
        if step == FREE_TEXT and (takes_all_text or kind):
            step = encoders.fit_text(column)
        if isinstance(step, str) and kind:
            raise InputError(
                f"{table.path}: column {name!r} has {step}. Leave it out of {_FLAGS[kind]}."
            )
        if isinstance(step, str):
            left_out[name] = step
            continue
        plan.append({"name": name, **step})
        if alike := spellings.look_alike(step.get("categories", ())):
            notes.append(Caution.of(f"in column {name!r}, {listed(alike)} count as different."))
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
        if _are_codes(name, column):
            return _categories(values.texts(column))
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
    return _categories(cells)


def _categories(cells: np.ndarray) -> dict[str, Any]:
    return {"categories": sorted(set(cells) - {""} - spellings.commonest(cells).keys())}


def _are_codes(name: str, column: pd.Series) -> bool:
    """Whether digits name recurring groups: they are equally long, some with a 0 in front."""
    is_named = bool(_OF_CODES.fullmatch(key(name)))
    if column.dtype.kind in "biuf" and not is_named:
        return False
    cells = values.texts(column)
    codes = {cell for cell in set(cells) if cell.lower() not in values.MISSING}
    if not codes or len(codes) > MAX_CATEGORIES or not all(map(str.isdecimal, codes)):
        return False
    lengths = set(map(len, codes))
    is_padded = len(lengths) == 1 and min(lengths) > 3 and min(codes).startswith("0")
    return (is_named or is_padded) and not values.is_mostly_distinct(cells)


def _identifies(name: str, cells: np.ndarray) -> bool:
    """Whether whole numbers, under an identifier's name, differ from row to row."""
    cells = cells[~np.isnan(cells)]
    is_distinct = len(cells) > 2 and len(np.unique(cells)) >= 0.9 * len(cells)
    return ids.is_id_name(name) and is_distinct and np.array_equal(np.floor(cells), cells)
