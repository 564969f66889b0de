"""A setting that was given and does nothing gets a warning, and no other does."""

import flax.linen as nn
import jax
import pytest

import jgcn
from jgcn.sweep.grid import Grid


class Unnamed(nn.Module):
    depth: int
    width: int
    num_classes: int
    dropout: float = 0.1
    frozen: bool = False
    spread: float = 1.0
    keep: int = 30

    @nn.compact
    def __call__(self, graph, x, train):
        h = nn.Dense(self.width, kernel_init=nn.initializers.normal(self.spread))(x[:, : self.keep])
        jgcn.Dropout(self.dropout)(h, train)  # The result is forgotten.
        return nn.Dense(self.num_classes)(jax.lax.stop_gradient(h) if self.frozen else h)


def unused(caplog):
    return [m.partition(" has no effect")[0] for m in caplog.messages if "has no effect" in m]


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        ("unnamed", {"layer_weight_decay": [0, 100]}, ["layer_weight_decay"]),
        ("unnamed", {"input_weight_decay": 1, "weight_decay": 1}, ["input_weight_decay"]),
        ("unnamed:frozen=true:spread=2:keep=10", {"dropout": 0.3}, ["dropout"]),
        ("appnp", {"layer_weight_decay": 1, "dropout": 0.5}, ["layer_weight_decay", "dropout"]),
        ("appnp", {"family": ["plain", "ogb"], "dropout": 0.5}, []),
        ("gcn:depth=1", {"layer_weight_decay": 1}, ["layer_weight_decay"]),
        ("gcn:depth=1/2", {"layer_weight_decay": 1}, []),
        ("gcn", {"pair_norm_scale": [1, 2], "min_epochs": 5}, ["pair_norm_scale", "min_epochs"]),
        ("gcn:family=ogb:bias=true", {"norm": "batch", "patience": 200}, ["patience", "bias"]),
        ("gcn", {"patience": 10, "min_epochs": 3}, ["min_epochs"]),
        ("gcnii:kernel_weight=0.5:identity_decay=1", {}, ["identity_decay"]),
        ("dgcn:hop_prior=0.3", {"residual": "identity", "dropout": 0}, ["residual"]),
        ("gcn", {"feature_selection": "gates"}, ["feature_selection"]),
        ("gcn:stem=true", {"feature_selection": "gates", "input_weight_decay": 1}, []),
        ("dagnn", {"family": "ogb", "stop_rule": "either", "patience": 5}, ["family"]),
        ("sgc:family=original", {"width": [8, 16]}, ["width"]),
    ],
)
def test_in_a_grid(caplog, model, settings, expected):
    jgcn.register_model("unnamed", Unnamed)
    Grid([model], [2], settings, [0]).runs()
    assert unused(caplog) == expected


def test_in_train(caplog):
    data = jgcn.load_dataset("csbm:nodes=100:features=8")
    jgcn.train(jgcn.APPNP(1, 4, 2, dropout=0.25), data, epochs=1, layer_weight_decay=1)
    assert unused(caplog) == ["layer_weight_decay", "dropout"]
