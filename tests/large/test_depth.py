"""Nested checkpointing, and what a run that does not fit is told."""

import re

import flax.linen as nn
import jax
import numpy as np
import pytest

import jgcn
from jgcn.common.errors import InputError
from jgcn.data.catalogue import Shape
from jgcn.models import layer_stack
from jgcn.models.registry import BUILT_IN
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.plan import make_plan
from jgcn.sweep.runner import Runner
from tests.large.test_hops import assert_alike, train
from tests.speed import slow_but

ARXIV = Shape(169_343, 2_484_941, 128, 40)
CASES = [
    ("resgcn:family=ogb", (12,)),
    ("dgcn", (7, 11)),
    *((name, (10,)) for name in BUILT_IN if name != "label_propagation"),
]


class Own(nn.Module):
    depth: int
    width: int
    num_classes: int
    remat: bool = False

    @nn.compact
    def __call__(self, graph, x, train):
        def layer(h, _):
            h = h + nn.tanh(nn.Dense(self.width)(jgcn.propagate(graph, h)))
            return h, h

        h, _ = layer_stack(self, layer, nn.Dense(self.width)(x), self.depth, remat=self.remat)
        return nn.Dense(self.num_classes)(h)


@pytest.mark.parametrize(("model", "depths"), slow_but(CASES[:2], CASES))
def test_nesting_changes_no_number(model, depths):
    data = jgcn.load_dataset("csbm:nodes=100:features=8")
    found, expected = (train(data, model, depths, epochs=3, remat=how) for how in ("nested", "off"))
    assert_alike(found, expected, 1e-4)


@pytest.mark.parametrize("model", [jgcn.GCNII, Own])
def test_memory_grows_with_the_root_of_the_depth(model):
    graph = jgcn.Graph.from_edges(np.arange(19_999), np.arange(1, 20_000), 20_000)
    x = jax.ShapeDtypeStruct((20_000, 16), np.float32)

    def states_held(depth):
        own = model(depth, 16, 2, remat="nested")
        variables = jax.eval_shape(lambda x: own.init(jax.random.key(0), graph, x, False), x)
        gradient = jax.jit(jax.grad(lambda v, graph, x: own.apply(v, graph, x, False).sum()))
        compiled = gradient.lower(variables, graph, x).compile()
        return compiled.memory_analysis().temp_size_in_bytes / (4 * x.size)

    assert states_held(420) < 4 * 20


def test_auto_nests_only_where_nothing_else_fits():
    runs = Grid(["resgcn"], [16, 1000], {"family": "ogb"}, [0]).runs()
    plan = make_plan(runs, ARXIV, Execution(memory_limit=5))
    assert {batch.depth: batch.remat for batch in plan.batches} == {16: False, 1000: "nested"}
    assert max(batch.bytes for batch in plan.batches) < 5e9


@pytest.mark.parametrize(
    ("model", "remat", "flag"), [("gcnii", "off", "remat"), ("jknet", "auto", "(partitions|width)")]
)
def test_a_refusal_names_flags_with_which_the_run_fits(model, remat, flag):
    data = jgcn.load_dataset("csbm:nodes=3000:features=8")

    def plan(remat=remat, **settings):
        runs = Grid([model], [40], settings, [0]).runs()
        return Runner(data, Execution(remat=remat, memory_limit=0.03)).plan(runs)

    with pytest.raises(InputError, match=f"It would fit with .*--{flag}=") as caught:
        plan()
    plan(**dict(re.findall(r"--(\w+)=(\w+)", str(caught.value))))
