"""`TrainingData`: what a predictor knows of the graph it was trained on, and asks of another."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jgcn.common.errors import InputError
from jgcn.data import notes, sources
from jgcn.data.options import FIXED

if TYPE_CHECKING:
    from jgcn.data import Dataset

PATHS = ("dataset", "data_dir", "edges", "nodes", "features", "labels")
ENCODE_ALIKE = "Load it with predictor.load_data(…), or with encoding=predictor.encoding."
_OF_TYPES = ("node_types", "edge_types", "edge_columns")
_MOST_NAMED = 5
_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainingData:
    """Plain JSON values.

    Attributes:
        nodes: their number, as `features` is that of the features.
        profile: of its columns, as `jgcn.data.drift` makes it.
        source: the data flags, if a command loaded it.
        blanked_features: those that training has set to 0.
        unread_edge_columns: those that the encoding has, and that training left out.
        has_quick_fingerprint: whether `fingerprint` is the `quick_fingerprint`, as a fit's is.
    """

    name: str
    fingerprint: str
    nodes: int
    features: int
    class_names: Sequence[str]
    synthetic_features: str | None
    encoding: dict[str, Any]
    profile: Mapping[str, Any] | None = None
    source: Mapping[str, Any] | None = None
    blanked_features: Sequence[int] = ()
    unread_edge_columns: Sequence[str] = ()
    has_quick_fingerprint: bool = False

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> TrainingData:
        """From a predictor's file, or from a sweep's record of its data."""
        names = {field.name for field in dataclasses.fields(cls)}
        return cls(**{name: value for name, value in stored.items() if name in names})

    def fingerprint_of(self, data: Dataset) -> str:
        from jgcn.data.dataset import quick_fingerprint

        return quick_fingerprint(data) if self.has_quick_fingerprint else data.fingerprint

    def is_same(self, data: Dataset) -> bool:
        return self.fingerprint_of(data) == self.fingerprint

    def flags(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Those of another graph, if `given` names one. Otherwise training's, but for the given."""
        if _names_a_graph(given):
            return dict(given)
        if not self.source:
            raise InputError(
                "This was saved or trained from Python, so it does not say where its graph is. "
                "Pass it as `data`, or give it with --dataset, or with --edges and --nodes."
            )
        for name, path in ((n, p) for n in PATHS for p in sources.paths(self.source.get(n))):
            if name not in given and path.is_absolute() and not path.exists():
                fix = "--edges, with the other files" if name == "edges" else f"--{name}"
                raise InputError(
                    f"Training read {path}, which is no longer there. Give its new place with "
                    f"{fix}."
                )
        return {**self.source, **given}

    def load(self, given: Mapping[str, Any]) -> Dataset:
        """Loads by `flags`, and encodes as training did. Says so if the data has changed."""
        from jgcn.data import load_dataset

        flags = self.flags(given)
        fixed = {"scale_features": "none", **self.encoding} if self.encoding else {}
        for name in FIXED:
            asked = flags.get(name)
            if asked is not None and name in fixed and (asked or 0) != (fixed[name] or 0):
                raise InputError(f"--{name} was {fixed[name]} in training, and must stay. Omit it.")
        flags |= {"encoding": self.encoding or None, "for_training": False}
        data = load_dataset(flags.pop("dataset", "csbm"), **flags)
        if _names_a_graph(given):
            notes.log_others(data.notes)
        elif not self.is_same(data):
            notes.log_others(data.notes)
            _logger.warning("The data has changed since training. Predicting on it as it is now.")
        return data

    def check_alike(self, data: Dataset, allow_shift: bool) -> None:
        """Refuses another graph whose features do not mean what those of training did."""
        if (kind := self.encoding.get("predicts", "node")) != data.predicts:
            raise InputError(f"This predictor is for {kind}s. {ENCODE_ALIKE}")
        if (width := data.features.shape[1]) != self.features:
            raise InputError(
                f"{data.name} has {width:,} features, and the predictor was trained on "
                f"{self.features:,}. {ENCODE_ALIKE}"
            )
        for key in (
            {"columns", "scaling", *_OF_TYPES, *FIXED} & self.encoding.keys() & data.encoding.keys()
        ):
            if self.encoding[key] != data.encoding[key]:
                raise InputError(
                    f"{data.name} was not encoded as in training ({key}). {ENCODE_ALIKE}"
                )
        if problems := self._differences(data):
            said = f"{data.name} is far from the data of training: {'; '.join(problems)}."
            if not allow_shift:
                raise InputError(
                    f"{said} Check the units, the spelling and the order of the headers. To "
                    "predict all the same, add --allow_shift."
                )
            _logger.warning("%s The predictions may be poor, however sure they look.", said)

    def _differences(self, data: Dataset) -> list[str]:
        from jgcn.data import drift

        problems = drift.far_columns(data, self.profile)
        if (recipe := self.synthetic_features or "").startswith(("random", "identity")):
            problem = f"the features ({recipe}) only tell the training graph's nodes apart"
            if data.graph.num_nodes != self.nodes:
                problems.append(problem)
            else:
                _logger.warning("These must be the nodes of training, in their order: %s.", problem)
        return problems[:_MOST_NAMED]


def _names_a_graph(flags: Mapping[str, Any]) -> bool:
    return "dataset" in flags or "edges" in flags
