"""The options of loading, checked for syntax without reading a file or importing JAX."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jgcn.common.errors import InputError, check_choice
from jgcn.common.settings import NORMALIZATIONS, SYMMETRIZATIONS
from jgcn.data import catalogue, recipes

SCALINGS = ("none", "standard", "quantile", "binary")
TASKS = ("auto", "classification", "multilabel", "regression")
ENCODING_VERSION = 3
ALL_TEXT = "auto"  # As `text_columns`: every column of free text.
NO_WEIGHTS = "none"  # As `weight_column`: every row is an edge, whatever its weight.
UNEVEN_SCALE = "Warning: the features are of very uneven scale"  # Advice looks for this note.

# An encoding fixes the first group, and supplies defaults for the second.
FIXED = (
    *("symmetrize", "self_loops", "normalization"),
    *("scale_features", "normalize_features", "synthetic_features"),
)
_DEFAULTS = ("id_column", "source_column", "target_column", "weight_column", "unlabelled_values")
_LISTS = ("exclude_columns", "text_columns", "keep_columns", "unlabelled_values", "keep_labels")

PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of `load_dataset`, which documents them."""

    dataset: PathLike = "csbm"
    data_dir: PathLike | None = None
    edges: PathLike | None = None
    nodes: PathLike | None = None
    features: PathLike | None = None
    labels: PathLike | None = None
    id_column: str | None = None
    label_column: str | None = None
    source_column: str | None = None
    target_column: str | None = None
    weight_column: str | None = None
    exclude_columns: Sequence[str] = ()
    text_columns: Sequence[str] = ()
    unlabelled_values: Sequence[str] = ()
    synthetic_features: str | None = None
    symmetrize: str = "max"
    self_loops: bool = True
    normalization: str = "symmetric"
    scale_features: str = "none"
    normalize_features: bool = False
    split: str = "auto"
    split_seed: int = 0
    encoding: Mapping[str, Any] | None = None
    for_training: bool = True
    task: str = "auto"
    needs_features: bool = True
    keep_columns: Sequence[str] = ()
    keep_labels: Sequence[str] = ()
    allow_unmatched: bool = False

    def __post_init__(self) -> None:
        for name in _LISTS:
            given = getattr(self, name) or ()
            items = given.split(",") if isinstance(given, str) else given
            object.__setattr__(self, name, tuple(str(item).strip() for item in items))
        check_choice("--task", self.task, TASKS)
        if self.encoding is not None:
            self._adopt(self.encoding)
        check_choice("--symmetrize", self.symmetrize, SYMMETRIZATIONS)
        check_choice("--normalization", self.normalization, NORMALIZATIONS)
        check_choice("--scale_features", self.scale_features, SCALINGS)
        recipes.parse_split(self.split)
        if self.split_seed < 0:
            raise InputError(f"--split_seed must be 0 or more, got {self.split_seed}.")
        if self.synthetic_features:
            recipes.parse_features(self.synthetic_features)
        self._check_source()
        has_own_labels = not (self.encoding or self.label_column or self.labels)
        if self.task == "auto" and has_own_labels and self.entry and self.entry.shape:
            is_regression = self.entry.shape.task == "regression"
            object.__setattr__(self, "task", "regression" if is_regression else "auto")

    def _adopt(self, encoding: Mapping[str, Any]) -> None:
        needed = {"class_names", "num_features", *FIXED, *_DEFAULTS}
        if encoding.get("version") == 1:
            encoding = {**encoding, "scale_features": "none"}
        if encoding.get("scale_features") != "none" and encoding.get("num_features"):
            needed.add("scaling")
        if encoding.get("version") not in range(1, ENCODING_VERSION + 1) or not needed <= set(
            encoding
        ):
            raise InputError(
                f"The encoding is incomplete or not of version 1 to {ENCODING_VERSION}. Pass a "
                "Dataset.encoding unchanged, to the release of jgcn that made it or a later one."
            )
        for name in (*FIXED, *(name for name in _DEFAULTS if not getattr(self, name))):
            object.__setattr__(self, name, encoding[name])
        object.__setattr__(
            self, "allow_unmatched", self.allow_unmatched or encoding.get("allow_unmatched", False)
        )
        task = encoding.get(
            "task", "multilabel" if encoding.get("multilabel") else "classification"
        )
        if self.task not in ("auto", task):
            raise InputError(f"--task was {task} in training, and must stay. Omit it.")
        if "task" in encoding:
            object.__setattr__(self, "task", task)

    def _check_source(self) -> None:
        if not str(self.dataset).strip():
            raise InputError("--dataset is empty. Give a name such as cora, or a path.")
        if self.edges and self.dataset != "csbm":
            raise InputError("--dataset and --edges both name a graph. Give only one of them.")
        if self.csbm and (self.nodes or self.features or self.labels):
            raise InputError("--nodes, --features and --labels need --edges, the edge list.")
        if not (self.edges or self.csbm or self.entry):
            text = str(self.dataset)
            if re.fullmatch(r"[\w-]+(:.*)?", text) and not os.path.lexists(text):
                check_choice("--dataset (and no such file)", text, ["csbm", *catalogue.ENTRIES])

    @property
    def is_version_1(self) -> bool:
        """Whether the encoding is from before lists of labels, and the search of whole folders."""
        return self.encoding is not None and self.encoding["version"] == 1

    @property
    def takes_every_row(self) -> bool:
        """Whether the encoding's version makes an edge of a weight of 0, or an id such as NA."""
        return self.encoding is not None and self.encoding["version"] < 3

    @property
    def weights(self) -> str | None:
        """The column of weights, if edges are weighted."""
        return None if self.weight_column == NO_WEIGHTS else self.weight_column

    @property
    def csbm(self) -> recipes.CsbmRecipe | None:
        """The generator's settings, if the graph is to be generated."""
        if self.edges or not isinstance(self.dataset, str):
            return None
        is_csbm = self.dataset.partition(":")[0].lower() == "csbm"
        return recipes.parse_csbm(self.dataset) if is_csbm else None

    @property
    def entry(self) -> catalogue.Entry | None:
        """The named set, if it is one."""
        if not isinstance(self.dataset, str):
            return None
        return catalogue.ENTRIES.get(self.dataset.lower().replace("_", "-"))

    @property
    def name(self) -> str:
        """What results call the data. It is safe as the name of a folder."""
        if self.entry:
            return self.entry.name
        if self.csbm:
            name = str(self.dataset).lower().replace("=", "")
        else:
            path = Path(os.path.normpath(Path(self.edges or self.dataset).absolute()))
            name = re.sub(r"(\.[a-z]+)+$|^ind\.(?=\w+\.)", "", path.name, flags=re.IGNORECASE)
            name = re.sub(r"[-_. ]*(edge|link)(s|_?list)?$", "", name, flags=re.IGNORECASE)
            name = name if name not in ("", "raw") else path.parent.name
        return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:100] or "graph"

    @property
    def shape(self) -> catalogue.Shape | None:
        """The size of a named set, without reading it. The number of entries is an estimate."""
        shape = self.entry.shape if self.entry and not self.features else None
        if csbm := self.csbm:
            entries = round(csbm.nodes * (csbm.degree + 1))
            shape = catalogue.Shape(csbm.nodes, entries, csbm.features, 2)
        if shape and self.synthetic_features:
            recipe = recipes.parse_features(self.synthetic_features, shape.nodes)
            shape = shape._replace(features=recipe.width)
        return shape

    def to_encoding(self) -> dict[str, Any]:
        """The part of `Dataset.encoding` that comes from the options."""
        values = {name: getattr(self, name) for name in (*FIXED, *_DEFAULTS)}
        values["unlabelled_values"] = list(self.unlabelled_values)
        values |= {"keep_columns": list(self.keep_columns), "allow_unmatched": self.allow_unmatched}
        return {"version": ENCODING_VERSION, **values}
