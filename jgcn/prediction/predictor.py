"""`Predictor`: what a fit or a sweep has learned, ready for its graph or another."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jgcn.common.errors import InputError, check_choice
from jgcn.common.settings import COUNT, WEIGHT, Setting
from jgcn.data import Dataset
from jgcn.data.dataset import check_of_nodes
from jgcn.data.labels import as_text
from jgcn.prediction import explaining, links, predictor_file, tables
from jgcn.prediction.model import Applied, Model, Request, Threshold
from jgcn.prediction.node_ids import name_of, node_ids, positions, predicted_ids
from jgcn.prediction.sweep_runs import SweepRuns
from jgcn.prediction.training_data import TrainingData

IMPORTANCES = ("name", "kind", "importance", "standard_error")
_LOAD_FIRST = "Make one with predictor.load_data(edges=…, nodes=…), from DataFrames or files."
_logger = logging.getLogger(__name__)


class _Seen(NamedTuple):
    """A graph that has been checked. `state` shows whether that still holds."""

    state: Any
    applied: Applied
    lock: threading.Lock


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """What `fit` and `load_predictor` return. Its fields are not public. Threads may share it.

    Attributes:
        summary: what a fit's report shows, as plain JSON values. A sweep has none.
    """

    training: TrainingData
    model: Model
    summary: Mapping[str, Any]
    _seen: weakref.WeakKeyDictionary[Dataset, _Seen] = dataclasses.field(
        default_factory=weakref.WeakKeyDictionary, init=False
    )

    def __repr__(self) -> str:
        score = f", {self.summary['metric']} {self.expected_score}" if self.summary else ""
        return f"<Predictor for {self.training.name}: {self.model.title}{score}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (predictor_file.to_bytes(self.contents, with_graph=True),)

    @property
    def contents(self) -> predictor_file.Contents:
        return predictor_file.Contents(self.training, self.model, self.summary)

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A row per trial of a fit, as in `leaderboard.csv`."""
        return pd.DataFrame(self.summary.get("leaderboard"))

    @property
    def expected_score(self) -> float | None:
        """On the unlabelled nodes, if any. None where nothing can be known, and for a sweep."""
        return self.summary.get("expected_score")

    @property
    def standard_error(self) -> float | None:
        """Of `expected_score`, as an estimate of those nodes' own score."""
        return self.summary.get("standard_error")

    @property
    def importances(self) -> pd.DataFrame:
        """What a fit's held-out score loses when one thing is shuffled, the largest loss first.

        Its columns are `name`, `kind`, `importance` and `standard_error`. The last two are NaN
        where the budget did not suffice. It is empty for a sweep, and for an unfinished fit.
        """
        table = pd.DataFrame(self.summary.get("importances", ()), columns=IMPORTANCES)
        return table.astype(dict.fromkeys(IMPORTANCES[2:], float))

    @property
    def encoding(self) -> dict[str, Any]:
        """Give it to `load_dataset`, so that another graph's columns become the same features."""
        return self.training.encoding

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, which `load_predictor` opens without the training data.

        It replaces no file but an earlier predictor's.
        """
        predictor_file.save_file(path, self.contents)

    def load_data(self, edges: Any = None, nodes: Any = None, **options: Any) -> Dataset:
        """Loads a graph from DataFrames or files, with `load_dataset`'s options, as in training.

        Without `dataset` or `edges` it is the graph of training, and they replace its options.
        """
        given = {k: v for k, v in {"edges": edges, "nodes": nodes}.items() if v is not None}
        with jax.enable_x64(self.model.is_float64):
            return self.training.load(options | given)

    def predict(
        self,
        data: Dataset | None = None,
        coverage: float | None = None,
        allow_shift: bool = False,
        *,
        nodes: Any = None,
        threshold: float | None = None,
        pairs: Any = None,
        **misplaced: Any,
    ) -> pd.DataFrame:
        """Returns a row per node, as in `predictions.csv`; or per graph, or per link.

        Args:
            data: by default the graph of training. On another, it draws on all known labels.
            coverage: of a fit's sets or intervals, in place of that given to `fit`.
            allow_shift: goes on although some columns are far from those of training.
            nodes: the ids to predict, in the order of the rows. By default all.
            threshold: the probability from which the rarest class is chosen.
            pairs: for links, two columns of ids. By default each node's ten likeliest new links.
        """
        if misplaced:
            own = f"predict has no argument {next(iter(misplaced))}, and takes a Dataset."
            raise InputError(f"{own} {_LOAD_FIRST}")
        if isinstance(model := self.model, SweepRuns) and model.task == "link":
            if coverage is not None or threshold is not None:
                raise InputError("Links have no sets and no threshold. Leave both out.")
            with self._applied(data, allow_shift) as applied:
                return links.table(model.runs, model.programs, applied.data, pairs, nodes)
        if pairs is not None:
            raise InputError("pairs are for a sweep with --task=link. Leave them out.")
        request = Request(None, coverage, None if threshold is None else self._rule(threshold))
        table = self.model.kept_table(self.training, request) if data is None else None
        if table is None:
            with self._applied(data, allow_shift) as applied:
                rows = None if nodes is None else positions(predicted_ids(applied.data), nodes)
                if rows is not None and not len(rows):
                    table = applied.table(request._replace(nodes=np.zeros(1, int)))[:0]
                else:
                    table = applied.table(request._replace(nodes=rows))
        elif nodes is not None:
            table = table.take(positions(table["id"].to_numpy(), nodes)).reset_index(drop=True)
        return self._typed(table, "class", "known_label")

    def explain(
        self,
        data: Dataset | None,
        node: Any,
        top: int = 8,
        of_class: Any = None,
        allow_shift: bool = False,
    ) -> pd.DataFrame:
        """Returns the columns, neighbours and known labels that moved a node's prediction most.

        A row has `name`, `kind`, `effect`, and for a node its known `label`. The effect is the
        probability or value, less what it is without that thing. `attrs` has the `node`, and its
        `value`, or the `class` with its `probability`.

        Args:
            data: as for `predict`.
            node: its id.
            top: the most rows. Each takes as long as a prediction does.
            of_class: the class whose probability is explained. By default the predicted one.
            allow_shift: as for `predict`.
        """
        top = Setting(int, 8, COUNT).parse("top", top)
        with self._applied(data, allow_shift) as applied:
            check_of_nodes("explain", applied.data)
            nodes = positions(node_ids(applied.data), node)
            if len(nodes) != 1:
                raise InputError(f"explain takes one node, got {len(nodes)}. Call it for each.")
            output, values = self._output(applied, nodes, of_class), applied.values(nodes)[0]
            found = explaining.effects(applied, int(nodes[0]), output, top)
        table = tables.explanation(applied.data, applied.known, self.training.class_names, found)
        table.attrs["node"] = name_of(applied.data, int(nodes[0]))
        if self.model.task == "regression":
            table.attrs["value"] = float(values[output])
        else:
            names = self.encoding.get("class_values") or self.training.class_names
            table.attrs |= {"class": names[output], "probability": float(values[output])}
        return self._typed(table, "label")

    def embeddings(self, data: Dataset | None = None, allow_shift: bool = False) -> pd.DataFrame:
        """Returns each node's id, and the output of a sweep's model with `num_classes=None`."""
        data = self._dataset(data)
        if not (is_own := self.training.is_same(data)):
            self.training.check_alike(data, allow_shift)
        table = pd.DataFrame(self.model.embeddings(data, is_own)[: data.num_predicted])
        table = table.add_prefix("embedding_")
        table.insert(0, "id", node_ids(data))
        return table

    def _dataset(self, data: Any) -> Dataset:
        if data is not None and not isinstance(data, Dataset):
            raise InputError(
                f"A predictor takes a Dataset, got {type(data).__name__}. {_LOAD_FIRST}"
            )
        return self.load_data() if data is None else data

    @contextlib.contextmanager
    def _applied(self, given: Any, allow_shift: bool) -> Iterator[Applied]:
        """Calls on one graph share what they have computed, and so take turns."""
        data = self._dataset(given)
        fingerprint = self.training.fingerprint_of(data)  # Arrays can be changed in place.
        seen, state = self._seen.get(data), (fingerprint, allow_shift)
        if seen is None or seen.state != state:
            if not (is_own := fingerprint == self.training.fingerprint):
                self.training.check_alike(data, allow_shift)
            applied = self.model.applied(self.training, data, is_own)
            seen = self._seen[data] = _Seen(state, applied, threading.Lock())
        with seen.lock:
            yield seen.applied

    def _rule(self, threshold: float) -> Threshold:
        probability, names = Setting(float, 0.5, WEIGHT).parse("threshold", threshold), self._names
        rare = self.summary.get("rare_class") or self.summary.get("positive_class")
        if self.model.task != "classification" or not (rare or len(names) == 2):
            raise InputError(
                "A threshold needs two classes, or a fit with one class per node. Leave it out."
            )
        _logger.info("%r is chosen from a probability of %g.", rare or names[1], probability)
        return Threshold(names.index(rare or names[1]), probability)

    @property
    def _names(self) -> list[str]:
        return list(self.training.class_names)

    def _output(self, applied: Applied, nodes: np.ndarray, of_class: Any) -> int:
        if of_class is not None:
            if self.model.task == "regression":
                raise InputError("This predictor gives values, and no class. Leave the class out.")
            check_choice("class", as_text(of_class), self._names)
            return self._names.index(as_text(of_class))
        if self.model.task == "classification":
            return self._names.index(applied.table(Request(nodes))["class"][0])
        return int(applied.values(nodes).argmax())

    def _typed(self, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        """Classes that a DataFrame had as numbers or booleans are so again."""
        if values := self.encoding.get("class_values"):
            typed = pd.array(values)
            for name in (name for name in columns if name in table):
                own = typed.take(pd.Index(self._names).get_indexer(table[name]), allow_fill=True)
                table[name] = own.to_numpy(typed.dtype.numpy_dtype) if name == "class" else own
        return table


def _unpickled(content: bytes) -> Predictor:
    return Predictor(*predictor_file.from_bytes("The pickle", content, may_import=True))
