"""Learning curves: all of them as CSV, and a typical run of each model and depth as a figure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jgcn.report.section import Chart, Section, Source
from jgcn.report.studies import Study, studies
from jgcn.results.figures import Line, Panel
from jgcn.results.palette import NEUTRAL
from jgcn.results.tables import display_name

_MOST_DEPTHS = 6
_HIGH_LOSS = 10  # Above this, a linear axis would flatten the other runs' curves.
_NAMING = ["run_id", "dataset", "variant", "depth", "seed"]


def section(source: Source) -> Section | None:
    results = source.results
    trained = [
        i for i, r in results.records.items() if r["result"]["status"] in ("done", "diverged")
    ]
    if not trained:
        return None
    curves = {run_id: results.arrays(run_id, "curves") for run_id in trained}
    for arrays in curves.values():
        arrays["epoch"] = np.arange(1, len(arrays["train_loss"]) + 1)
    charts = [_chart(study, source, curves) for study in studies(results)]
    files = {"curves.csv": long_table(results.runs, curves, ["epoch"])}
    return Section("Learning curves", [chart for chart in charts if chart.panels], files)


def long_table(runs: pd.DataFrame, columns: Mapping[str, Any], first: list[str]) -> pd.DataFrame:
    """Stacks each run's columns, given by run id, behind those that name the run."""
    parts = [pd.DataFrame(arrays) for arrays in columns.values()]
    names = runs.set_index("run_id", drop=False).loc[list(columns), _NAMING].astype("category")
    names = names.iloc[np.repeat(np.arange(len(parts)), [len(part) for part in parts])]
    values = pd.concat(parts, ignore_index=True)
    values = values[[*first, *values.columns.drop(first)]]
    return pd.concat([names.reset_index(drop=True), values], axis=1)


def typical_run(study: Study, row: Any) -> Any:
    """The seed of median validation score. A mean would jump wherever a seed stops early."""
    runs = study.runs_of(row, "done" if row.done else "diverged")
    return runs.sort_values(
        "valid_score" if study.has("valid") else "train_score", kind="stable"
    ).iloc[len(runs) // 2]


def _chart(study: Study, source: Source, curves: Mapping[str, Any]) -> Chart:
    rows = study.best_rows()
    depths = sorted({row.depth for row in rows})
    places = np.linspace(0, len(depths) - 1, min(len(depths), _MOST_DEPTHS)).round().astype(int)
    panels = []
    for depth in (depths[place] for place in places):
        runs = [typical_run(study, row) for row in rows if row.depth == depth]
        score = "score", study.metric.factor, study.metric.label
        for kind, scale, y_label in (("loss", 1, "loss"), score):
            lines = []
            for run in runs:
                arrays, style = curves[run["run_id"]], source.palette.style(run["model"])
                epochs = arrays["epoch"]
                train, valid = (scale * arrays[f"{part}_{kind}"] for part in ("train", "valid"))
                kept = (epochs == run["best_epoch"]) & (run["status"] == "done")
                lines += [
                    Line(display_name(run["model"]), style, [], []),
                    Line("", style._replace(marker="", dash=":"), epochs, train),
                    Line("", style._replace(marker=""), epochs, valid),
                    Line("", style, epochs[kept], valid[kept]),
                ]
            steep = kind == "loss" and any(np.any(np.greater(line.y, _HIGH_LOSS)) for line in lines)
            panels.append(Panel(f"depth {depth}", "epoch", y_label, lines, log_y=steep))
    if panels:
        key = [
            Line("validation", NEUTRAL, [], []),
            Line("training", NEUTRAL._replace(dash=":"), [], []),
        ]
        panels[-1] = panels[-1]._replace(lines=[*panels[-1].lines, *key])
    caption = (
        f"Training on {study.dataset}. Each line is one run: the median seed of the model's best "
        f"settings, both by {study.judge}. It ends where the run stopped, and a marker shows the "
        "selected epoch. curves.csv has every run."
    )
    if len(depths) > _MOST_DEPTHS:
        caption += f" {_MOST_DEPTHS} of the {len(depths)} depths are drawn."
    return Chart(f"learning_curves{study.suffix}", caption, panels)
