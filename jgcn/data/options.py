"""The options of loading, checked for syntax without reading a file or importing JAX."""

import copy
import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from jgcn.common.errors import InputError, check_choice
from jgcn.common.settings import (
    NORMALIZATIONS,
    SYMMETRIZATIONS,
    WHOLE,
    check_fields,
    declared,
    option,
)
from jgcn.data import catalogue, recipes, sources

SCALINGS = ("none", "standard", "quantile", "binary")
TASKS = ("auto", "classification", "multilabel", "regression", "link", "graph")
ENCODING_VERSION = 3
ALL_TEXT = "auto"  # As `text_columns`: every column of free text.
NO_COLUMN = "none"  # For a flag that names a column: none has that job.
DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}

# An encoding fixes the first group, and supplies defaults for the second.
FIXED = (
    *("symmetrize", "self_loops", "normalization"),
    *("scale_features", "normalize_features", "synthetic_features"),
)
_DEFAULTS = ("id_column", "source_column", "target_column", "weight_column", "unlabelled_values")
_OF_TYPES = (
    "node_type_column",
    "edge_type_column",
    "edge_time_column",
    "graph_column",
)  # Defaults, if it has them.

PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of `load_dataset`. Those that are declared as an `option` are flags too."""

    dataset: PathLike = option(
        "csbm",
        "A file or folder, csbm (with options as in csbm:nodes=1000:phi=0.5:seed=1), or one of: "
        f"{', '.join(catalogue.ENTRIES)}. A sweep takes a comma list.",
    )
    data_dir: PathLike | None = option(
        None,
        "Where named sets are looked for, then downloaded to: a folder, or gs://…. By default "
        "$JGCN_DATA_DIR, or else your cache folder.",
    )
    edges: Any = option(
        None,
        "Your own edge list, adjacency matrix or graph file, in place of a data set's name. Or a "
        "table per relation: user:rates:film=ratings.csv,user:follows:user=follows.csv.",
    )
    nodes: Any = option(
        None,
        "A table with a row per node: its id, its label and its feature columns. Or one per type, "
        "as the next two may be: user=users.csv,film=films.csv.",
    )
    features: Any = option(
        None, "Node features: .npy, sparse .npz, JSON of feature indices by id, or a table."
    )
    labels: Any = option(
        None, "A table of node ids and labels, if these are not in the node table."
    )
    delimiter: str | None = option(
        None,
        "What parts the fields of each text table: one character, tab, or space for any blanks. "
        "By default it is inferred, as the next five are.",
    )
    header: bool | None = option(
        None, "Whether the first row of each text table or sheet names its columns.", kind=bool
    )
    file_encoding: str | None = option(
        None, "Of each text table, by Python's name for it, such as shift_jis or cp1251."
    )
    id_column: str | None = option(
        None,
        "The column of node ids: like the others a name, or a position counted from 1. For a table "
        "without ids, row_from_0 or row_from_1.",
    )
    label_column: str | None = option(
        None, "The column of classes or values, or a,b,c for several columns of 0 and 1."
    )
    split_column: str | None = option(
        None, "The column that holds train, valid and test. With none, no column is a split."
    )
    graph_column: str | None = option(
        None, "The node table's column that says which graph each node is in. Graphs are predicted."
    )
    source_column: str | None = option(None, "The column where edges start.")
    target_column: str | None = option(None, "The column where edges end.")
    weight_column: str | None = option(
        None,
        "The column of edge weights. Without it, edges are unweighted, and a row whose weight is 0 "
        "or less is no edge. With none, every row is one.",
    )
    node_type_column: str | None = option(
        None, "The column of the nodes' types. Like the next two, it is found by name, or none."
    )
    edge_type_column: str | None = option(None, "The column of the edges' types.")
    edge_time_column: str | None = option(None, "The column of the edges' times.")
    exclude_columns: Sequence[str] = option((), "Columns of nodes or edges that must not be used.")
    categorical_columns: Sequence[str] = option(
        (), "Columns whose values are categories, although they look like numbers, dates or names."
    )
    text_columns: Sequence[str] = option(
        (), "Columns of free text, each to become the TF-IDF of its words; or auto for all."
    )
    keep_columns: Sequence[str] = option(
        (),
        "Features although they seem to be filled in only once the label is known. Those of an "
        "array are 'feature 1', 'feature 2' and so on, or together 'features'.",
    )
    unlabelled_values: Sequence[str] = option((), "Labels that mean no label, as a blank one does.")
    keep_labels: Sequence[str] = option(
        (), "Labels that are classes, although they look like blanks or misspellings."
    )
    task: str = option(
        "auto",
        "classification, multilabel, regression, or auto: regression if the labels are a quantity, "
        "and multilabel if a node has several. link predicts edges, and graph the labels of whole "
        "graphs.",
        TASKS,
    )
    allow_unmatched: bool = option(False, "Go on although most ids of one file are not in another.")
    synthetic_features: str | None = option(
        None, "Features for a graph without any: random:WIDTH, degree, constant or identity."
    )
    symmetrize: str = option(
        "max",
        "How the two directions of an edge are joined: max, sum, or none to keep them.",
        SYMMETRIZATIONS,
    )
    self_loops: bool = option(True, "Give a loop to each node that has none.")
    normalization: str = option(
        "symmetric", "How edge weights become P: symmetric, random_walk or none.", NORMALIZATIONS
    )
    scale_features: str | None = option(
        None,
        "How each feature is rescaled: none, standard (mean 0, standard deviation 1), quantile (by "
        "rank) or binary (1 where it is not 0). By default none, or standard if some are so large "
        "that they would drown the others.",
        SCALINGS,
    )
    normalize_features: bool = option(
        False, "Divide each node's features by the sum of their absolute values."
    )
    split: str = option(
        "auto",
        "public (the data's own), full (Planetoid with all spare nodes in training), "
        "random:0.6/0.2/0.2, per_class:20/500/1000, folds:10, time:COLUMN, tuned (tunedGNN's), an "
        ".npz of the indices train, valid and test, or auto: public, or else random, or folds for "
        "whole graphs. The test part may be 0.",
    )
    split_seed: int = option(0, "The seed of a random split.", WHOLE)
    encoding: Mapping[str, Any] | None = None
    for_training: bool = True
    needs_features: bool = True
    learn_until: float | None = None  # The encoding is learned on the graph as it stood then.
    predicts: str = "node"  # Or "link" or "graph". `task` is then left to the labels.

    def __post_init__(self) -> None:
        for name in (name for name, one in declared(Options).items() if one.kind is tuple):
            given = getattr(self, name) or ()
            items = given.split(",") if isinstance(given, str) else given
            object.__setattr__(self, name, tuple(str(item).strip() for item in items))
        check_fields(self, "--")
        self._find_what_is_predicted()
        if self.encoding is not None:
            self._adopt(self.encoding)
        self._check_text_format()
        recipes.parse_split(self.split)
        if self.predicts == "link":
            self._check_for_links()
        if self.synthetic_features:
            recipes.parse_features(self.synthetic_features)
        self._check_source()
        has_own_labels = not (self.encoding or self.label_column or self.labels)
        has_own_labels &= self.predicts == "node"
        if self.task == "auto" and has_own_labels and self.entry and self.entry.shape:
            is_regression = self.entry.shape.task == "regression"
            object.__setattr__(self, "task", "regression" if is_regression else "auto")

    def changed(self, **changes: Any) -> Self:
        """Unlike `dataclasses.replace`, it takes nothing anew from an encoding that stays."""
        other = copy.copy(self)
        vars(other).update(changes)
        if changes.get("encoding"):
            other._adopt(changes["encoding"])
        return other

    def _find_what_is_predicted(self) -> None:
        asked = {self.predicts, self.task, self.graph_column and "graph"} & {"link", "graph"}
        stored = {self.encoding.get("predicts", "node")} if self.encoding else set()
        if len(asked) > 1:
            raise InputError("--graph_column is for whole graphs. Leave it out, or --task=link.")
        if len(asked | stored) > 1:
            raise InputError(f"Training predicted {stored.pop()}s. Omit --task and --graph_column.")
        object.__setattr__(self, "predicts", next(iter(asked | stored), "node"))
        object.__setattr__(self, "task", "auto" if self.task in asked else self.task)

    def _check_for_links(self) -> None:
        if recipes.parse_split(self.split).kind not in ("auto", "random"):
            raise InputError(
                "Edges are held out at random. Write it like --split=random:0.85/0.05/0.1."
            )
        if self.synthetic_features == "degree":
            raise InputError(
                "--synthetic_features=degree counts the edges that are held out. Give identity, or "
                "random:128."
            )

    @property
    def needs_labels(self) -> bool:
        return self.for_training and self.predicts != "link"

    def _check_text_format(self) -> None:
        if self.delimiter:
            mark = DELIMITERS.get(self.delimiter.lower(), self.delimiter)
            if len(mark.encode()) > 1 or mark.isalnum() or mark in '"\r\n':
                raise InputError(
                    f"--delimiter={self.delimiter} cannot part fields. Give one mark of ASCII, or "
                    "tab or space."
                )
            object.__setattr__(self, "delimiter", mark)
        try:
            "".encode(self.file_encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"--file_encoding={self.file_encoding} is not known. Give one such as utf-8, "
                "cp1251 or shift_jis."
            ) from None

    def _adopt(self, encoding: Mapping[str, Any]) -> None:
        needed = {"class_names", "num_features", *FIXED, *_DEFAULTS}
        if encoding.get("version") == 1:
            encoding = {**encoding, "scale_features": "none"}
        has_own_features = encoding.get("num_features") and "node_types" not in encoding
        if encoding.get("scale_features") != "none" and has_own_features:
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
        for name in _OF_TYPES:
            object.__setattr__(self, name, getattr(self, name) or encoding.get(name))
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
        for key in sources.by_key(self.edges):
            sources.relation(key)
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
    def hides_the_future(self) -> bool:
        """Whether each part of the split sees the graph as it stood. Before version 3 none did."""
        is_by_time = bool(recipes.parse_split(self.split).column) and self.predicts == "node"
        return is_by_time and not self.takes_every_row

    @property
    def weights(self) -> str | None:
        """The column of weights, if edges are weighted."""
        return None if self.weight_column == NO_COLUMN else self.weight_column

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
            first = sources.paths(self.edges)[0] if self.edges else Path(self.dataset)
            path = Path(os.path.normpath(first.absolute()))
            path = path.parent if len(sources.by_key(self.edges)) > 1 else path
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
        values["scale_features"] = self.scale_features or "none"
        values["unlabelled_values"] = list(self.unlabelled_values)
        values |= {"keep_columns": list(self.keep_columns), "allow_unmatched": self.allow_unmatched}
        values |= {name: getattr(self, name) for name in _OF_TYPES if getattr(self, name)}
        values |= {"predicts": self.predicts} if self.predicts != "node" else {}
        return {"version": ENCODING_VERSION, **values}
