"""The fields that all built-in models share, and the call that leads to each one's `forward`."""

import dataclasses
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn import options
from jgcn.errors import InputError
from jgcn.graph import Graph
from jgcn.models.drop_edge import DropEdge
from jgcn.models.dropout import Dropout, Scalar, is_off
from jgcn.models.ops import Input, Ops, Propagated, Targets
from jgcn.propagation import propagate
from jgcn.sparse import SparseMatrix


class GraphModel(nn.Module):
    """A built-in model. Settings of type `Scalar` may be traced.

    Attributes:
        depth: L, the number of multiplications by P.
        width: the hidden width.
        num_classes: the number of logits. None leaves out the last linear map, and so returns
            embeddings.
        family: "plain" (as the paper analyses the model), "ogb" (with biases and batch norm, as in
            its Table 3) or "original" (as the method's own paper has it).
        dropout: the rate of δ in the model's formula.
        input_dropout: the rate of a further dropout on X.
        drop_edge_rate: the share of edges that DropEdge drops in each training call.
        pair_norm: "none", or PairNorm's mode: "pn", "pn_si" or "pn_scs".
        pair_norm_scale: PairNorm's s.
        remat: stores less for the backward pass, and computes more.
        active_depth: may be traced. Makes the model act as one of this depth, at most `depth`.
        dtype: the type of the computation. By default, the wider of the input's and `param_dtype`.
        param_dtype: the type of the parameters.
    """

    depth: int
    width: int = 64
    num_classes: int | None = None
    _: dataclasses.KW_ONLY
    family: str = "plain"
    dropout: Scalar = 0.0
    input_dropout: Scalar = 0.0
    drop_edge_rate: Scalar = 0.0
    pair_norm: str = "none"
    pair_norm_scale: Scalar = 1.0
    remat: bool = False
    active_depth: jax.Array | int | None = None
    dtype: Any = None
    param_dtype: Any = jnp.float32

    families: ClassVar[tuple[str, ...]] = options.FAMILIES
    traced_settings: ClassVar[tuple[str, ...]] = (
        *("dropout", "input_dropout", "drop_edge_rate", "pair_norm_scale"),
        *("propagation_weight", "identity_decay", "kernel_weight", "hop_prior", "active_depth"),
    )
    # Part of each run's identity: raise it in a model whose numbers change.
    version: ClassVar[int] = 1

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            options.check(field.name, getattr(self, field.name))
        if self.family not in self.families:
            raise InputError(
                f"{type(self).__name__} has no family {self.family!r}. "
                f"Give it one of: {', '.join(self.families)}."
            )
        super().__post_init__()

    @nn.compact
    def __call__(
        self, graph: Graph, x: Input, train: bool = False, nodes: jax.Array | Targets | None = None
    ) -> jax.Array:
        """Returns the logits, [nodes, num_classes].

        Args:
            graph: holds P.
            x: [nodes, features], dense or a `SparseMatrix`.
            train: turns on dropout and DropEdge (pass `rngs={"dropout": key}`), and batch
                statistics (pass `mutable=["batch_stats"]`).
            nodes: indices. Returns the rows of these nodes only, which saves work.
        """
        if len(x.shape) != 2 or x.shape[0] != graph.num_nodes:
            raise ValueError(
                f"x must be [nodes, features]: P has shape {graph.operator.shape}, x has {x.shape}."
            )
        dtype = self._computing_type(x)
        if not isinstance(x, SparseMatrix | Propagated):
            x = jnp.asarray(x, dtype)
        graph = DropEdge(self.drop_edge_rate)(graph, train)
        x = Dropout(self.input_dropout, name="input_dropout")(x, train)
        return self.forward(Ops.of(self, graph, train, nodes, dtype), x)

    def forward(self, ops: Ops, x: Input) -> jax.Array:
        raise NotImplementedError

    @nn.nowrap
    def precompute(self, graph: Graph, x: Input) -> Input:
        """Does, once, the propagation that nothing random or learned precedes.

        Pass the result in place of `x`, with the same graph.
        """
        steps = self.leading_steps(isinstance(x, SparseMatrix))
        if not (steps and is_off(self.input_dropout) and is_off(self.drop_edge_rate)):
            return x
        dense = Ops.dense(x, self._computing_type(x))
        return Propagated(propagate(graph, dense, steps))

    @nn.nowrap
    def leading_steps(self, sparse: bool) -> int:
        """How many multiplications by P are worth doing ahead, for sparse or dense features."""
        return 0

    @nn.nowrap
    def _computing_type(self, x: Input) -> Any:
        given = jax.dtypes.canonicalize_dtype(x.dtype)
        return self.dtype or jnp.result_type(given, self.param_dtype)
