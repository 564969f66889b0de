"""The per-layer measures that `--track` recorded during training."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jgcn.report.curves import long_table, typical_run
from jgcn.report.section import Chart, Section, Source
from jgcn.report.studies import Study, studies
from jgcn.results.figures import Line, Panel

Track = Mapping[str, np.ndarray]  # "epoch" as [records], and each measure as [records, layers].


def section(source: Source) -> Section | None:
    results = source.results
    ids = [run_id for run_id, record in results.records.items() if record["result"].get("tracked")]
    if not ids:
        return None
    tracks = {run_id: results.arrays(run_id, "track") for run_id in ids}
    charts = [_chart(study, source, tracks) for study in studies(results)]
    columns = {run_id: _long(track) for run_id, track in tracks.items()}
    files = {"tracked.csv": long_table(results.runs, columns, ["measure", "epoch", "layer"])}
    return Section("Measures during training", [chart for chart in charts if chart.panels], files)


def _measures(track: Track) -> dict[str, np.ndarray]:
    return {name: values for name, values in track.items() if name != "epoch"}


def _long(track: Track) -> pd.DataFrame:
    parts = []
    for name, values in _measures(track).items():
        record, layer = np.indices(values.shape).reshape(2, -1)
        columns = {"epoch": track["epoch"][record], "layer": layer + 1, "value": values.ravel()}
        parts.append(pd.DataFrame({"measure": name, **columns}))
    return pd.concat(parts)


def _chart(study: Study, source: Source, tracks: Mapping[str, Track]) -> Chart:
    runs = (typical_run(study, row) for row in sorted(study.best_rows(), key=lambda r: r.depth))
    deepest = {run["model"]: run for run in runs if run["run_id"] in tracks}
    lines: dict[str, tuple[list[Line], list[Line]]] = {}
    for model, run in deepest.items():
        track, style = tracks[run["run_id"]], source.palette.style(model)
        label = f"{model}, depth {run['depth']}"
        for name, values in _measures(track).items():
            if values.size:
                by_epoch, by_layer = lines.setdefault(name, ([], []))
                by_epoch.append(Line(label, style, track["epoch"], values[:, -1]))
                by_layer.append(Line(label, style, np.arange(values.shape[1]) + 1, values[-1]))
    panels = []
    for name, (by_epoch, by_layer) in lines.items():
        title = name.replace("_", " ")
        panels.append(Panel(title, "epoch", "in the last layer", by_epoch, log_y=True))
        panels.append(Panel(title, "layer", "at the last record", by_layer, log_y=True))
    caption = (
        f"Each model at its greatest depth on {study.dataset}, in the run that the learning curves "
        "show. tracked.csv has every run, layer and record."
    )
    return Chart(f"tracked{study.suffix}", caption, panels)
