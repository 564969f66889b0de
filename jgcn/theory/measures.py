"""The table of named measures of one layer's states."""

import dataclasses
import functools
import types
from collections.abc import Callable, Mapping

import jax
from jax.typing import ArrayLike

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.theory._scaling import States, frobenius, real_rows
from jgcn.theory.geometry import (
    class_distances,
    effective_rank,
    mean_average_distance,
    numerical_rank,
)
from jgcn.theory.subspace import Subspace, dirichlet_energy, subspace_distance

MAX_COMPARED_NODES = 1024


@dataclasses.dataclass(frozen=True)
class Measure:
    """A scalar function of one layer's states. All are called alike, and run under `jit`.

    Attributes:
        function: takes (graph, h), and what the flags below say.
        description: a phrase for a legend or a help text.
        spectral: whether it needs a symmetric P, and takes `subspace`.
        needs_labels: whether it takes `labels` and `nodes`.
        scale_free: whether multiplying H by a constant leaves it unchanged.
    """

    function: Callable[..., jax.Array]
    description: str
    spectral: bool = False
    needs_labels: bool = False
    scale_free: bool = True

    def __call__(
        self,
        graph: Graph,
        h: States,
        labels: ArrayLike | None = None,
        nodes: ArrayLike | None = None,
        subspace: Subspace | None = None,
    ) -> jax.Array:
        """Measures H of shape [nodes, width], reading the labels of `nodes` alone."""
        if self.spectral:
            return self.function(graph, h, subspace=subspace)
        if not self.needs_labels:
            return self.function(graph, h)
        if labels is None or nodes is None:
            raise InputError(
                f"The {self.description} needs labels. Pass labels, and as nodes those whose "
                "labels it may read, such as the training nodes."
            )
        return self.function(graph, h, labels, nodes)


def _norm(graph: Graph, h: States) -> jax.Array:
    return frobenius(real_rows(graph, h))


def _class_distance(
    which: int, graph: Graph, h: States, labels: ArrayLike, nodes: ArrayLike
) -> jax.Array:
    return class_distances(graph, h, labels, nodes, max_nodes=MAX_COMPARED_NODES)[which]


MEASURES: Mapping[str, Measure] = types.MappingProxyType(
    {
        "norm": Measure(_norm, "Frobenius norm", scale_free=False),
        "subspace_distance": Measure(
            subspace_distance,
            "distance to the over-smoothed subspace",
            spectral=True,
            scale_free=False,
        ),
        "relative_subspace_distance": Measure(
            functools.partial(subspace_distance, relative=True),
            "distance to the over-smoothed subspace, over the norm",
            spectral=True,
        ),
        "dirichlet_energy": Measure(
            dirichlet_energy, "Dirichlet energy", spectral=True, scale_free=False
        ),
        "relative_dirichlet_energy": Measure(
            functools.partial(dirichlet_energy, relative=True),
            "Dirichlet energy, over the squared norm",
            spectral=True,
        ),
        "mad_neighbors": Measure(mean_average_distance, "mean cosine distance to neighbours"),
        "mad_all": Measure(
            functools.partial(mean_average_distance, over="all"),
            "mean cosine distance to all nodes",
        ),
        "numerical_rank": Measure(numerical_rank, "numerical (stable) rank"),
        "effective_rank": Measure(effective_rank, "effective rank"),
        "within_class_distance": Measure(
            functools.partial(_class_distance, 0), "distance within classes", needs_labels=True
        ),
        "between_class_distance": Measure(
            functools.partial(_class_distance, 1), "distance between classes", needs_labels=True
        ),
    }
)
