"""The settings that all built-in models share. They are flags too, so this imports no JAX."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from jgcn.common.settings import COUNT, POSITIVE, RATE, declared, setting
from jgcn.models.families import EDGE_INPUTS, FAMILIES, FEATURE_SELECTIONS, RELATIONS, RESIDUALS
from jgcn.models.norms import NORMS

if TYPE_CHECKING:
    from jgcn.ops.dropout import Scalar


@dataclasses.dataclass(eq=False, repr=False)
class ModelConfig:
    """The fields of `GraphModel` that a sweep sets. A user's model gets those that it has."""

    depth: int = setting(dataclasses.MISSING, COUNT)
    width: int = setting(64, COUNT, "Hidden width.")
    num_classes: int | None = None
    _: dataclasses.KW_ONLY
    family: str = setting(
        "plain",
        FAMILIES,
        "plain: as the paper analyses the models; ogb: with batch norm, as in its Table 3; "
        "original: as each method's own paper has it; tuned: as in Luo et al.'s tuned GCN, SAGE "
        "and GAT.",
    )
    norm: str | None = setting(None, NORMS, "Each layer's norm. By default the family's.")
    residual: str | None = setting(
        None, RESIDUALS, "Each layer's skip connection. By default the family's."
    )
    feature_selection: str | None = setting(
        None,
        FEATURE_SELECTIONS,
        "gates: the stem multiplies each feature by a trained number, which weight decay takes to "
        "0 for features of little use.",
    )
    relations: str | None = setting(
        None,
        RELATIONS,
        "The operators that a layer sums over: by default the merged P, or else one for each "
        "direction, or for each type of edge and direction.",
    )
    edge_input: str | None = setting(
        None, EDGE_INPUTS, "columns: with relations, each layer also reads the edges' columns."
    )
    dropout: Scalar = setting(
        0.0,
        RATE,
        "Dropout rate, where the model's family has dropout.",
        sweep_default=0.5,
        traced=True,
    )
    input_dropout: Scalar = setting(
        0.0, RATE, "A further dropout on the input features.", traced=True
    )
    drop_edge_rate: Scalar = setting(
        0.0, RATE, "DropEdge: the share of edges dropped per epoch.", traced=True
    )
    pair_norm: str = setting("none", ("none", "pn", "pn_si", "pn_scs"), "PairNorm's mode.")
    pair_norm_scale: Scalar = setting(1.0, POSITIVE, "PairNorm's scale.", traced=True)


DEPTH = declared(ModelConfig)["depth"]
MODEL_SETTINGS = {name: one for name, one in declared(ModelConfig).items() if name != "depth"}
# These override the family's switch of the same name, and are None until they are given.
SWITCHES = ("norm", "residual", "feature_selection", "relations", "edge_input")
