"""A predictor as one file, `predictor.npz`. `docs/results-folder.md` gives the format."""

import json
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data.target_mean import TargetMean
from jgcn.data.target_scale import TargetScale
from jgcn.prediction.conformal import Residuals
from jgcn.prediction.intervals import Intervals
from jgcn.prediction.members import Blend, Member, Part
from jgcn.prediction.predictor import Predictor
from jgcn.prediction.preprocessing import Preprocessing
from jgcn.prediction.tables import Rows
from jgcn.prediction.target import Target
from jgcn.results import model_checks
from jgcn.results.folder import PREDICTOR, ResultFolder

VERSION = 2
ROWS = "predictions.npz"  # For a fit from Python, whose graph cannot be read again.
_OF_NODES = ("disputed", "notes")  # The parts of a summary that may quote ids and labels.
_logger = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]


def save(folder: ResultFolder, predictor: Predictor) -> None:
    target, blends, members = predictor.target, predictor.blends, predictor.members
    description = {
        "target": [target.task, target.num_classes, target.scale],
        "data": predictor.data,
        "coverage": predictor.coverage,
        "members": {run_id: member[:3] for run_id, member in members.items()},
        "preprocessing": list(predictor.preprocessing),
        "blends": {name: [b.parts, b.smoothing, b.temperature] for name, b in blends.items()},
        "summary": {k: v for k, v in predictor.summary.items() if k not in _OF_NODES},
    }
    groups: dict[str, Any] = {"arrays": predictor.arrays}
    groups |= {f"members/{run_id}": member.variables for run_id, member in members.items()}
    groups |= {f"preprocessing/{name}": p.arrays for name, p in predictor.preprocessing.items()}
    groups |= {f"blends/{name}": _blend_arrays(blend) for name, blend in blends.items()}
    arrays = {f"{group}/{key}": a for group, own in groups.items() for key, a in own.items()}
    text = json.dumps(description, allow_nan=False).encode()
    folder.delete(ROWS)
    folder.write_arrays(PREDICTOR, {"version": VERSION, "description": text, **arrays})
    if predictor.rows and not predictor.data["source"]:
        folder.write_arrays(ROWS, {"version": VERSION, **_row_arrays(predictor.rows)})


def load(folder: ResultFolder) -> Predictor:
    arrays = folder.read_arrays(PREDICTOR) or {}
    if arrays.get("version", VERSION) > VERSION:
        raise InputError(f"{folder.place(PREDICTOR)} is from a later release. Upgrade jgcn.")
    if "description" not in arrays:
        raise InputError(f"{folder.place(PREDICTOR)} is damaged. Run the same fit again.")
    stored = json.loads(arrays["description"].item())
    rows = _from_version_1(stored, arrays) if arrays["version"] == 1 else folder.read_arrays(ROWS)
    members = {
        run_id: Member(record, features, scale, _group(arrays, f"members/{run_id}"))
        for run_id, (record, features, scale) in stored["members"].items()
    }
    networks = (member.record for member in members.values() if not member.is_forest)
    for record in {record["model"]: record for record in networks}.values():
        model_checks.require_unchanged(record)
    if stored["summary"]["ending"] in ("running", "interrupted"):
        _logger.warning("The fit in %s did not finish. Its command resumes it.", folder.path)
    task, classes, scale = stored["target"]
    return Predictor(
        target=Target(task, classes, scale and TargetScale(*scale)),
        data=stored["data"],
        coverage=stored["coverage"],
        members=members,
        preprocessing={
            name: Preprocessing(name, _group(arrays, f"preprocessing/{name}"))
            for name in stored["preprocessing"]
        },
        blends={
            name: _blend(_group(arrays, f"blends/{name}"), *description)
            for name, description in stored["blends"].items()
        },
        arrays=_group(arrays, "arrays"),
        summary=stored["summary"],
        rows=_rows(rows) if rows else None,
    )


def summary(folder: ResultFolder) -> Mapping[str, Any] | None:
    """Of the folder's predictor, if it has one that can be read."""
    found = folder.read_arrays(PREDICTOR, "description")
    return json.loads(found[""].item()).get("summary") if found else None


def _group(arrays: Arrays, name: str) -> Arrays:
    start = f"{name}/"
    return {key.removeprefix(start): a for key, a in arrays.items() if key.startswith(start)}


def _blend_arrays(blend: Blend) -> Arrays:
    limits, mean, spread = blend.intervals
    found = {"offsets": blend.offsets, "limits": np.array(limits), "mean": np.array(mean or ())}
    found |= {f"residuals/{key}": array for key, array in blend.residuals._asdict().items()}
    return found | {f"spread/{key}": array for key, array in (spread or {}).items()}


def _blend(arrays: Arrays, parts: Any, smoothing: Any, temperature: float) -> Blend:
    low, high = arrays["limits"].tolist()
    mean = TargetMean(*arrays["mean"].tolist()) if len(arrays["mean"]) else None
    return Blend(
        parts=[Part(*part) for part in parts],
        smoothing=[Part(*part) for part in smoothing],
        temperature=temperature,
        offsets=arrays["offsets"],
        residuals=Residuals(**_group(arrays, "residuals")),
        intervals=Intervals((low, high), mean, _group(arrays, "spread") or None),
    )


def _row_arrays(rows: Rows) -> dict[str, Any]:
    found: dict[str, Any] = {k: v for k, v in rows._asdict().items() if v is not None}
    if rows.ids.dtype.kind not in "iu":  # NumPy would pickle them, or pad each.
        found["ids"] = json.dumps([*map(str, rows.ids)]).encode()
    return found


def _rows(arrays: Arrays) -> Rows:
    ids = arrays["ids"]
    ids = ids if ids.ndim else np.array(json.loads(ids.item()), object)
    return Rows(ids, arrays["labels"], arrays["estimates"], arrays.get("spreads"))


def _from_version_1(stored: dict[str, Any], arrays: Arrays) -> Arrays:
    """Rewrites both as version 2 has them, and returns the rows, which version 1 held itself."""
    _logger.warning(
        "An earlier release fitted this predictor, so its sets may miss a rare class, and its "
        "intervals have one width. To mend that, run the fit again with a new --out."
    )
    rows = {
        k: arrays.pop(f"arrays/{k}")
        for k in ("ids", "labels", "estimates")
        if f"arrays/{k}" in arrays
    }
    if "ids" in stored:
        rows["ids"] = np.array(stored["ids"], object)
    stored["data"] |= {"nodes": len(rows["ids"]), "blanked_features": []}
    for name in stored["blends"]:
        values = arrays.pop(f"blends/{name}/residuals")
        blend = Blend(
            (),
            (),
            1,
            arrays[f"blends/{name}/offsets"],
            Residuals.of(values, np.ones(len(values))),
            Intervals(),
        )
        arrays |= {f"blends/{name}/{key}": array for key, array in _blend_arrays(blend).items()}
    return rows
