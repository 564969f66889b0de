"""The tables on standard output."""

import sys
from collections.abc import Sequence

import rich.box
import rich.console
import rich.table
from rich.cells import cell_len
from rich.text import Text

from jgcn.report import comparison, conclusion, scores
from jgcn.report.formats import one_line
from jgcn.report.section import Cell, Notice, Table
from jgcn.report.studies import studies
from jgcn.results.collection import Results
from jgcn.results.documents import DIAGNOSIS

_UNLIMITED, _GAP = 1_000_000, 3


def print_report(results: Results, page: str) -> None:
    """Prints each table of scores with its remarks, the conclusion, and where the rest is."""
    for study in studies(results):
        print_table(scores.table(study))
        for remark in scores.remarks(study):
            write(one_line(remark.text if isinstance(remark, Notice) else remark) + "\n")
        write("\n")
    if several := comparison.compared(studies(results)):
        print_table(comparison.table(several))
    print_conclusion(results, page)


def print_conclusion(results: Results, page: str) -> None:
    folder = next(iter(results.folders.values()), None)
    for paragraph in conclusion.paragraphs(results, DIAGNOSIS.read(folder) if folder else None):
        write(f"{one_line(paragraph)}\n\n")
    print_place(page)


def print_place(page: str) -> None:
    write(
        one_line(f"The results are in {page.rpartition('/')[0] or '.'}; open {page} in a browser.")
        + "\n"
    )


def print_table(table: Table) -> None:
    """No cell is cut or wrapped. In a narrow terminal, the columns come in several parts."""
    screen = rich.console.Console()
    cells = zip(map(Cell, table.header), *table.cells(), strict=True)
    columns = [_aligned(column, i in table.text_columns) for i, column in enumerate(cells)]

    parts, room = [columns[:1]], screen.width if sys.stdout.isatty() else _UNLIMITED
    for column in columns[1:]:
        width = sum(texts[0].cell_len + _GAP for texts in [*parts[-1], column]) - _GAP
        if len(parts[-1]) > 1 and width > room:
            parts.append(columns[:1])
        parts[-1].append(column)

    write(f"{one_line(table.caption)}\n\n")
    console = rich.console.Console(width=_UNLIMITED, height=screen.height, force_jupyter=False)
    for part in parts:
        header, *rows = zip(*part, strict=True)
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in header:
            grid.add_column(name)
        for row in rows:
            grid.add_row(*row)
        with console.capture() as capture:
            console.print(grid)
        write("".join(f"{line.rstrip()}\n" for line in [*capture.get().splitlines(), ""]))


def _aligned(cells: Sequence[Cell], left: bool) -> list[Text]:
    """Pads a column to one width, with the stars hanging to the right of the digits."""
    texts = [one_line(cell.text) for cell in cells]
    width, stars = max(map(cell_len, texts)), max(cell.stars for cell in cells)
    aligned = []
    for text, cell in zip(texts, cells, strict=True):
        padding = " " * (width - cell_len(text))
        ending = f" {'*' * cell.stars:{stars}}" if stars else ""
        padded = text + padding if left else padding + text
        aligned.append(Text(padded + ending, style="bold" if cell.stars == 2 else ""))
    return aligned


def write(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    if not "±".encode(encoding, "ignore"):
        text = text.replace(" ± ", "+/-")
    sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
