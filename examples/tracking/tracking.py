"""Logs each epoch of a sweep to MLflow, while it trains. It needs `pip install mlflow`.

As a flag: --callback=tracking.log. MLflow reads its own settings, such as $MLFLOW_TRACKING_URI.
"""

import functools
import os
import tempfile
import time

import jgcn

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

from mlflow import MlflowClient
from mlflow.entities import Metric, Param

client = functools.cache(MlflowClient)


def log(chunk: jgcn.Chunk) -> None:
    """A run that resumes goes on in the tracker's run of the same id."""
    found = client().search_runs(["0"], f"tags.jgcn = '{chunk.run_id}'")
    name = f"{chunk.model}, depth {chunk.settings['depth']}, on {chunk.dataset}"
    run = (
        found[0] if found else client().create_run("0", tags={"jgcn": chunk.run_id}, run_name=name)
    )
    now = round(1000 * time.time())
    metrics = [
        Metric(name, float(value), now, epoch)
        for name, values in chunk.curves.items()
        for epoch, value in zip(chunk.epochs, values, strict=True)
    ]
    params = [Param(name, str(value)) for name, value in chunk.settings.items() if not found]
    client().log_batch(run.info.run_id, metrics, params)
    if chunk.is_last:
        client().set_terminated(run.info.run_id)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/runs.db"
        data = jgcn.load_dataset("csbm:nodes=200:features=16")
        jgcn.run_sweep(data, "dgcn", [2, 4], num_seeds=1, epochs=30, callback=log)
        runs = client().search_runs(["0"])
        lengths = [len(client().get_metric_history(r.info.run_id, "valid_score")) for r in runs]
    print(f"MLflow has {len(runs)} runs, of {lengths} epochs.")
    assert lengths == [30, 30]
