"""Loads a trained run, exports it, and calls it in a process without jgcn. Needs flatbuffers."""

import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import jgcn

SERVER = """
import pathlib, sys
sys.modules["jgcn"] = None  # Importing it would now fail.
import jax, numpy as np
model = jax.export.deserialize(bytearray(pathlib.Path("model.bin").read_bytes()))
np.save("logits.npy", model.call(np.load("x.npy")))
"""

data = jgcn.load_dataset("csbm")
with tempfile.TemporaryDirectory() as folder:
    jgcn.run_sweep(data, "gcnii", [4], num_seeds=1, epochs=40, out=Path(folder, "results"))
    run = jgcn.load_run(Path(folder, "results"))

    graph = data.graph.with_implementation("segment_sum")  # The CPU kernel is part of jgcn.
    predict = jax.jit(lambda x: run.model.apply(run.variables, graph, x))
    Path(folder, "model.bin").write_bytes(jax.export.export(predict)(data.features).serialize())

    np.save(Path(folder, "x.npy"), data.features)
    subprocess.run([sys.executable, "-c", SERVER], cwd=folder, check=True)
    logits = np.load(Path(folder, "logits.npy"))

accuracy = (logits.argmax(1) == data.labels)[data.splits[0].test].mean()
print(f"test accuracy {accuracy:.3f}")
assert accuracy > 0.85 and np.isclose(accuracy, run.result["test_score"])
