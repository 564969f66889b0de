"""A predictor as one file, `predictor.npz`. `docs/results-folder.md` gives the format."""

import json
from typing import Any

import numpy as np

from jgcn.data.target_scale import TargetScale
from jgcn.errors import InputError
from jgcn.prediction.members import Blend, Member, Part
from jgcn.prediction.predictor import Predictor
from jgcn.prediction.preprocessing import Preprocessing
from jgcn.prediction.target import Target
from jgcn.results import model_checks
from jgcn.results.folder import PREDICTOR, ResultFolder

VERSION = 1


def save(folder: ResultFolder, predictor: Predictor) -> None:
    target, blends, members = predictor.target, predictor.blends, predictor.members
    description = {
        "target": [target.task, target.num_classes, target.scale],
        "data": predictor.data,
        "coverage": predictor.coverage,
        "members": {run_id: member[:3] for run_id, member in members.items()},
        "preprocessing": list(predictor.preprocessing),
        "blends": {name: [b.parts, b.smoothing, b.temperature] for name, b in blends.items()},
        "summary": predictor.summary,
    }
    groups: dict[str, Any] = {"arrays": predictor.arrays}
    groups |= {f"members/{run_id}": member.variables for run_id, member in members.items()}
    groups |= {f"preprocessing/{name}": p.arrays for name, p in predictor.preprocessing.items()}
    for name, blend in blends.items():
        groups[f"blends/{name}"] = {"offsets": blend.offsets, "residuals": blend.residuals}
    arrays = {f"{group}/{key}": a for group, own in groups.items() for key, a in own.items()}
    if arrays["arrays/ids"].dtype.kind not in "iu":  # NumPy would pickle them, or pad each.
        description["ids"] = [*map(str, arrays.pop("arrays/ids"))]
    text = json.dumps(description, allow_nan=False).encode()
    folder.write_arrays(PREDICTOR, {"version": VERSION, "description": text, **arrays})


def load(folder: ResultFolder) -> Predictor:
    arrays = folder.read_arrays(PREDICTOR) or {}
    if arrays.get("version", VERSION) > VERSION:
        raise InputError(f"{folder.place(PREDICTOR)} is from a later release. Upgrade jgcn.")
    if "description" not in arrays:
        raise InputError(f"{folder.place(PREDICTOR)} is damaged. Run the same fit again.")

    def group(name: str) -> dict[str, np.ndarray]:
        start = f"{name}/"
        return {key.removeprefix(start): a for key, a in arrays.items() if key.startswith(start)}

    stored = json.loads(arrays["description"].item())
    members = {
        run_id: Member(record, features, scale, group(f"members/{run_id}"))
        for run_id, (record, features, scale) in stored["members"].items()
    }
    networks = (member.record for member in members.values() if not member.is_forest)
    for record in {record["model"]: record for record in networks}.values():
        model_checks.require_unchanged(record)
    blends = {
        name: Blend(
            [Part(*part) for part in parts],
            [Part(*part) for part in smoothing],
            temperature,
            **group(f"blends/{name}"),
        )
        for name, (parts, smoothing, temperature) in stored["blends"].items()
    }
    task, classes, scale = stored["target"]
    ids = {"ids": np.array(stored["ids"], object)} if "ids" in stored else {}
    return Predictor(
        Target(task, classes, scale and TargetScale(*scale)),
        stored["data"],
        stored["coverage"],
        members,
        {
            name: Preprocessing(name, group(f"preprocessing/{name}"))
            for name in stored["preprocessing"]
        },
        blends,
        group("arrays") | ids,
        stored["summary"],
    )
