"""What a section of the report is made of.

A section is a module with a function `section(source: Source) -> Section | None`, listed in
`build.SECTIONS`. It describes its content with the plain values below. All text is taken as it
stands: each output format does its own escaping.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from jgcn.results.collection import Results
from jgcn.results.figures import Panel
from jgcn.results.folder import ResultFolder
from jgcn.results.palette import Palette


class Source(NamedTuple):
    """What a section reads. `results.records` is empty in a folder that holds no sweep."""

    folder: ResultFolder
    results: Results
    palette: Palette


class Notice(NamedTuple):
    """A paragraph that must not be overlooked."""

    text: str


class Template(NamedTuple):
    """HTML from a file in `templates/`, which sees `values` as its variables, escaped."""

    name: str
    values: Mapping[str, Any]


class Cell(NamedTuple):
    """A table's cell with stars: one for the best of its row, two for the best of all."""

    text: str
    stars: int = 0


@dataclasses.dataclass(frozen=True)
class Table:
    """Shown on the page, and saved as `tables/<name>.md`, `.tex` and `.csv`.

    The columns at the positions in `text_columns` are aligned left and may wrap. The others hold
    numbers. The page also shows `asides`, a second text by row and column, and `details`,
    whose first text opens to show the second. With a `fold` it shows only that until it is clicked.
    """

    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    text_columns: Sequence[int] = (0,)
    asides: Mapping[tuple[int, int], str] = dataclasses.field(default_factory=dict)
    details: Mapping[tuple[int, int], tuple[str, str]] = dataclasses.field(default_factory=dict)
    fold: str = ""

    def cells(self) -> list[list[Cell]]:
        return [[c if isinstance(c, Cell) else Cell(c) for c in row] for row in self.rows]


class Chart(NamedTuple):
    """Panels, two to a row. Shown on the page, and saved as `figures/<name>.png` and `.pdf`.

    With a `fold`, the page shows only that text until it is clicked.
    """

    name: str
    caption: str
    panels: Sequence[Panel]
    fold: str = ""


Block = str | Notice | Template | Table | Chart


@dataclasses.dataclass(frozen=True)
class Section:
    """A heading, what stands under it (a `str` is a paragraph), and CSV files by name."""

    title: str
    blocks: Sequence[Block]
    files: Mapping[str, pd.DataFrame] = dataclasses.field(default_factory=dict)
