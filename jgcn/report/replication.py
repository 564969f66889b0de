"""The findings of `replicate`: a table of verdicts, and a section for each claim."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from jgcn.report import terminal
from jgcn.report.formats import one_line
from jgcn.report.section import Block, Chart, Notice, Section, Source, Table
from jgcn.results.documents import claim, claim_name
from jgcn.results.figures import Line, Panel
from jgcn.results.folder import ResultFolder
from jgcn.results.palette import Style

_COMMON = (
    "Unless a claim says otherwise, runs use the family plain at width 64, Adam at 0.001, no "
    "dropout or decay, raw features, and Planetoid's split with all spare nodes in training. The "
    "gap is the validation loss less the training loss. The paper's figures are curves, so its "
    "numbers come from the authors' notebooks. Ours are means ± standard deviations over seeds."
)

Document = Mapping[str, Any]


def sections(source: Source) -> list[Section]:
    found = documents(source.folder)
    if not found:
        return []
    return [Section("Verdicts", [verdicts(found), found[0]["rule"], _COMMON]), *map(_claim, found)]


def documents(folder: ResultFolder) -> list[Document]:
    found = (claim(PurePath(name).stem).read(folder) for name in folder.names("claims", ".json"))
    return sorted(filter(None, found), key=claim_name)


def verdicts(found: Sequence[Document]) -> Table:
    rows = [
        [f"{d['number']}. {d['claim']}", d["verdict"], d["reason"], "; ".join(d["cuts"])]
        for d in found
    ]
    header = ["claim", "verdict", "comparisons, or the reason", "cuts"]
    return Table("claims", "The paper's claims.", header, rows, text_columns=range(4))


def print_verdicts(folder: ResultFolder) -> None:
    for found in documents(folder):
        lines = [
            f"{found['number']:2}. {found['claim']}",
            f"    {found['verdict']}: {found['reason']}",
        ]
        lines += [f"    cut to {'; '.join(found['cuts'])}"] if found["cuts"] else []
        terminal.write("".join(f"{one_line(line)}\n" for line in lines))
    terminal.write("\n")


def _claim(found: Document) -> Section:
    name = f"claim-{claim_name(found)}"
    blocks: list[Block] = [
        Notice(f"{found['claim']}: {found['verdict']} ({found['reason'].rstrip('.')})."),
        found["protocol"] + (f" Cut to {'; '.join(found['cuts'])}." if found["cuts"] else ""),
    ]
    if found["checks"]:
        header = ["comparison", "outcome", "paper", "ours", "difference, 95 %"]
        keys = ("statement", "outcome", "paper", "ours", "interval")
        rows = [[check[key] for key in keys] for check in found["checks"]]
        blocks.append(Table(f"{name}-checks", "The comparisons.", header, rows, (0, 1)))
    if found["table"]:
        blocks.append(Table(name, "The figures.", found["table"][0], found["table"][1:]))
    if found["panels"]:
        panels = [Panel(**p | {"lines": [*map(_line, p["lines"])]}) for p in found["panels"]]
        blocks.append(Chart(name, "Means over seeds. Bars span one standard deviation.", panels))
    return Section(
        f"Claim {found['number']}{' on another graph' * ('other_graph' in found)}", blocks
    )


def _line(stored: Document) -> Line:
    values = {
        name: np.array(stored[name], float) for name in ("x", "y", "spread") if name in stored
    }
    return Line(stored["label"], Style(**stored["style"]), **values)
