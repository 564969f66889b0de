"""Result folders of made-up runs, so that the report's tests train nothing."""

import hashlib

import numpy as np

from jgcn.results.folder import ResultFolder


def run(model="gcn", depth=2, seed=0, valid=0.5, test=0.5, status="done", **more):
    """`more` may hold `data`, `epochs`, `classes` (the number predicted), `track` and settings."""
    data, epochs = more.pop("data", "toy"), more.pop("epochs", 5)
    classes, track = more.pop("classes", 2), more.pop("track", False)
    settings = {"depth": depth, "seed": seed, "metric": "accuracy", "threshold": "half", **more}
    record = {
        "run_id": _hash((model, data, settings)),
        "model": model,
        "model_version": "1",
        "settings": settings,
        "data": _hash(data),
    }
    steps = np.arange(1, epochs + 1, dtype=np.float32)
    arrays = {
        "curves/train_loss": 1 / steps,
        "curves/valid_loss": 1 / steps + 0.25,
        "curves/train_score": steps / epochs,
        "curves/valid_score": valid * steps / epochs,
    }
    result = {"status": status, "epochs": epochs, "best_epoch": epochs - 1, "parameters": 10}
    if status == "done":
        result |= {"valid_score": valid, "test_score": test, "predicted_classes": classes}
        result |= {"final_train_loss": 0.75, "final_valid_loss": 0.75 + (depth - 3) / 100}
    if status == "diverged":
        arrays["curves/train_loss"][-3:] = 1e30, np.inf, np.nan
    if status == "failed":
        result, arrays = {"status": status, "error": "ValueError: <no such layer>"}, {}
    if model == "dgcn" and arrays:
        arrays["gates/alpha"] = np.arange(depth) / 10 + seed
        arrays["gates/beta"] = np.full(depth, 0.5)
    if track:
        result["tracked"] = ["mad"]
        arrays["track/epoch"] = np.array([0, epochs])
        arrays["track/mad"] = np.arange(2.0 * depth).reshape(2, depth)
    return data, record, result, arrays


def folder(path, runs, synthetic_features=None):
    made = ResultFolder(path)
    made.create()
    for data, record, result, arrays in runs:
        facts = {
            "name": data,
            "fingerprint": record["data"],
            "nodes": 100,
            "features": 4,
            "classes": 2,
            "multi_label": False,
            "split": "public",
            "split_sizes": [[60, 20, 20]],
            "synthetic_features": synthetic_features,
            "majority_scores": {"accuracy": 0.625, "roc_auc": 0.5},
            "notes": [],
        }
        if not made.read_json(f"data/{record['data']}.json"):
            made.write_json(f"data/{record['data']}.json", facts)
        if result["status"] != "missing":
            made.save_run(record | {"result": result}, arrays)
    made.write_json("plan.json", {"runs": [record for _, record, _, _ in runs]})
    return made


def _hash(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
