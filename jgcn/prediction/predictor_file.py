"""A predictor as one file. `docs/reference/predictor-file.md` gives the format."""

import dataclasses
import json
import logging
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jgcn.common.errors import InputError
from jgcn.common.storage import file_in_store
from jgcn.data.target_mean import TargetMean
from jgcn.data.target_scale import TargetScale
from jgcn.models import registry
from jgcn.prediction import learners
from jgcn.prediction.blend import Blend, Part
from jgcn.prediction.conformal import Residuals
from jgcn.prediction.ensemble import Ensemble
from jgcn.prediction.intervals import Intervals
from jgcn.prediction.learner import Member
from jgcn.prediction.loading import rebuild
from jgcn.prediction.model import Model
from jgcn.prediction.sweep_runs import SweepRuns
from jgcn.prediction.tables import Rows
from jgcn.prediction.target import Target
from jgcn.prediction.training_data import TrainingData
from jgcn.results import migrations, model_checks, npz
from jgcn.results.folder import PREDICTOR, ResultFolder

VERSION = 3
ROWS = "predictions.npz"  # For a fit from Python, whose graph cannot be read again.
_OF_NODES = ("disputed", "notes")  # The parts of a summary that may quote ids and labels.
_logger = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]


class Contents(NamedTuple):
    """The fields of a `Predictor`."""

    training: TrainingData
    model: Model
    summary: Mapping[str, Any]


def save(folder: ResultFolder, contents: Contents) -> None:
    """As a fit leaves it."""
    training, ensemble, _ = contents
    assert isinstance(ensemble, Ensemble)
    folder.delete(ROWS)
    folder.write_arrays(PREDICTOR, _arrays(contents))
    if ensemble.rows and not training.source:
        folder.write_arrays(ROWS, {"version": VERSION, **_row_arrays(ensemble.rows)})


def load(folder: ResultFolder) -> Contents:
    arrays, place = folder.read_arrays(PREDICTOR) or {}, folder.place(PREDICTOR)
    migrations.check_version(place, arrays, VERSION)
    if "description" not in arrays:
        raise InputError(f"{place} is damaged. Run the same fit again.")
    contents = _contents(arrays, folder.read_arrays(ROWS), may_import=False)
    if contents.summary["ending"] in ("running", "interrupted"):
        _logger.warning("The fit in %s did not finish. Its command resumes it.", folder.path)
    return contents


def save_file(path: str | os.PathLike[str], contents: Contents) -> None:
    store, name = file_in_store(path)
    if store.is_folder(name):
        raise InputError(f"{path} is a folder. Give a file's name, such as model.jgcn.")
    if (old := store.read(name)) and not npz.arrays(old, "description"):
        raise InputError(f"{path} exists, and is no predictor. Give another name, or delete it.")
    store.write(name, to_bytes(contents))


def to_bytes(contents: Contents, with_graph: bool = False) -> bytes:
    """`with_graph` keeps the place of the graph of training, or else its nodes' estimates."""
    training, model, _ = contents
    if not with_graph:
        contents = contents._replace(training=dataclasses.replace(training, source=None))
    rows = model.rows if with_graph and isinstance(model, Ensemble) else None
    of_nodes = {f"rows/{key}": a for key, a in _row_arrays(rows).items()} if rows else {}
    return npz.content(_arrays(contents) | of_nodes, is_compressed=not with_graph)


def from_bytes(place: str, content: bytes, may_import: bool = False) -> Contents:
    """Unless it `may_import`, a user's model must have been imported already."""
    arrays = npz.arrays(content) or {}
    if not {"version", "description"} <= arrays.keys():
        raise InputError(
            f"{place} is no predictor, or is damaged. Give a result folder, or the whole file that "
            "predictor.save wrote."
        )
    migrations.check_version(place, arrays, VERSION)
    return _contents(arrays, _group(arrays, "rows"), may_import)


