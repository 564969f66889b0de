"""The symbols of a model's formula on precomputed hops. They read the variables of `forward`."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from jgcn.models.layers.dropout import Dropout
from jgcn.models.layers.ops import Ops
from jgcn.models.layers.stack import scan_layers
from jgcn.ops.dropout import Scalar
from jgcn.ops.layer import matmul
from jgcn.ops.precomputed import Hops


@dataclasses.dataclass(frozen=True)
class HopOps:
    """What a model's `from_hops` is written in, for some `rows` of the table.

    Attributes:
        has_stem: whether S⁰ is a linear map of X, and not X itself. Sˡ is Pˡ·S⁰.
    """

    ops: Ops
    hops: Hops
    rows: jax.Array
    has_stem: bool

    @property
    def width(self) -> int:
        """Of Sˡ."""
        return self.ops.model.width if self.has_stem else self._features

    def sum(self, kernels: jax.Array, first: Any, rectifies: bool = False) -> jax.Array:
        """Σₖ σ(Sᶠⁱʳˢᵗ⁺ᵏ · kernels[k]). The stem goes into the kernels, which are small."""
        if self.has_stem:
            shape = self._features, self.width
            stem = jnp.vstack(self.ops.weights("stem", shape, self.ops.family.outer_bias))
            kernels = matmul(stem[None], kernels)
        else:
            kernels = jnp.pad(kernels, ((0, 0), (0, 1), (0, 0)))
        kernels = kernels.astype(self.ops.dtype)
        return self.ops.executor.sum_over(self.hops, self.rows, kernels, first, rectifies)

    def layer_kernels(self, beta: jax.Array) -> jax.Array:
        """[L, width, width]: βₗWₗ + (1 − βₗ)I."""

        def layer(_: None, number: jax.Array) -> tuple[None, jax.Array]:
            return None, self.ops.weights("conv", (self.width,) * 2, None, beta[number - 1])[0]

        return scan_layers(self.ops.model, layer, None, len(beta), 1, None, None)[1]

    def head_weights(self) -> tuple[jax.Array, jax.Array]:
        shape = self.width, self.ops.model.num_classes
        return self.ops.weights("head", shape, self.ops.family.outer_bias)

    def dropout(self, h: jax.Array, rate: Scalar, name: str) -> jax.Array:
        """With the mask that these nodes have in the whole graph."""
        return Dropout(rate, name=name)(h, self.ops.train, self.hops.nodes[self.rows])

    @property
    def _features(self) -> int:
        return self.hops.table.shape[2] - 1
