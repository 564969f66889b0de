"""What a layer sums over when it keeps a graph's relations apart."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.models.families import Family
from jgcn.models.layers.linear import Linear
from jgcn.ops.layer import Term
from jgcn.ops.propagation import column_sums, receives


class Relations(NamedTuple):
    """What all layers of one call share.

    Attributes:
        present: [nodes, 1 + operators]. A 1 for a node's own state, and for each that reaches it.
        edge_input: [nodes, operators × columns]. Each operator's product with its edges' columns.
    """

    present: jax.Array
    edge_input: jax.Array | None

    @classmethod
    def of(cls, graph: Graph, family: Family, dtype: Any) -> Relations | None:
        if family.relations == "merged":
            return None
        graphs, has_input = operators(graph), family.edge_input == "columns"
        if not graphs or (has_input and graphs[0].columns is None):
            raise InputError(
                f"A model with relations={family.relations!r} needs a graph that has them. Pass "
                "it jgcn.data.graph_for(data, model)."
            )
        present = jnp.stack([jnp.ones(graph.num_nodes), *map(receives, graphs)], 1, dtype=dtype)
        return cls(present, jnp.hstack([*map(column_sums, graphs)], dtype) if has_input else None)

    def edge_terms(self, name: str, width: int, param_dtype: Any) -> tuple[Term, ...]:
        """Σᵣ Pᵣ·Eᵣ·Uᵣ, with new weights, if the model reads the edges' columns."""
        if (sums := self.edge_input) is None:
            return ()
        linear = Linear(sums.shape[1], width, None, False, sums.dtype, param_dtype, name=name)
        return (Term(sums, kernel=linear()[0]),)


def operators(graph: Graph) -> list[Graph]:
    """In the order of their names, which is that of a layer's weights."""
    return [graph.relations[name] for name in sorted(graph.relations)]
