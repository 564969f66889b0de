"""Each row's cross-entropy and predicted class. On a CPU, XLA would read the logits six times."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad
from jax.interpreters.batching import bdim_at_front, primitive_batchers

from jgcn.ops import primitive
from jgcn.ops.kernels import library

_LEAST_CELLS = 2**17  # Of the logits. Fewer gain nothing.


def scored(logits: jax.Array, labels: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Of logits [n, classes]. A tie goes to the first class."""
    is_large = logits.size >= _LEAST_CELLS and logits.dtype == jnp.float32
    is_sharded = jax.typeof(logits).sharding.mesh.size > 1  # The kernel would gather the shards.
    if is_large and not is_sharded and jax.default_backend() == "cpu" and library.has_dense():
        losses, predicted, *_ = _scored.bind(logits, labels.astype(jnp.int32))
        return losses, predicted
    losses = -jnp.where(_truth(logits, labels), jax.nn.log_softmax(logits), 0).sum(axis=-1)
    return losses, jnp.argmax(logits, axis=-1).astype(jnp.int32)


def _truth(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return labels[..., None] == jax.lax.broadcasted_iota(jnp.int32, logits.shape, logits.ndim - 1)


def _plain(logits: jax.Array, labels: jax.Array) -> list[jax.Array]:
    """Also the two numbers by which a row's logits exceed their log-probabilities."""
    largest = logits.max(axis=-1)
    shifted = logits - largest[..., None]
    log_totals = jnp.log(jnp.exp(shifted).sum(axis=-1))
    losses = log_totals - jnp.where(_truth(logits, labels), shifted, 0).sum(axis=-1)
    return [losses, jnp.argmax(logits, axis=-1).astype(jnp.int32), largest, log_totals]


def _shapes(logits: Any, labels: Any) -> list[tuple[Any, Any]]:
    return [(labels.shape, np.dtype(name)) for name in ("f4", "i4", "f4", "f4")]


def _kernel(*operands: jax.Array) -> list[jax.Array]:
    results = [jax.ShapeDtypeStruct(*one) for one in _shapes(*operands)]
    return list(library.call("softmax_scores", results)(*operands))


def _jvp(operands: Any, tangents: Any) -> Any:
    """The shift by the largest logit changes no probability, and counts as a constant."""
    results = _, predicted, largest, log_totals = _scored.bind(*operands)
    probabilities = jnp.exp(operands[0] - largest[..., None] - log_totals[..., None])
    slopes = probabilities - _truth(*operands), probabilities
    of_losses, of_totals = ((own * tangents[0]).sum(axis=-1) for own in slopes)
    unmoved = (ad.Zero(jax.typeof(one).to_tangent_aval()) for one in (predicted, largest))
    return results, [of_losses, *unmoved, of_totals]


def _batched(operands: Any, axes: Any) -> Any:
    size = next(a.shape[axis] for a, axis in zip(operands, axes, strict=True) if axis is not None)
    stacked = (bdim_at_front(a, axis, size) for a, axis in zip(operands, axes, strict=True))
    return _scored.bind(*stacked), [0] * 4


_scored = primitive.define("jgcn_softmax_scores", _shapes, _plain, _kernel)
ad.primitive_jvps[_scored], primitive_batchers[_scored] = _jvp, _batched