def _arrays(contents: Contents) -> dict[str, Any]:
    training, model, summary = contents
    assert isinstance(model, Ensemble | SweepRuns)
    description, groups = _of_ensemble(model) if isinstance(model, Ensemble) else _of_runs(model)
    description["data"] = vars(training)
    description["summary"] = {k: v for k, v in summary.items() if k not in _OF_NODES}
    arrays = {f"{group}/{key}": a for group, own in groups.items() for key, a in own.items()}
    text = json.dumps(description, allow_nan=False).encode()
    return {"version": VERSION, "description": text, **arrays}


def _contents(arrays: Arrays, rows: Arrays | None, may_import: bool) -> Contents:
    stored, arrays, old_rows = migrations.predictor(
        json.loads(arrays["description"].item()), arrays
    )
    training = TrainingData.from_json(stored["data"])
    if "runs" in stored:
        return Contents(training, _runs(stored, arrays, may_import), {})
    rows = None if training.source else old_rows or rows
    return Contents(training, _ensemble(stored, arrays, rows), stored["summary"])


def _of_ensemble(ensemble: Ensemble) -> tuple[dict[str, Any], dict[str, Any]]:
    target, blends, members = ensemble.target, ensemble.blends, ensemble.members
    description = {
        "target": [target.task, target.num_classes, target.scale],
        "coverage": ensemble.coverage,
        "members": {run_id: member[:3] for run_id, member in members.items()},
        "preprocessing": list(ensemble.transforms),
        "blends": {name: [b.parts, b.smoothing, b.temperature] for name, b in blends.items()},
    }
    groups: dict[str, Any] = {"arrays": {"known": ensemble.known}}
    groups |= {f"members/{run_id}": member.variables for run_id, member in members.items()}
    groups |= {f"preprocessing/{name}": own for name, own in ensemble.transforms.items()}
    groups |= {f"blends/{name}": _blend_arrays(blend) for name, blend in blends.items()}
    return description, groups


def _ensemble(stored: Mapping[str, Any], arrays: Arrays, rows: Arrays | None) -> Ensemble:
    members = {
        run_id: Member(record, features, scale, _group(arrays, f"members/{run_id}"))
        for run_id, (record, features, scale) in stored["members"].items()
    }
    for model, member in {member.record["model"]: member for member in members.values()}.items():
        if model not in learners.NAMES:
            _check_imported(member.record)
        learners.learner(model).check_unchanged(member)
    task, classes, scale = stored["target"]
    return Ensemble(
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
        rows=_rows(rows) if rows else None,
    )


def _of_runs(model: SweepRuns) -> tuple[dict[str, Any], dict[str, Any]]:
    each = zip(model.records, model.runs, model.means, strict=True)
    runs = [[r, run._rule.target_scale, mean and [*map(float, mean)]] for r, run, mean in each]
    groups = {f"runs/{k}": flatten_dict(run.variables, sep="/") for k, run in enumerate(model.runs)}
    return {"target": [model.task, model.runs[0].model.num_classes], "runs": runs}, groups


def _runs(stored: Mapping[str, Any], arrays: Arrays, may_import: bool) -> SweepRuns:
    records, scales, means = zip(*stored["runs"], strict=True)
    for record in () if may_import else records:
        _check_imported(record)
    model_checks.require_unchanged(records[0])
    task, classes = stored["target"]
    runs = [
        rebuild(record, task, classes, scale, unflatten_dict(_group(arrays, f"runs/{k}"), "/"), {})
        for k, (record, scale) in enumerate(zip(records, scales, strict=True))
    ]
    return SweepRuns(records, runs, [mean and TargetMean(*mean) for mean in means])


def _check_imported(record: Mapping[str, Any]) -> None:
    """A file must not choose what is imported."""
    for name in (record["model"], (record.get("check") or record)["model"]):
        if not registry.is_at_hand(name):
            raise InputError(
                f"This predictor needs the model {name!r}, and opening a file imports no code. In "
                "Python, import or register that model first. Or give the sweep's result folder."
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
