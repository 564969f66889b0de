"""A family is a row of switches. Each model has a table of them, made from the rows here."""

from typing import NamedTuple

FAMILIES = ("plain", "ogb", "original", "tuned")
RESIDUALS = ("none", "identity", "linear")
FEATURE_SELECTIONS = ("none", "gates")
RELATIONS = ("merged", "direction", "types")
EDGE_INPUTS = ("none", "columns")


class Family(NamedTuple):
    """How a model's formula is filled in.

    Attributes:
        norm: one of `jgcn.models.norms.NORMS`.
        residual: "identity" adds a layer's input to its output, and "linear" adds a learned map of
            it before the norm. Or "none".
        bias: how each layer's bias starts: "uniform", "zero", or None for no bias.
        glorot: whether the layers' kernels start as Glorot's, and not as PyTorch's.
        dropout_at: where δ falls, of "input", "stem", "layer", "edges" and "head".
        stem: what makes H⁰ from X: "linear", "relu" (linear, then σ), "layer" (linear, then
            δσ norm), or None where H⁰ = X. "labels" where H⁰ is the labels.
        outer_bias: how the biases of the stem and the head start.
        logits: what gives them: the "head" after the layers, the "last_layer" itself, or
            "head_first", a head before the layers.
        activation: σ, by its name in `jax.nn`.
        feature_selection: "gates" gives the stem a trained factor for each feature. Or "none".
        relations: "merged" for P alone. Otherwise a layer has a term for each of the graph's.
        edge_input: "columns" gives each layer a term for the edges' columns. Or "none".
    """

    norm: str = "none"
    residual: str = "none"
    bias: str | None = None
    glorot: bool = False
    dropout_at: tuple[str, ...] = ("layer",)
    stem: str | None = None
    outer_bias: str | None = "uniform"
    logits: str = "head"
    activation: str = "relu"
    feature_selection: str = "none"
    relations: str = "merged"
    edge_input: str = "none"


PLAIN = Family()
OGB = Family(norm="batch", bias="uniform")
ORIGINAL = Family(dropout_at=("input", "layer"))
TUNED = Family(bias="zero", glorot=True)


def with_stem(row: Family, family: str) -> Family:
    """Starts from a linear map of X, which the family `tuned` follows by δ."""
    return row._replace(
        stem="linear", dropout_at=(*row.dropout_at, *["stem"] * (family == "tuned"))
    )
