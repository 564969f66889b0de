"""How a table was read: its layout, and what each column is. `describe` prints it."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jgcn.data.blocks import Kind


class Role(enum.StrEnum):
    """Each value ends a sentence such as "This column is …"."""

    ID = "the ids"
    ROW_NUMBER = "a row number"
    SOURCE = "the edges' sources"
    TARGET = "the edges' targets"
    WEIGHT = "the edges' weights"
    OF_EDGES = "kept with the edges"
    EDGE_TYPE = "the edges' types"
    EDGE_TIME = "the edges' times"
    DIRECTION = "whether edges are directed"
    NODE_TYPE = "the nodes' types"
    GRAPH = "the nodes' graphs"
    LABEL = "the labels"
    SPLIT = "the split"
    TIME = "the split's time"
    FEATURE = "a feature"
    EXCLUDED = "excluded"
    BESIDE_LABELS = "in the label file, not in --nodes"
    LEFT_OUT = "left out"


class ColumnSchema(NamedTuple):
    """`detail` is a feature's `Kind`, or why a column is left out."""

    name: str
    role: Role
    detail: str | None = None


class TextFormat(NamedTuple):
    """`skipped_lines` stand above the header or the first row. A space stands for any blanks."""

    encoding: str
    delimiter: str
    skipped_lines: int


class TableSchema(NamedTuple):
    """
    Attributes:
        part: "edges", "nodes", "labels" or "features", as the flags have it; or "graph" for the
            nodes of a graph's file beside a node table.
        text: None unless the file is delimited text.
    """

    file: str
    part: str
    has_header: bool
    text: TextFormat | None
    columns: tuple[ColumnSchema, ...]

    def to_json(self) -> dict[str, Any]:
        columns = [
            {"name": name, "role": role.name.lower(), "detail": detail}
            for name, role, detail in self.columns
        ]
        return self._asdict() | {"text": self.text and self.text._asdict(), "columns": columns}


def with_features(
    tables: Sequence[TableSchema], encoding: Mapping[str, Any]
) -> tuple[TableSchema, ...]:
    """Says of each column that has no other role whether the encoding makes a feature of it."""

    def completed(table: TableSchema) -> TableSchema:
        plan = encoding.get("columns", {}).get(table.part, ())
        kinds = {step["name"]: Kind.of(step).value for step in plan}
        reasons = encoding.get("left_out_columns", {})

        def column(name: str, role: Role, detail: str | None) -> ColumnSchema:
            if name in kinds:
                return ColumnSchema(name, Role.FEATURE, kinds[name])
            return ColumnSchema(name, role, reasons.get(name) if role == Role.LEFT_OUT else detail)

        return table._replace(columns=tuple(column(*own) for own in table.columns))

    return tuple(map(completed, tables))
