"""A predictor as one file, `predictor.npz`. `docs/reference/results-folder.md` gives the format."""

import json
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data.target_mean import TargetMean
from jgcn.data.target_scale import TargetScale
from jgcn.prediction.blend import Blend, Part
from jgcn.prediction.conformal import Residuals
from jgcn.prediction.ensemble import Ensemble
from jgcn.prediction.intervals import Intervals
from jgcn.prediction.learner import Member
from jgcn.prediction.learners import learner
from jgcn.prediction.predictor import Predictor
from jgcn.prediction.tables import Rows
from jgcn.prediction.target import Target
from jgcn.prediction.training_data import TrainingData
from jgcn.results import migrations
from jgcn.results.folder import PREDICTOR, ResultFolder

VERSION = 3
ROWS = "predictions.npz"  # For a fit from Python, whose graph cannot be read again.
_OF_NODES = ("disputed", "notes")  # The parts of a summary that may quote ids and labels.
_logger = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]


def save(folder: ResultFolder, predictor: Predictor) -> None:
    ensemble = predictor.model
    assert isinstance(ensemble, Ensemble)
    target, blends, members = ensemble.target, ensemble.blends, ensemble.members
    description = {
        "target": [target.task, target.num_classes, target.scale],
        "data": vars(predictor.training),
        "coverage": ensemble.coverage,
        "members": {run_id: member[:3] for run_id, member in members.items()},
        "preprocessing": list(ensemble.transforms),
        "blends": {name: [b.parts, b.smoothing, b.temperature] for name, b in blends.items()},
        "summary": {k: v for k, v in predictor.summary.items() if k not in _OF_NODES},
    }
    groups: dict[str, Any] = {"arrays": {"known": ensemble.known}}
    groups |= {f"members/{run_id}": member.variables for run_id, member in members.items()}
    groups |= {f"preprocessing/{name}": own for name, own in ensemble.transforms.items()}
    groups |= {f"blends/{name}": _blend_arrays(blend) for name, blend in blends.items()}
    arrays = {f"{group}/{key}": a for group, own in groups.items() for key, a in own.items()}
    text = json.dumps(description, allow_nan=False).encode()
    folder.delete(ROWS)
    folder.write_arrays(PREDICTOR, {"version": VERSION, "description": text, **arrays})
    if ensemble.rows and not predictor.training.source:
        folder.write_arrays(ROWS, {"version": VERSION, **_row_arrays(ensemble.rows)})


def load(folder: ResultFolder) -> Predictor:
    arrays = folder.read_arrays(PREDICTOR) or {}
    migrations.check_version(folder.place(PREDICTOR), arrays, VERSION)
    if "description" not in arrays:
        raise InputError(f"{folder.place(PREDICTOR)} is damaged. Run the same fit again.")
    stored, arrays, rows = migrations.predictor(json.loads(arrays["description"].item()), arrays)
    rows = rows or folder.read_arrays(ROWS)
    members = {
        run_id: Member(record, features, scale, _group(arrays, f"members/{run_id}"))
        for run_id, (record, features, scale) in stored["members"].items()
    }
    for model, member in {member.record["model"]: member for member in members.values()}.items():
        learner(model).check_unchanged(member)
    if stored["summary"]["ending"] in ("running", "interrupted"):
        _logger.warning("The fit in %s did not finish. Its command resumes it.", folder.path)
    task, classes, scale = stored["target"]
    ensemble = Ensemble(
        target=Target.of(task, classes, scale and TargetScale(*scale)),
        coverage=stored["coverage"],
        members=members,
        transforms={
            name: _group(arrays, f"preprocessing/{name}") for name in stored["preprocessing"]
        },
        blends={
            name: _blend(_group(arrays, f"blends/{name}"), *description)
            for name, description in stored["blends"].items()
        },
        known=arrays["arrays/known"],
        score_without_labels=stored["summary"]["score_without_labels"],
        rows=_rows(rows) if rows and not stored["data"]["source"] else None,
    )
    return Predictor(TrainingData.from_json(stored["data"]), ensemble, stored["summary"])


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
