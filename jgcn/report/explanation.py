"""One node's explanation, for a terminal and as a picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jgcn.data import Dataset
from jgcn.data.structure import adjacency_of_rows
from jgcn.prediction import causes, tables
from jgcn.prediction.node_ids import name_of, node_ids, positions
from jgcn.prediction.removals import Kind
from jgcn.report import terminal
from jgcn.report.formats import one_line
from jgcn.report.section import Table

_MOST_SHOWN = 28


def headline(explanation: pd.DataFrame) -> str:
    said = explanation.attrs
    if "value" in said:
        return f"Node {said['node']!r} gets the value {said['value']:.6g}."
    return "Node {node!r} is {class!r} with a probability of {probability:.3f}.".format_map(said)


def print_explanation(explanation: pd.DataFrame) -> None:
    if explanation.empty:
        terminal.write(one_line(f"{headline(explanation)} No one thing moves that.") + "\n")
        return
    rows = [
        [str(name), kind, f"{effect:+.3g}", "" if pd.isna(label) else str(label)]
        for name, kind, effect, label in explanation.itertuples(index=False)
    ]
    caption = f"{headline(explanation)} An effect is what that would lose without the one thing."
    header = ["name", "kind", "effect", "label"]
    terminal.print_table(Table("explanation", caption, header, rows, (0, 1, 3)))


def picture(explanation: pd.DataFrame, data: Dataset, names: Sequence[str], kind: str) -> bytes:
    """The nodes that it names, and then the nearest neighbours."""
    from jgcn.report import neighbourhood

    (centre,) = positions(node_ids(data), [explanation.attrs["node"]]).tolist()
    links, order = adjacency_of_rows(data), causes.nearest(data, centre).tolist()
    of_nodes = explanation[explanation["kind"].isin([Kind.NEIGHBOUR, Kind.KNOWN_LABEL])][::-1]
    effects: dict[Any, float] = dict(zip(of_nodes["name"], of_nodes["effect"], strict=True))
    neighbours = order[1 : 1 + links[[centre]].nnz]
    named = [node for node in order[1:] if name_of(data, node) in effects]
    shown = [*dict.fromkeys([centre, *named, *neighbours])][: max(_MOST_SHOWN, 1 + len(named))]
    nodes = {
        node: neighbourhood.Shown(
            name=str(name_of(data, node)),
            label=_label(data, names, node),
            effect=effects.get(name_of(data, node), 0.0),
            is_neighbour=node in neighbours,
        )
        for node in shown
    }
    ends = np.array(shown)[np.stack(links[shown][:, shown].nonzero(), axis=1)]
    edges = [(one, other) for one, other in ends.tolist() if one < other]
    return neighbourhood.draw(headline(explanation), nodes, edges, kind)


def _label(data: Dataset, names: Sequence[str], node: int) -> str | None:
    if not data.is_labelled[node]:
        return None
    label = tables.label_of(data, names, node)
    return f"{label:.4g}" if isinstance(label, float) else label
