"""Gathers the runs of several result folders in one, which is a result folder like any other."""

from jgcn.sweep.folder import ResultFolder
from jgcn.sweep.results import Results

_DESCRIPTION = ("run_id", "model", "model_version", "settings", "data")


def merge(results: Results, out: ResultFolder) -> Results:
    """Copies the runs to `out`, and makes them its plan. Runs that are missing stay planned."""
    out.create()
    for fingerprint, data in results.datasets.items():
        out.write_json(f"data/{fingerprint}.json", data)
    for run_id, record in results.records.items():
        origin, status = results.folders[run_id], record["result"]["status"]
        if status == "missing" or origin.identity == out.identity:
            continue
        if status != "failed":
            out.write(f"runs/{run_id}.npz", origin.read(f"runs/{run_id}.npz") or b"")
        if status != "failed" or not out.run(run_id):
            out.save_run(record, {})
    runs = [{key: record[key] for key in _DESCRIPTION} for record in results.records.values()]
    plan = out.read_json("plan.json") or {}
    if plan.get("runs") != runs:
        out.write_json("plan.json", {"runs": runs, "batches": []})
    return Results.load([out.path])
