"""A model's layers in evaluation mode as affine maps, read off the layers that it really ran.

`jgcn.theory` bounds over-smoothing with them. A layer has none if its formula does anything that
its `Layer` descriptions do not show, or uses a norm or an activation that is not known here.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.graph import Graph
from jgcn.ops.executor import Step
from jgcn.ops.layer import BatchNormalization, Layer

_COLLECTION = "jgcn_affine_maps"
_KNOWN = {"bias", "norms", "activation", "residual"}


class AffineMap(NamedTuple):
    """H -> (α·P·H + (1 − α)·anchor)·kernel·diag(gain) + shift, then perhaps ReLU, plus a skip.

    What the layer lacks is None. The skip adds the layer's own input.
    """

    alpha: Any
    anchor: Any
    kernel: Any
    gain: Any
    shift: Any
    skip: Any


class LayerMaps(NamedTuple):
    """From a layer's input to the next layer's, and to Hˡ. Leaves have a leading layer axis."""

    to_next: tuple[AffineMap, ...]
    to_hidden: tuple[AffineMap, ...]


def read(
    model: nn.Module, variables: Mapping[str, Any], graph: Graph, x: Any
) -> tuple[Any, list[LayerMaps] | None]:
    """Returns H⁰, and the maps of each stretch of like layers, or None unless all have them."""
    asked = {**variables, _COLLECTION: {"wanted": True}}
    _, sown = model.apply(asked, graph, x, False, mutable=[_COLLECTION])
    if not (stretches := sown[_COLLECTION].get("stretches")):
        return x, None
    inputs, outputs, maps = zip(*stretches, strict=True)
    joined = all(a is b for a, b in zip(outputs[:-1], inputs[1:], strict=True))
    return inputs[0], list(maps) if joined and None not in maps else None


def are_wanted(model: nn.Module) -> bool:
    return model.has_variable(_COLLECTION, "wanted")


def of_layer(model: nn.Module, steps: Sequence[Step], carry: Any, new: Any, hidden: Any) -> Any:
    if not are_wanted(model):
        return None
    chains = [_chain(steps, _state(carry), end) for end in (_state(new), hidden)]
    return None if None in chains else LayerMaps(*chains)


def sow(model: nn.Module, carry: Any, new: Any, maps: LayerMaps | None) -> None:
    if are_wanted(model):
        model.sow(_COLLECTION, "stretches", (_state(carry), _state(new), maps))


def _state(carry: Any) -> Any:
    """A decoupled model also carries its sum."""
    return carry[0] if isinstance(carry, tuple) else carry


def _chain(steps: Sequence[Step], start: Any, end: Any) -> Any:
    maps = []
    while end is not start:
        layer = next((step.layer for step in steps if step.output is end), None)
        if layer is None or not _is_affine(layer, start):
            return None
        maps.append(_as_map(layer))
        end = layer.terms[0].inputs
    return tuple(reversed(maps))


def _is_affine(layer: Layer, start: Any) -> bool:
    (_, aggregation, _), *others = layer.terms
    return (
        layer.parts <= _KNOWN
        and not others
        and not (aggregation and aggregation.attention)
        and layer.activation in (None, jax.nn.relu)
        and [type(norm) for norm in layer.norms] in ([], [BatchNormalization])
        and (layer.residual is None or layer.residual is start)
    )


def _as_map(layer: Layer) -> AffineMap:
    ((_, aggregation, kernel),) = layer.terms
    _, anchor, alpha, _ = aggregation or (None,) * 4
    gain, shift = None, None if layer.bias is None else layer.bias[0]
    norm: Any
    for norm in layer.norms:
        gain = norm.gain
        shift = ((0 if shift is None else shift) - norm.mean) * gain + norm.offset
    skip = None if layer.residual is None else jnp.ones(())
    return AffineMap(alpha, anchor, kernel, gain, shift, skip)
