"""Reads H⁰, and the size of each layer's affine map, from a built-in model's variables.

In evaluation mode a kernel, its identity mapping, its bias and the batch norm after it are one
affine map. Only that map and P can lengthen d_M, since ReLU never does.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.graph import Graph
from jgcn.models.appnp import APPNP
from jgcn.models.dgcn import DGCN, LinearDGCN
from jgcn.models.gcn import GCN
from jgcn.models.gcnii import GCNII
from jgcn.models.norms import BatchNorm
from jgcn.models.resgcn import ResGCN
from jgcn.models.sgc import SGC
from jgcn.theory._scaling import States, frobenius, product, real_rows, spectral_norm

Tree = Mapping[str, Any]

_RULES = {
    GCN: "gcn",
    SGC: "gcn",
    ResGCN: "resgcn",
    APPNP: "gcnii",
    GCNII: "gcnii",
    DGCN: "dgcn",
    LinearDGCN: "dgcn",
}


class Affine(NamedTuple):
    """Consecutive layers of one rule, with ‖W‖₂ and ‖b‖₂ of each one's map H·W + b, as [layers]."""

    rule: str
    gain: jax.Array
    shift: jax.Array


def anatomy(model: Any, variables: Tree, graph: Graph, x: States) -> tuple[jax.Array, list[Affine]]:
    """Returns H⁰ and the layers, of which there are none where no bound is known."""
    x = real_rows(graph, x, "x")
    # A subclass may compute anything, so only the exact types count.
    if type(model) not in _RULES:
        return x, []
    params, statistics = variables.get("params", {}), variables.get("batch_stats", {})
    start = _start(model, params, statistics, x)
    if model.pair_norm != "none" or model.active_depth is not None:
        return start, []

    def outside_the_stack(conv: Tree | None, norm: Tree | None) -> Affine:
        gain, shift = _sizes(conv, norm, statistics.get("bn"), None)
        return Affine("gcn", gain[None], shift[None])

    first = [outside_the_stack(params["first"], params.get("bn"))] if "first" in params else []
    ends_in_conv = type(model) is GCN and model.family != "plain"
    last = [outside_the_stack(params.get("last"), None)] if ends_in_conv else []
    count = model.depth - len(first) - len(last)
    if not count:
        return start, first + last
    stack, running = params.get("layers", {}), statistics.get("layers", {})
    gain, shift = jax.vmap(_sizes, axis_size=count)(
        stack.get("conv"), stack.get("bn"), running.get("bn"), _betas(model, params)
    )
    return start, [*first, Affine(_RULES[type(model)], gain, shift), *last]


def _start(model: Any, params: Tree, statistics: Tree, x: jax.Array) -> jax.Array:
    if "stem" not in params:
        return x
    h = product(x, params["stem"]["kernel"]) + params["stem"].get("bias", 0)
    if type(model) is DGCN and model.family == "ogb":
        gain, shift = _batch_norm(params["bn"], statistics["bn"])
        return nn.relu(h * gain + shift)
    if type(model) in (APPNP, GCNII) and model.family != "plain":
        h = nn.relu(h)
    if type(model) is APPNP and model.family == "original" and model.num_classes:
        h = product(h, params["head"]["kernel"])
    return h


def _betas(model: Any, params: Tree) -> jax.Array | None:
    if type(model) in (DGCN, LinearDGCN):
        return model.gates(params)[1]
    if type(model) is not GCNII:
        return None
    if model.kernel_weight is not None:
        return jnp.full(model.depth, model.kernel_weight)
    return jnp.log1p(model.identity_decay / jnp.arange(1, model.depth + 1))


def _batch_norm(norm: Tree, running: Tree) -> tuple[jax.Array, jax.Array]:
    gain = norm["scale"] * jax.lax.rsqrt(running["var"] + BatchNorm.epsilon)
    return gain, norm["offset"] - running["mean"] * gain


def _sizes(
    conv: Tree | None, norm: Tree | None, running: Any, beta: jax.Array | None
) -> tuple[jax.Array, jax.Array]:
    gain, shift = (jnp.ones(1), jnp.zeros(1)) if norm is None else _batch_norm(norm, running)
    if conv is None:
        return jnp.abs(gain).max(), frobenius(shift)
    kernel, bias = conv["kernel"], conv.get("bias", 0)
    if beta is not None:
        kernel, bias = beta * kernel + (1 - beta) * jnp.eye(*kernel.shape), beta * bias
    return spectral_norm(kernel * gain), frobenius(bias * gain + shift)
