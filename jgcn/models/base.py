"""The base of the built-in models: from a call to the model's `forward`."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.common import settings
from jgcn.common.errors import InputError
from jgcn.graph import Graph, SparseMatrix
from jgcn.models.config import SWITCHES, ModelConfig
from jgcn.models.families import Family
from jgcn.models.layers.drop_edge import DropEdge
from jgcn.models.layers.dropout import Dropout
from jgcn.models.layers.hop_ops import HopOps
from jgcn.models.layers.ops import Ops
from jgcn.models.roles import STANDARD_ROLES
from jgcn.ops import propagate
from jgcn.ops.dropout import is_off
from jgcn.ops.layer import Features, to_dense
from jgcn.ops.precomputed import FirstOperation, Hops, Precomputed

Forward = TypeVar("Forward", bound=Callable[..., Any])


def formula(forward: Forward) -> Forward:
    """Marks a `forward` in which nodes meet through `ops` alone, once per layer.

    That is what allows work on nodes far from those asked for to be skipped. A subclass that
    overrides `forward` does not inherit the promise.
    """
    forward.is_formula = True  # type: ignore[attr-defined]
    return nn.nowrap(forward)


def _traced(cls: type) -> list[str]:
    if not dataclasses.is_dataclass(cls):  # A mixin.
        return []
    return [name for name, declaration in settings.declared(cls).items() if declaration.traced]


class GraphModel(ModelConfig, nn.Module):
    """A built-in model. Settings of type `Scalar` may be traced.

    Attributes:
        depth: L, the number of multiplications by P.
        width: the hidden width.
        num_classes: the number of logits. None leaves out the last linear map, and so returns
            embeddings.
        family: "plain" (as the paper analyses the model), "ogb" (with biases and batch norm, as in
            its Table 3), "original" (as the method's own paper has it) or "tuned" (as Luo et al.
            tune it).
        norm: "none", "batch" or "layer", in place of the family's.
        residual: "none", "identity" or "linear", in place of the family's.
        feature_selection: "gates" multiplies each feature, in the stem, by a trained number.
        relations: "direction" or "types" gives a layer a term for each of `graph.relations`, and
            one for the node itself. `jgcn.data.graph_for` makes that graph.
        edge_input: "columns" adds a term for the edges' columns.
        dropout: the rate of δ in the model's formula.
        input_dropout: the rate of a further dropout on X.
        drop_edge_rate: the share of edges that DropEdge drops in each training call.
        pair_norm: "none", or PairNorm's mode: "pn", "pn_si" or "pn_scs".
        pair_norm_scale: PairNorm's s.
        remat: True stores less for the backward pass, and computes more. "nested" stores about
            2√L layers' states, and computes each layer twice.
        active_depth: may be traced. Makes the model act as one of this depth, at most `depth`.
        dtype: the type of the computation. By default, the wider of the input's and `param_dtype`.
        param_dtype: the type of the parameters.
    """

    _: dataclasses.KW_ONLY
    remat: bool | str = False
    active_depth: jax.Array | int | None = None
    dtype: Any = None
    param_dtype: Any = jnp.float32

    families: ClassVar[Mapping[str, Family]]
    parameter_roles: ClassVar[Mapping[str, str]] = STANDARD_ROLES
    sparse_input: ClassVar[bool] = True
    takes_relations: ClassVar[bool] = False
    # Each subclass gains the settings that it declares as traced.
    traced_settings: ClassVar[tuple[str, ...]] = ("active_depth", *_traced(ModelConfig))
    # Part of each run's id: raise it in a model whose numbers change.
    version: ClassVar[int] = 1

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        inherited = {name for base in cls.__bases__ for name in _traced(base)}
        new = [name for name in _traced(cls) if name not in inherited]
        cls.traced_settings = (*cls.traced_settings, *new)

    def __post_init__(self) -> None:
        settings.check_fields(self)
        if self.family not in self.families:
            raise InputError(
                f"{type(self).__name__} has no family {self.family!r}. "
                f"Give it one of: {', '.join(self.families)}."
            )
        is_merged = self.relations in (None, "merged")
        if not (is_merged or self.takes_relations):
            raise InputError(
                f"{type(self).__name__} has no term per operator. Give relations only to gcn, "
                f"resgcn, sage, gcnii, appnp and dgcn, as in gcn:relations={self.relations}."
            )
        if is_merged and self.edge_input == "columns":
            raise InputError("edge_input=columns needs relations=direction or types. Add one.")
        super().__post_init__()

    @nn.compact
    def __call__(
        self, graph: Graph, x: Features | Precomputed | Hops, train: bool = False, nodes: Any = None
    ) -> jax.Array:
        """Returns the logits, [nodes, num_classes].

        Args:
            graph: holds P.
            x: [nodes, features], dense or a `SparseMatrix`.
            train: turns on dropout and DropEdge (pass `rngs={"dropout": key}`), and batch
                statistics (pass `mutable=["batch_stats"]`).
            nodes: indices. Returns the rows of these nodes only, which saves work.
        """
        if isinstance(x, Hops):
            ops = Ops.of(self, graph, train, self._computing_type(x), None, None)
            return self.from_hops(HopOps(ops, x, nodes.nodes, self.has_stem()))
        if len(x.shape) != 2 or x.shape[0] != graph.num_nodes:
            raise ValueError(
                f"x must be [nodes, features]: P has shape {graph.operator.shape}, x has {x.shape}."
            )
        dtype, h = self._computing_type(x), x.features if isinstance(x, Precomputed) else x
        h = h if isinstance(h, SparseMatrix) else jnp.asarray(h, dtype)
        known = (graph, dataclasses.replace(x, features=h)) if isinstance(x, Precomputed) else None
        graph = DropEdge(self.drop_edge_rate)(graph, train)
        h = Dropout(self.input_dropout, name="input_dropout")(h, train)
        ops = Ops.of(self, graph, train, dtype, nodes, known)
        return ops.output(self.forward(ops, h))

    def forward(self, ops: Ops, x: Features) -> jax.Array:
        raise NotImplementedError

    def from_hops(self, on: HopOps) -> jax.Array:
        """What `forward` gives, in a model that is linear up to its last propagation."""
        raise NotImplementedError

    @nn.nowrap
    def couplings(self) -> list[str]:
        """What keeps a model with a `from_hops` from being linear up to its last propagation."""
        family = self.switches()
        is_linear = family.stem in (None, "linear") and not family.dropout_at
        found = {
            f"family={self.family}": not is_linear,
            f"norm={family.norm}": is_linear and family.norm != "none",
            "pair_norm": self.pair_norm != "none",
            "relations": family.relations != "merged",
            "input_dropout": not is_off(self.input_dropout),
            "drop_edge_rate": not is_off(self.drop_edge_rate),
        }
        return [name for name, is_on in found.items() if is_on]

    @nn.nowrap
    def has_stem(self) -> bool:
        return self.switches().stem is not None

    @nn.nowrap
    def switches(self) -> Family:
        """The family's row, with what this model's settings override."""
        given = {name: getattr(self, name) for name in SWITCHES}
        return self.families[self.family]._replace(**{k: v for k, v in given.items() if v})

    @nn.nowrap
    def precompute(self, graph: Graph, x: Features) -> Features | Precomputed:
        """Does, once, the propagation that nothing random or learned precedes.

        Pass the result in place of `x`, with the same graph.
        """

        def start(graph: Graph, x: Features) -> None:
            key = jax.random.key(0)
            self.init({"params": key, "dropout": key}, graph, Precomputed(x), True)

        steps = 0
        if type(self).__call__ is GraphModel.__call__:  # An override may expect an array.
            try:
                jax.eval_shape(start, graph, x)
            except FirstOperation as first:
                steps = first.steps
        if not steps:
            return x
        return Precomputed(x, propagate(graph, to_dense(x, self._computing_type(x)), steps), steps)

    @nn.nowrap
    def _computing_type(self, x: Any) -> Any:
        given = jax.dtypes.canonicalize_dtype(x.dtype)
        return self.dtype or jnp.result_type(given, self.param_dtype)
