"""Tables as CSV, Markdown and LaTeX. Whatever a user named stays text in each."""

from __future__ import annotations

import io
import logging
import re
from typing import Any

import pandas as pd

from jgcn.report.section import Cell, Table

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")
_FLAGS = re.compile(r"--models=[\w=:.+ -]*", re.ASCII)
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # These would extend a `\\`.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "×": r"$\times$", "−": "$-$", "–": "--", "≤": r"$\le$", "≥": r"$\ge$"}
    | {"α": r"$\alpha$", "β": r"$\beta$", "ε": r"$\epsilon$", "λ": r"$\lambda$", "ρ": r"$\rho$"}
    | {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "²": "$^2$", "…": r"\dots{}", "·": r"$\cdot$"}
    | {subscript: f"$_{digit}$" for digit, subscript in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)
_LINE = 64  # Characters that surely fit between a page's margins.
_SHRUNK = (
    r"\setlength{\tabcolsep}{3pt}\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
)
_logger = logging.getLogger(__name__)


def one_line(text: str) -> str:
    """Puts a space for each line break and control character, which a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}"


def starred(cell: Cell) -> str:
    return f"{cell.text} {'*' * cell.stars}" if cell.stars else cell.text


def csv_text(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    frame = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            frame.isetitem(position, frame.iloc[:, position].map(_inert, na_action="ignore"))
    return frame.rename(columns=_inert).to_csv(index=False, lineterminator="\n")


def predictions_csv(frame: pd.DataFrame) -> bytes:
    """As `csv_text`, ten times as fast. If any text needs quotes, all gets them."""
    import pyarrow
    import pyarrow.csv

    def column(own: pd.Series) -> Any:
        if pd.api.types.is_numeric_dtype(own):
            return pyarrow.array(own)
        codes, values = own.factorize()
        texts = [str(_inert(value)).encode(errors="replace") for value in values.tolist()]
        return pyarrow.array(texts, pyarrow.string()).take(pyarrow.array(codes, mask=codes < 0))

    columns = [column(own) for _, own in frame.items()]
    texts = (own for own in columns if own.type == pyarrow.string())
    is_plain = not any(own.to_pandas().str.contains(r'[",\r\n]', na=False).any() for own in texts)
    file = io.BytesIO()
    file.write(csv_text(frame[:0]).encode(errors="replace"))
    quoting = "none" if is_plain else "needed"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(pyarrow.table(columns, [*map(str, range(len(columns)))]), file, options)
    return file.getvalue()


def note_escapes(frame: pd.DataFrame, remedy: str) -> None:
    """Warns if writing CSV changes the ids or the classes of a table of predictions."""
    for name, noun in (("id", "ids"), ("class", "classes")):
        if name in frame and not pd.api.types.is_numeric_dtype(frame[name]):
            changed = [cell for cell in frame[name].unique() if _inert(cell) != cell]
            if changed:
                _logger.warning(
                    "%s of the %s, such as %r, are escaped in the CSV file as %r, so that no "
                    "spreadsheet runs them. %s gives them exactly.",
                    f"{len(changed):,}",
                    noun,
                    changed[0],
                    _inert(changed[0]),
                    remedy,
                )


def table_csv(table: Table) -> str:
    rows = [[starred(cell) for cell in row] for row in table.cells()]
    return csv_text(pd.DataFrame(rows, columns=list(table.header)))


def markdown(table: Table) -> str:
    def entry(cell: Cell) -> str:
        text = _markdown_text(starred(cell))
        return f"**{text}**" if cell.stars == 2 else text

    rows = [
        [_markdown_text(name) for name in table.header],
        [":--" if i in table.text_columns else "--:" for i in range(len(table.header))],
        *([entry(cell) for cell in row] for row in table.cells()),
    ]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([*lines, "", _markdown_text(table.caption), ""])


def latex(table: Table) -> str:
    def entry(cell: Cell) -> str:
        text = _latex_text(cell.text)
        text = f"\\textbf{{{text}}}" if cell.stars == 2 else text
        return f"{text}$^{{{'*' * cell.stars}}}$" if cell.stars else text

    by_column = zip(map(Cell, table.header), *table.cells(), strict=True)
    is_wide = sum(3 + max(len(starred(cell)) for cell in own) for own in by_column) > _LINE
    columns = "".join("l" if i in table.text_columns else "r" for i in range(len(table.header)))
    lines = [
        r"% Needs \usepackage{booktabs" + ",graphicx" * is_wide + "}.",
        r"\begin{table}",
        r"\centering",
        f"\\caption{{{_latex_text(table.caption)}}}",
        *[_SHRUNK] * is_wide,
        f"\\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        " & ".join(map(_latex_text, table.header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(entry, row)) + r" \\" for row in table.cells()),
        r"\bottomrule",
        r"\end{tabular}" + "}" * is_wide,
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if _FLAGS.fullmatch(value):  # A space keeps these text too, and a shell would trip on a quote.
        return f" {value}"
    # Python before 3.13 does not quote a lone carriage return, which would then start a new row.
    value = value.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", one_line(text))


def _latex_text(text: str) -> str:
    return one_line(text).translate(_LATEX)
