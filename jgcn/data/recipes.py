"""The small languages of `--split`, `--synthetic_features` and `--dataset=csbm:...`."""

import dataclasses
import math
import os
from typing import NamedTuple

from jgcn.common.errors import InputError, check_choice

DEFAULT_FRACTIONS = (0.6, 0.2, 0.2)
DEGREE_BINS = 15


class SplitRecipe(NamedTuple):
    kind: str
    sizes: tuple[float, ...] = ()
    column: str | None = None
    path: str | None = None

    def __str__(self) -> str:
        sizes = "/".join(f"{size:.10g}" for size in self.sizes)
        return self.path or ":".join(part for part in (self.kind, self.column, sizes) if part)


def parse_split(text: str | os.PathLike[str]) -> SplitRecipe:
    text = str(text)
    kind, _, rest = text.strip().partition(":")
    if text.lower().endswith(".npz") and kind != "time":
        return SplitRecipe("file", path=text)
    kinds = ("auto", "public", "full", "random", "per_class", "folds", "time", "tuned", "FILE.npz")
    check_choice("--split", kind, kinds)
    if kind == "random":
        return SplitRecipe(kind, _fractions(rest, text))
    if kind == "time":
        column, _, fractions = rest.partition(":")
        if not column:
            raise InputError(f"--split={text} names no column. Write it like time:year.")
        return SplitRecipe(kind, _fractions(fractions, text), column)
    if kind == "folds":
        if not (rest or "10").isdecimal() or not 3 <= float(rest or 10) <= 1000:
            raise InputError(f"--split={text} needs 3 to 1,000 folds. Write it like folds:10.")
        return SplitRecipe(kind, (int(rest or 10),))
    if kind == "per_class":
        counts = (rest or "20/500/1000").split("/")
        are_counts = len(counts) == 3 and all(c.isdecimal() and float(c) < 2**31 for c in counts)
        if not are_counts or not int(counts[0]):
            raise InputError(
                f"--split={text} needs three counts: training nodes per class, above 0, "
                "validation nodes and test nodes. Write it like per_class:20/500/1000."
            )
        return SplitRecipe(kind, tuple(map(int, counts)))
    if rest:
        raise InputError(f"--split={kind} takes no options. Remove ':{rest}'.")
    return SplitRecipe(kind)


def _fractions(part: str, text: str) -> tuple[float, ...]:
    try:
        fractions = tuple(map(float, part.split("/"))) if part else DEFAULT_FRACTIONS
    except ValueError:
        fractions = ()
    are_shares = len(fractions) == 3 and all(f >= 0 for f in fractions) and fractions[0] > 0
    if not are_shares or sum(fractions) > 1 + 1e-9:
        raise InputError(
            f"--split={text} needs three fractions that add up to at most 1, for training (above "
            "0), validation and test. Write them like 0.6/0.2/0.2."
        )
    return fractions


class FeatureRecipe(NamedTuple):
    kind: str
    width: int


def parse_features(text: str, num_nodes: int = 0) -> FeatureRecipe:
    kind, _, rest = text.strip().partition(":")
    widths = {"random": 128, "degree": DEGREE_BINS + 1, "constant": 1, "identity": num_nodes}
    check_choice("--synthetic_features", kind, widths)
    if not rest:
        return FeatureRecipe(kind, widths[kind])
    if kind != "random":
        raise InputError(f"--synthetic_features={kind} takes no options. Remove ':{rest}'.")
    if not rest.isdecimal() or not 0 < float(rest) < 2**31:
        raise InputError(f"--synthetic_features={text} needs a positive width, as in random:128.")
    return FeatureRecipe(kind, int(rest))


@dataclasses.dataclass(frozen=True)
class CsbmRecipe:
    """The contextual stochastic block model, by default as in the paper's notebook.

    Attributes:
        degree: the mean degree d.
        epsilon: how far the signal lies above the threshold of detection.
        phi: from -1 to 1. At 0 all signal is in the features, and at 1 or -1 all is in the edges.
            Below 0, edges mostly join different classes.
    """

    nodes: int = 800
    features: int = 1000
    degree: float = 5.0
    epsilon: float = 3.25
    phi: float = 0.5
    seed: int = 0

    @property
    def edge_probabilities(self) -> tuple[float, float]:
        """(d ± λ√d) / n: within a class, and between the classes."""
        gap = math.sqrt((1 + self.epsilon) * self.degree) * math.sin(self.phi * math.pi / 2)
        return (self.degree + gap) / self.nodes, (self.degree - gap) / self.nodes

    @property
    def mu(self) -> float:
        scale = math.sqrt((1 + self.epsilon) * self.nodes / self.features)
        return scale * math.cos(self.phi * math.pi / 2)


def parse_csbm(text: str) -> CsbmRecipe:
    ranges = {
        "nodes": (int, 10, 2**31 - 2),
        "features": (int, 1, 2**31 - 2),
        "degree": (float, 0, 2**31 - 2),
        "epsilon": (float, -1, 10**6),
        "phi": (float, -1, 1),
        "seed": (int, 0, 2**32 - 1),
    }
    values = {}
    for option in text.split(":")[1:]:
        name, _, given = option.partition("=")
        check_choice("csbm option", name, ranges)
        convert, low, high = ranges[name]
        try:
            values[name] = convert(given)
        except ValueError:
            values[name] = math.nan
        if not low <= values[name] <= high:
            kind = "an integer" if convert is int else "a number"
            raise InputError(f"csbm's {name} must be {kind} from {low} to {high:,}, got {given!r}.")
    recipe = CsbmRecipe(**values)
    if not all(0 <= probability <= 1 for probability in recipe.edge_probabilities):
        raise InputError(
            f"{text} gives an edge probability outside 0 to 1. Keep degree above "
            "(1 + epsilon) sin²(phi π/2), and below half of nodes."
        )
    return recipe
