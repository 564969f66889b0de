"""Your own layer, swept and diagnosed by `--models=own_layer.Highway`, with no change to jgcn."""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path

import flax.linen as nn
import jax

import jgcn


class Highway(nn.Module):
    """Each layer lets each node choose between its own state and its neighbours'."""

    depth: int
    width: int
    num_classes: int

    @nn.compact
    def __call__(self, graph: jgcn.Graph, x: jax.Array, train: bool) -> jax.Array:
        h = nn.Dense(self.width, name="stem")(x)
        for _ in range(self.depth):
            gate = nn.sigmoid(nn.Dense(self.width)(jgcn.Dropout(0.2)(h, train)))
            h = gate * jgcn.propagate(graph, h) + (1 - gate) * h
            self.sow("intermediates", "hidden", h)
        return nn.Dense(self.num_classes, name="head")(h)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out:
        flags = ["--models=own_layer.Highway", "--depths=4", "--num_seeds=2", "--epochs=60"]
        command = [sys.executable, "-m", "experiments.diagnose", *flags, f"--out={out}"]
        subprocess.run(command, cwd=Path(__file__).parent, check=True)
        with Path(out, "verdicts.csv").open(encoding="utf-8") as file:
            (row,) = csv.DictReader(file)
    assert float(row["valid_score"]) > 0.85 and row["verdict"] == "fits and generalises"
