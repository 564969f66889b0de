"""A new layer, with its own regulariser and optimiser, through three data sets to a paper's table,
figure and diagnosis.

    python depth_study.py results/study cora citeseer pubmed

Without arguments it runs small, on generated graphs, and keeps nothing.
"""

import sys
import tempfile
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jgcn

SMALL = [f"csbm:nodes=300:features=16:seed={seed}" for seed in range(3)]


class Gate(nn.Module):
    """Each node chooses between its own state and its neighbours', and pays for its own."""

    penalty: float

    @nn.compact
    def __call__(self, graph: jgcn.Graph, h: jax.Array) -> jax.Array:
        gate = nn.sigmoid(nn.Dense(h.shape[1])(h))
        self.sow("losses", "closed", self.penalty * jnp.mean(jnp.square(1 - gate)))
        return gate * jgcn.propagate(graph, h) + (1 - gate) * h


class Gated(nn.Module):
    depth: int
    width: int
    num_classes: int
    penalty: float = 0.5

    @nn.compact
    def __call__(self, graph: jgcn.Graph, x: jax.Array, train: bool) -> jax.Array:
        def layer(h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            return (h := Gate(self.penalty / self.depth)(graph, h)), h

        h = nn.relu(nn.Dense(self.width, name="stem")(x))
        h, _ = jgcn.layer_stack(self, layer, jgcn.Dropout(0.5)(h, train), self.depth)
        return nn.Dense(self.num_classes, name="head")(h)


def nadamw(learning_rate: jax.Array) -> optax.GradientTransformation:
    return optax.nadamw(learning_rate, weight_decay=0.05)


def study(out: str, names: list[str], depths: list[int], seeds: int, epochs: int) -> None:
    datasets = [jgcn.load_dataset(name) for name in names]
    jgcn.register_model("gated", Gated)
    ours = f"gated:name=Ours:optimizer={__name__}.nadamw:schedule=cosine"
    jgcn.run_sweep(datasets, ["gcn", ours], depths, num_seeds=seeds, epochs=epochs, out=out)
    diagnosis = jgcn.diagnosis.diagnose(datasets, out, longer_epochs=0)
    for finding in diagnosis["findings"]:
        print("{dataset}: {variant} at depth {depth}: {verdict}".format_map(finding))

    report = jgcn.load_report(out)
    report.write()
    print(Path(out, "tables/comparison.tex").read_text(encoding="utf-8"))
    assert Path(out, "figures/score_by_depth.pdf").exists()
    table = report.tables["comparison"]
    assert len(table) == 2 * len(names) and table[table["variant"] == "Ours"]["score"].min() > 0.6


if __name__ == "__main__":
    if sys.argv[1:]:
        study(sys.argv[1], sys.argv[2:], depths=[2, 4, 8, 16, 32], seeds=10, epochs=200)
    else:
        with tempfile.TemporaryDirectory() as folder:
            study(folder, SMALL, depths=[2, 8], seeds=2, epochs=60)
