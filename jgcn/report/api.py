"""A result folder's report as Python objects, for notebooks."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

from jgcn.results.collection import Results
from jgcn.results.folder import ResultFolder

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Report:
    """What `report.html` shows. It comes from `load_report`."""

    def __init__(self, folder: ResultFolder) -> None:
        from jgcn.report import build

        self._folder, self._results = folder, Results.load([folder.path])
        self._sections = build.sections_of(folder, self._results)
        self._results.warn_of_damage()

    def __repr__(self) -> str:
        return f"<Report: {self.conclusion}>"

    def write(self) -> str:
        """Writes the page, tables and figures into the folder, and returns the page's path."""
        from jgcn.report import build

        return build.write_report(self._folder, self._results)

    @property
    def conclusion(self) -> str:
        """The sentences that the page opens with."""
        from jgcn.report.section import Notice

        blocks = self._sections[0].blocks if self._sections else ()
        texts = (block.text if isinstance(block, Notice) else block for block in blocks)
        return " ".join(text for text in texts if isinstance(text, str))

    @functools.cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Named as their CSV files are: "runs", "summary", "verdicts", "layers", "curves", …"""
        results = self._results
        found = {"runs": results.runs, "summary": results.summary} if results.records else {}
        for section in self._sections:
            found |= {name.removesuffix(".csv"): table for name, table in section.files.items()}
        return found

    @functools.cached_property
    def figures(self) -> dict[str, Figure]:
        """Named as in the folder `figures`: "score_by_depth", "layers_depth_8", …"""
        from jgcn.report import drawing
        from jgcn.report.section import Chart

        blocks = (block for section in self._sections for block in section.blocks)
        with drawing.settings():
            return {one.name: drawing.make_figure(one) for one in blocks if isinstance(one, Chart)}


def load_report(folder: str | os.PathLike[str]) -> Report:
    """Returns a result folder's `conclusion`, its `tables` as DataFrames, and its `figures`.

    The figures are matplotlib's, and show in a notebook without pyplot. No file is written
    before `write` is called.
    """
    return Report(ResultFolder.existing(folder))
