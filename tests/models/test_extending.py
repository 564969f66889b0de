"""Switches, `Block`, parameter roles, and a new norm: the ways in which models are extended."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgcn
from jgcn.models.base import formula
from jgcn.ops.kernels import library
from jgcn.sweep.grid import Grid


@pytest.fixture(scope="module")
def data():
    return jgcn.load_dataset("csbm:nodes=100:features=16")


def test_the_switches_override_the_family(data):
    def logits(model, variables):
        return model.apply(variables, data.graph, data.features)

    variables = jgcn.GCN(3, 8, 2).init(jax.random.key(0), data.graph, data.features)
    plain, skipping = (logits(cls(3, 8, 2), variables) for cls in (jgcn.GCN, jgcn.ResGCN))
    assert np.abs(plain - skipping).max() > 1e-3
    np.testing.assert_allclose(logits(jgcn.GCN(3, 8, 2, residual="identity"), variables), skipping)
    np.testing.assert_allclose(logits(jgcn.ResGCN(3, 8, 2, residual="none"), variables), plain)
    for family, norm in (("plain", "batch"), ("ogb", "none")):
        model = jgcn.GCNII(2, 8, 2, family=family, norm=norm)
        shapes = jax.eval_shape(model.init, jax.random.key(0), data.graph, data.features)
        assert ("batch_stats" in shapes) == (norm == "batch")
        assert ("bias" in shapes["params"]["layers"]["conv"]) == (family == "ogb")


def test_rows_with_a_switch_are_told_apart_from_those_without(data):
    table = jgcn.run_sweep(data, "mlp,mlp:norm=batch", [1], num_seeds=1, epochs=1, width=4)
    assert list(table.variant) == ["mlp", "mlp:norm=batch"]
    assert table.parameters[1] == table.parameters[0] + 2 * 4


class Own(nn.Module):
    depth: int
    width: int
    num_classes: int
    norm: str = "rms"
    residual: float = 0.5
    hop_prior: int = 3
    parameter_roles = {"embed": "input", "Block_*": "layer", "out": "head"}

    @nn.compact
    def __call__(self, graph, x, train):
        h = nn.Dense(self.width, name="embed")(x)
        for _ in range(self.depth):
            h = jgcn.Block(self.width)(graph, h, train)
        return nn.Dense(self.num_classes, name="out")(h)


class OwnSubclass(jgcn.GCN):
    dropout: float = 0.1


def test_a_users_fields_keep_their_own_ranges_and_defaults():
    def fields(models, **settings):
        runs = Grid(models, [1], settings, [0]).runs(warn=False)
        return [{k: run.settings.get(k) for k in ("norm", "residual", "hop_prior")} for run in runs]

    jgcn.register_model("own", Own)
    assert fields([Own]) == [{"norm": "rms", "residual": 0.5, "hop_prior": 3}]
    (found,) = fields("own:hop_prior=7", norm="group", residual=2)
    assert found == {"norm": "group", "residual": 2.0, "hop_prior": 7}
    assert isinstance(found["hop_prior"], int)
    with pytest.raises(jgcn.InputError, match="Unknown norm 'group'"):
        fields("own,gcn", norm="group")

    assert "dropout" in OwnSubclass.traced_settings
    with pytest.raises(jgcn.InputError, match="dropout must be"):
        OwnSubclass(2, dropout=2.0)


def test_declared_roles_decide_the_decay_and_the_layers(data):
    def params(**decay):
        run = jgcn.train(Own(2, 4, 2), data, epochs=1, optimizer="sgd", learning_rate=0.1, **decay)
        return run.variables["params"]

    free, decayed = params(), params(layer_weight_decay=5)
    changed = jax.tree.map(lambda a, b: not np.allclose(a, b), free, decayed)
    assert {name for name in free if any(jax.tree.leaves(changed[name]))} == {"Block_0", "Block_1"}
    assert [w.shape for w in jgcn.models.layer_kernels(free, Own(2, 4, 2))] == [(4, 4)] * 2


@pytest.mark.parametrize("activation", [nn.relu, jnp.tanh])
@pytest.mark.parametrize("norm", ["none", "batch"])
def test_a_block_is_its_formula_and_is_fused_where_it_can_be(data, norm, activation):
    block = jgcn.Block(16, norm=norm, residual="identity", activation=activation)
    variables = block.init(jax.random.key(0), data.graph, data.features)
    apply = jax.jit(lambda *a: block.apply(*a, True, mutable=["batch_stats"])[0])
    conv, x = variables["params"]["conv"], data.features.astype(float)
    h = data.graph.operator.to_scipy() @ x @ conv["kernel"] + conv["bias"]
    h = (h - h.mean(0)) / np.sqrt(h.var(0) + 1e-5) if norm == "batch" else h
    arguments = variables, data.graph, data.features
    np.testing.assert_allclose(apply(*arguments), activation(h) + x, atol=2e-5)
    fused = "jgcn_dense_forward" in apply.lower(*arguments).as_text()
    assert fused == (activation is nn.relu and library.has_dense())


def test_a_formula_may_not_propagate_twice_in_a_layer(data):
    class Twice(jgcn.GCN):
        @formula
        def forward(self, ops, x):
            return ops.stack(lambda ops, h, _: (ops.convolve(ops.propagate(h)),) * 2, x)[0]

    with pytest.raises(TypeError, match="once in each layer"):
        Twice(2).init(jax.random.key(0), data.graph, data.features)


NEW_NORM = """
from jgcn.models.layers.norm import Norm

class Centre(Norm):
    def __call__(self, h, node_mask, train):
        return h - h.mean(axis=0)

NORM = Centre
"""
USE = """
import jax, numpy as np, jgcn
from experiments.depth_sweep import COMMAND
data, nodes = jgcn.load_dataset("csbm:nodes=300:features=16:degree=3"), np.arange(3)
model = jgcn.GCN(1, 16, norm="centre")
variables = model.init(jax.random.key(0), data.graph, data.x)
h = data.graph.operator.to_scipy() @ data.features @ variables["params"]["first"]["kernel"]
found = model.apply(variables, data.graph, data.x, nodes=nodes)
np.testing.assert_allclose(found, np.maximum(h - h.mean(axis=0), 0)[nodes], atol=1e-6)
assert COMMAND.run(["--norm=none,centre", "--dry_run"]) == 0
"""


def test_a_new_norm_is_one_file_and_is_neither_fused_away_nor_given_some_rows(tmp_path):
    for package in ("jgcn", "experiments"):
        shutil.copytree(Path(jgcn.__file__).parents[1] / package, tmp_path / package)
    (tmp_path / "jgcn/models/norms/centre.py").write_text(NEW_NORM)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", USE], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
