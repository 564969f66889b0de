"""The built-in models' layer as a Flax module, for users' own models."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.common import settings
from jgcn.common.errors import InputError
from jgcn.graph import Graph, SparseMatrix
from jgcn.models.families import RESIDUALS
from jgcn.models.layers.dropout import Dropout
from jgcn.models.layers.linear import GraphLinear
from jgcn.models.layers.norm import describe_norm
from jgcn.models.norms import NORMS
from jgcn.ops.dropout import Scalar
from jgcn.ops.executor import Executor
from jgcn.ops.layer import Aggregation, Features, Layer


class Block(nn.Module):
    """dropout(activation(norm(P·H·W + b))) + H: one graph layer, fused where the built-in ones are.

    Attributes:
        width: of the output.
        aggregate: whether to multiply by P.
        norm: "none", "batch" or "layer". In training, batch norm needs `mutable=["batch_stats"]`.
        residual: "identity" adds H, which must have this width. "linear" adds a learned map of H
            before the norm. Or "none".
        activation: any function, or None. Only ReLU is fused.
        dropout: the rate, which may be traced. In training it draws on the `dropout` stream.
        use_bias: whether there is a b. W and b start as U(±1/√fan-in), as in PyTorch.
        dtype: the type of the computation. By default, the wider of the input's and `param_dtype`.
        param_dtype: the type of the parameters.

    >>> graph, h = Graph.from_edges([0, 1], [1, 2], 3), jnp.ones((3, 16))
    >>> block = Block(16, norm="batch", residual="identity")
    >>> block.apply(block.init(jax.random.key(0), graph, h), graph, h).shape
    (3, 16)
    """

    width: int = settings.setting(dataclasses.MISSING, settings.COUNT)
    _: dataclasses.KW_ONLY
    aggregate: bool = True
    norm: str = settings.setting("none", NORMS)
    residual: str = settings.setting("none", RESIDUALS)
    activation: Callable[[jax.Array], jax.Array] | None = nn.relu
    dropout: Scalar = settings.setting(0.0, settings.RATE)
    use_bias: bool = True
    dtype: Any = None
    param_dtype: Any = jnp.float32

    def __post_init__(self) -> None:
        settings.check_fields(self)
        super().__post_init__()

    @nn.compact
    def __call__(self, graph: Graph, h: Features, train: bool = False) -> jax.Array:
        """[nodes, any width], dense or a `SparseMatrix` -> [nodes, width]."""
        if len(h.shape) != 2 or h.shape[0] != graph.num_nodes:
            raise ValueError(
                f"h must be [nodes, width]: P has shape {graph.operator.shape}, h has {h.shape}."
            )
        given = jax.dtypes.canonicalize_dtype(h.dtype)
        dtype = self.dtype or jnp.result_type(given, self.param_dtype)
        sparse, skips = isinstance(h, SparseMatrix), self.residual == "identity"
        if skips and (sparse or h.shape[1] != self.width):
            raise InputError(
                f"A residual needs a dense input of width {self.width}, got shape {h.shape}. Put a "
                "Block without a residual before this one."
            )
        inputs: Any = h if sparse else jnp.asarray(h, dtype)
        bias = "uniform" if self.use_bias else None
        options = bias, False, dtype, self.param_dtype
        linear = GraphLinear(
            h.shape[1], self.width, *options, skip=self.residual == "linear", name="conv"
        )
        weights = linear(own=inputs)
        layer = Layer(
            weights.terms(inputs, Aggregation(graph) if self.aggregate else None, own=inputs),
            bias=weights.bias,
            norms=describe_norm(self.norm, self.width, self.param_dtype, graph.node_mask, train),
            activation=self.activation,
            dropout=Dropout(self.dropout).mask(train),
            residual=inputs if skips else None,
        )
        return Executor.of(graph, dtype, in_plain_jax=self.is_initializing()).run(layer)
