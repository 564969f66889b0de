"""Propagation of the input features that is the same in every epoch, and so is done once."""

import dataclasses

import jax

from jgcn.ops.layer import Features


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Precomputed:
    """X, and Pˢᵗᵉᵖˢ·X for the `Executor` to use if a model asks for exactly that.

    Without `propagated` it is a query: the executor raises `FirstOperation` at a model's first.
    """

    features: Features
    propagated: jax.Array | None = None
    steps: int = dataclasses.field(default=0, metadata={"static": True})

    @property
    def shape(self) -> tuple[int, ...]:
        return self.features.shape

    @property
    def dtype(self) -> jax.numpy.dtype:
        return self.features.dtype


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Hops:
    """
    Attributes:
        table: [rows, depth + 1, features + 1]. Pˡ[X 1] from ℓ = 0, with a node's hops side by side.
        nodes: [rows]. Each one's index in the graph.
    """

    table: jax.Array
    nodes: jax.Array

    @property
    def dtype(self) -> jax.numpy.dtype:
        return self.table.dtype


class FirstOperation(Exception):
    """Ends the tracing of a query. The model starts by multiplying X by P `steps` times."""

    def __init__(self, steps: int) -> None:
        super().__init__(steps)
        self.steps = steps
