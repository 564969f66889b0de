"""The α and β that DGCN learned."""

import collections

import numpy as np

from jgcn.report.curves import long_table
from jgcn.report.section import Chart, Section, Source
from jgcn.report.studies import Study, studies
from jgcn.results.figures import Line, Panel

_TITLES = {"alpha": ("α", "α: each layer's share"), "beta": ("β", "β: the weight of W against I")}


def section(source: Source) -> Section | None:
    results = source.results
    done = [run_id for run_id, r in results.records.items() if r["result"]["status"] == "done"]
    gates = {run_id: found for run_id in done if (found := results.arrays(run_id, "gates"))}
    if not gates:
        return None
    charts = [_chart(study, source, gates) for study in studies(results)]
    columns = {}
    for run_id, found in gates.items():
        columns[run_id] = {
            "gate": [name for name, values in found.items() for _ in values],
            "layer": np.concatenate([np.arange(len(values)) + 1 for values in found.values()]),
            "value": np.concatenate(list(found.values())),
        }
    files = {"gates.csv": long_table(results.runs, columns, ["gate", "layer"])}
    return Section("Learned α and β", [chart for chart in charts if chart.panels], files)


def _chart(study: Study, source: Source, gates: dict[str, dict[str, np.ndarray]]) -> Chart:
    lines: dict[str, list[Line]] = {}
    drawn = collections.Counter[str]()
    for row in study.best_rows():
        seeds = [gates[i] for i in study.runs_of(row, "done")["run_id"] if i in gates]
        if not seeds:
            continue
        style = source.palette.style(row.model, drawn[row.model])
        drawn[row.model] += 1
        for name in _TITLES:
            values = np.stack([found[name] for found in seeds])
            layers, label = np.arange(values.shape[1]) + 1, f"{row.model}, depth {row.depth}"
            line = Line(label, style, layers, values.mean(axis=0), values.std(axis=0))
            lines.setdefault(name, []).append(line)
    return Chart(
        f"gates{study.suffix}",
        f"The gates learned on {study.dataset}, at the selected epoch and with the best settings "
        "by validation. Bars span one standard deviation over seeds.",
        [Panel(_TITLES[n][1], "layer", _TITLES[n][0], group) for n, group in lines.items()],
    )
