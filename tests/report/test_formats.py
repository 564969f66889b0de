import csv
import io
import re

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from jgcn.report import formats, terminal
from jgcn.report.section import Cell, Table

awkward = st.text("ab1 \\|*_`[]()<>&;#$~!%{}^", min_size=1).map(str.strip).filter(bool)


def read_csv(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_csv_has_no_formulas_and_keeps_numbers(dtype):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "-inf"]
    plain = ["-5", "-1.5e-3", "+7", "007", "a=b", 'say "a,b"', "two\nlines"]
    frame = pd.DataFrame({"=name": pd.Series(formulas + plain, dtype=dtype), "x": -0.25})
    header, *rows = read_csv(formats.csv_text(frame))
    assert header == ["'=name", "x"]
    assert rows == [[text, "-0.25"] for text in [f"'{f}" for f in formulas] + plain]
    assert frame["=name"][0] == "=1+1"


def test_a_carriage_return_starts_no_csv_row():
    frame = pd.DataFrame({"id": ["a\r=1+1"], "x": 1})
    assert len(read_csv(formats.csv_text(frame))) == 2


@given(awkward)
@example("a\\|b")
@example("[a](b) <b>&amp;")
def test_a_markdown_parser_reads_names_back(name):
    text = formats.markdown(Table("t", "caption", [name, "n"], [[name, Cell("1", 1)]]))
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    found = ["".join(child.content for child in children) for children in inline]
    assert found == [name, "n", name, "1 *", "caption"]


@given(awkward)
def test_latex_leaves_no_special_character_active(name):
    row = formats.latex(Table("t", "c", ["a", "b"], [[name, "1"]])).splitlines()[8]
    words = "backslash|asciitilde|asciicircum|less|greater|bar"
    rest = re.sub(rf"\\text({words})\{{\}}|\\[&%$#_{{}}]|\{{[][*]\}}", "", row)
    assert re.fullmatch(r"[ab1 `();!]* & 1 \\\\", rest)


def test_latex_marks_the_winners():
    table = Table("t", "c", ["m", "a", "b"], [["x_1", Cell("1 ± 2", 2), Cell("3", 1)]])
    assert r"x\_1 & \textbf{1 $\pm$ 2}$^{**}$ & 3$^{*}$ \\" in formats.latex(table)


WIDE = Table(
    "t",
    "c",
    ["model", *(f"depth {d}" for d in range(20))],
    [["[red]:smile:\x1b[2J", *(Cell(f"{d}.00 ± 1.00", d % 3) for d in range(20))]],
)


def test_a_pipe_gets_whole_rows_without_markup(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    terminal.print_table(WIDE)
    out = capsys.readouterr().out
    (row,) = [line for line in out.splitlines() if "±" in line]
    assert row.startswith("[red]:smile:") and "\x1b" not in out
    assert re.findall(r"(\d+)\.00 ± 1\.00 (\**)", row) == [
        (str(d), "*" * (d % 3)) for d in range(20)
    ]


def test_a_narrow_terminal_gets_the_columns_in_parts(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    terminal.print_table(WIDE)
    out = re.sub(r"\x1b\[\d+m", "", capsys.readouterr().out)
    assert max(map(len, out.splitlines())) <= 60
    assert re.findall(r"(\d+)\.00 ± 1\.00", out) == [str(d) for d in range(20)]


def test_an_ascii_stream_gets_the_table(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr("sys.stdout", stream)
    terminal.print_table(WIDE)
    assert b"19.00+/-1.00 *" in stream.buffer.getvalue()
    assert b"?" not in stream.buffer.getvalue()
