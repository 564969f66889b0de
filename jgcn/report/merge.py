"""Gathers the runs of several result folders in one, which is a result folder like any other."""

from collections.abc import Iterable
from typing import Any

from jgcn.common.errors import InputError
from jgcn.results import comparison
from jgcn.results.collection import Results
from jgcn.results.folder import NAME, OWN_SETTINGS, ResultFolder, planned_part


def merge(results: Results, out: ResultFolder, sources: Iterable[ResultFolder]) -> Results:
    """Copies the runs to `out`, and makes them its plan. Runs that are missing stay planned."""
    checks = _checks([out, *sources])
    out.create()
    for name, check in checks.items():
        out.write_json(name, check)
    for fingerprint, data in results.datasets.items():
        out.write_json(f"data/{fingerprint}.json", data)
    for run_id, record in results.records.items():
        origin, status = results.folders[run_id], record["result"]["status"]
        if status == "missing" or origin.identity == out.identity:
            continue
        if status != "failed":
            out.write(f"runs/{run_id}.npz", origin.read(f"runs/{run_id}.npz") or b"")
        if status != "failed" or not out.run(run_id):
            out.save_run(
                {key: value for key, value in record.items() if key not in (OWN_SETTINGS, NAME)}, {}
            )
    runs = [*map(planned_part, results.records.values())]
    if list((out.planned_runs() or {}).values()) != runs:
        out.write_json("plan.json", {"runs": runs, "batches": []})
    return Results.load([out.path])


def _checks(folders: Iterable[ResultFolder]) -> dict[str, Any]:
    """The folders' model checks. Under one name they must agree, or ids would hide other code."""
    found: dict[str, tuple[Any, ResultFolder]] = {}
    for folder in folders:
        for name in folder.names("checks", ".json"):
            if not (check := folder.read_json(name)):
                continue
            first, origin = found.setdefault(name, (check, folder))
            if not comparison.agree(first, check):
                raise InputError(
                    f"{origin.path} and {folder.path} were trained with different code for "
                    f"{check['model']}. Report on each alone, or run one sweep again."
                )
    return {name: check for name, (check, _) in found.items()}
