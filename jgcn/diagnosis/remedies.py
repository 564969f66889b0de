"""What to try for each cause, as flags that can be pasted after the data flags of a sweep."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import Dataset
from jgcn.data.notes import UnevenScale
from jgcn.diagnosis import gathering, probes, rules
from jgcn.diagnosis.cases import Case
from jgcn.diagnosis.evidence import Evidence
from jgcn.diagnosis.rules import Cause
from jgcn.models import registry
from jgcn.results.run import Run
from jgcn.sweep import precomputing
from jgcn.sweep.grid import Grid, ModelSpec, default_settings
from jgcn.training.config import TRAINING_SETTINGS
from jgcn.training.objectives.base import objective_for

_MOST, _USUAL_RATE, _MOST_DECAY = 4, 0.01, 0.1
_MOST_LINEAR_RESIDUALS = 8  # A deeper stack of them trains badly, where identities do not.
# Kipf and Welling's decay of 5e-4 suits Cora's 140 labels and its normalised rows of length 0.24.
_DECAY_TIMES_LABELS_PER_LENGTH = 0.3
_MANY_FEATURES = 100  # Of fewer, dropout on the features loses too much.
_USUAL_REACH = 8
ADVICE = {
    "scale": "Scale the features: their uneven scale can hide what the small ones say",
    "relations": "Keep apart the directions or types of edge that P merges",
    "relations_in_gcn": "Take a GCN that keeps apart the directions or types of edge that P merges",
    "again": "Run the sweep to its end, and mend any error that runs.csv shows",
    "longer": "Raise --epochs",
    "slower": "Lower the learning rate",
    "faster": "Raise the learning rate",
    "norm": "Normalise each layer",
    "residual": "Normalise each layer, and add its input to its output",
    "skip_connection": "Give each node's own features a path around the propagation",
    "decoupled": "Keep the weights apart from the propagation, as DGCN does",
    "regularised": "Take DGCN, with a weight decay that suits the number of labels",
    "no_graph": "Leave the graph out",
    "decay": "Regularise, with weight decay and dropout on the features",
    "consistency": "Learn from the unlabelled nodes too, by consistency",
    "less_dropout": "Turn dropout off",
    "best_depth": "Take the depth at which it validates best",
    "deeper": "Reach further, with a deeper DGCN",
    "less_smoothing": "Give the propagation less weight",
    "more_smoothing": "Give the propagation more weight",
    "less_own": "Give each node's own features no path around the propagation",
    "propagating": "Take DGCN, which cannot bypass the propagation",
}
_TO_FIT = ("residual", "decoupled", "skip_connection", "less_dropout")
_TO_GENERALISE = ("regularised", "consistency", "decay", "residual")
_SMOOTHED = ("decoupled", "skip_connection", "less_smoothing", "best_depth")
# In the order in which they are advised. One that does not suit the model is passed over.
ORDERS = {
    Cause.DIVERGED: ("slower", "norm"),
    Cause.NO_RUNS: ("again",),
    Cause.STOPPED_EARLY: ("longer", "residual", "decoupled", "faster"),
    Cause.SEEDS_DIFFER: _TO_FIT,
    Cause.NEIGHBOURS_MISLEAD: ("no_graph", "skip_connection", "less_smoothing"),
    Cause.CLASSES_LOST: _SMOOTHED,
    Cause.TOO_SHALLOW: ("best_depth", "deeper", "consistency"),
    Cause.TOO_SHALLOW_TO_FIT: ("best_depth", "deeper", "skip_connection"),
    Cause.IGNORES_EDGES: ("more_smoothing", "less_own", "propagating", "regularised", "decay"),
    Cause.VALIDATION_IMPROVING: ("longer", "faster", "decoupled"),
    Cause.MEMORISES: _TO_GENERALISE,
    Cause.BEHIND_REFERENCE: _TO_GENERALISE,
    Cause.FITS_LATER: _TO_FIT,
    Cause.EXPLODING_GRADIENTS: ("slower", "residual", "norm", "decoupled"),
    Cause.VANISHING_GRADIENTS: _TO_FIT,
    Cause.CLASSES_FAINT: _SMOOTHED,
    Cause.STILL_IMPROVING: ("longer", "residual", "faster", "skip_connection"),
    Cause.UNDER_FITS: ("skip_connection", "residual", "decoupled", "less_dropout"),
    Cause.UNEXPLAINED: ("skip_connection", "decoupled", "decay", "slower"),
}
_OF_OTHER_MODELS = {
    "decoupled",
    "propagating",
    "regularised",
    "no_graph",
    "deeper",
    "relations_in_gcn",
}  # Which need features.
_WITHOUT_TRAINING = {"best_depth", "less_smoothing", "scale", "again"}
_OTHERWISE = ("best_depth", "less_smoothing", "slower")


class Remedy(NamedTuple):
    """A configuration to train. `model` is an item of `--models`."""

    advice: str
    model: ModelSpec
    depth: int
    precision: str
    scales_features: bool = False

    @property
    def flags(self) -> str:
        flags = [f"--models={self.model}", f"--depths={self.depth}"]
        flags += [f"--precision={self.precision}"] * (self.precision != "float32")
        return shlex.join(flags + ["--scale_features=standard"] * self.scales_features)

    def runs(self, seeds: Sequence[int]) -> list[Run]:
        """Those that its flags would train."""
        return Grid([self.model], [self.depth], {}, seeds, self.precision).runs(warn=False)


def advised(cause: Cause, case: Case, e: Evidence | None, dataset: Dataset) -> list[Remedy]:
    """The few remedies that fit the cause, the most promising first."""
    apart = [*_suiting(("relations", "relations_in_gcn"), case, e, dataset)][:1]
    if cause.verdict == rules.GOOD:
        return apart
    names = list(ORDERS[cause])
    if case.settings["learning_rate"] <= _USUAL_RATE:  # Then it is the least likely cause.
        names.sort(key=lambda name: name == "slower")
    if _is_uneven(dataset) and cause is not Cause.NO_RUNS:
        names.insert(0, "scale")
    found = [*_suiting(names, case, e, dataset)] or [*_suiting(_OTHERWISE, case, e, dataset)]
    return [*apart, *found][:_MOST]


def advice(cause: Cause, remedies: Sequence[Remedy], dataset: Dataset) -> str:
    if remedies:
        return f"{remedies[0].advice}: {remedies[0].flags}"
    if _is_uneven(dataset):
        return f"{ADVICE['scale']}: --scale_features=standard"
    if cause.verdict == rules.GOOD:
        return "Nothing needs mending. Of depths that validate alike, the smallest is cheapest."
    return "None of our remedies suits this model. Try another."


def _is_uneven(dataset: Dataset) -> bool:
    """Uneven features can pass for any fault, and no setting of the model mends them."""
    return any(isinstance(note, UnevenScale) for note in dataset.notes)


def _suiting(
    names: Sequence[str], case: Case, e: Evidence | None, dataset: Dataset
) -> Iterator[Remedy]:
    model, seen = case.records[0]["model"], set()
    unsuited = set() if dataset.features.shape[1] else set(_OF_OTHER_MODELS)
    if case.done and not case.can_learn:
        unsuited |= ADVICE.keys() - _OF_OTHER_MODELS - _WITHOUT_TRAINING
    possible, now = _changes(case, e, dataset), {**case.settings, "model": model}
    for name in names:
        found = possible[name]
        if name in unsuited or found is None or (found and now | found == now):
            continue
        changes = dict(found)
        other = changes.pop("model", model)
        depth = changes.pop("depth", case.depth)
        spec = _specification(other, case, changes, dataset)
        remedy = Remedy(ADVICE[name], spec, depth, case.settings["precision"], name == "scale")
        try:
            (run,) = remedy.runs([0])
        except InputError:  # The model has no such setting.
            continue
        is_on_hops = run.settings.get("batch_size") and not dataset.examples
        if is_on_hops and not precomputing.is_possible(run):
            epochs = max(run.settings["epochs"], TRAINING_SETTINGS["epochs"].default)
            whole = changes | {"batch_size": 0, "epochs": epochs}
            remedy = remedy._replace(model=_specification(other, case, whole, dataset))
        if remedy.flags not in seen:
            seen.add(remedy.flags)
            yield remedy


def _changes(case: Case, e: Evidence | None, dataset: Dataset) -> dict[str, dict[str, Any] | None]:
    """What each remedy changes, or None if it does not apply, or is known not to help."""
    now, is_dgcn = case.settings, case.records[0]["model"] == "dgcn"
    has_norm = now.get("norm", "batch" if now.get("family") == "ogb" else "none") != "none"
    norm = {} if has_norm else {"norm": "batch"}
    was_longer = e and e.longer_epochs and not rules.longer_validates_better(e)
    epochs = (e and e.longer_epochs) or gathering.more_epochs(case)
    decay = min(max(10 * now["weight_decay"], 5e-4), _MOST_DECAY)
    linear = norm | {"residual": "linear"} if case.depth <= _MOST_LINEAR_RESIDUALS else None
    regularisers = _regularisers(dataset, now["weight_decay"])
    apart = {"relations": e.relations} if e and rules.relations_help(e) else None
    return {
        "relations": apart if "relations" in default_settings(case.records[0]["model"]) else None,
        "relations_in_gcn": apart and apart | {"model": "gcn", "depth": 2},
        "scale": {},
        "again": {},
        "longer": None
        if was_longer
        else {"epochs": epochs} | ({"min_epochs": epochs} if now["patience"] else {}),
        "slower": {"learning_rate": _rounded(min(now["learning_rate"] / 10, _USUAL_RATE))},
        "faster": {"learning_rate": max(_rounded(3 * now["learning_rate"]), _USUAL_RATE)},
        "norm": norm or None,
        "residual": norm | {"residual": "identity"},
        "skip_connection": {"own_weight": 0.5} if "own_weight" in now else linear,
        "decoupled": None if is_dgcn else {"model": "dgcn"},
        "regularised": {"model": "dgcn", "depth": max(case.depth, _USUAL_REACH)} | regularisers,
        "no_graph": {"model": "mlp", "depth": 2} | regularisers,
        "decay": {"weight_decay": _rounded(decay)}
        | ({"input_dropout": 0.5} if now.get("input_dropout") == 0 else {}),
        "consistency": None
        if now.get("consistency")
        else {"drop_node_rate": 0.5, "consistency": 1.0},
        "less_dropout": None if is_dgcn and now["family"] == "plain" else {"dropout": 0.0},
        "best_depth": {"depth": e.best_depth} if e and rules.is_behind_best_depth(e) else None,
        "deeper": {"model": "dgcn", "depth": max(probes.steps_for(case.depth))},
        "more_smoothing": {"propagation_weight": 0.9}
        if now.get("propagation_weight", 1) < 0.9
        else None,
        "less_own": {"own_weight": 0.0} if now.get("own_weight") else None,
        "propagating": None if is_dgcn else {"model": "dgcn"},
        "less_smoothing": {"propagation_weight": _rounded(now.get("propagation_weight", 1) / 2)},
    }


def _regularisers(dataset: Dataset, least_decay: float) -> dict[str, float]:
    """Decay is a prior, which counts for less as labels grow, and as the features get longer."""
    x, train = dataset.features, dataset.splits[0].train
    rows = (x[:1000] if dataset.examples else x[train[:1000]]).astype(np.float64)
    length = float(np.sqrt((rows * rows).sum() / rows.shape[0]))
    decay = min(_DECAY_TIMES_LABELS_PER_LENGTH * length / len(train), _MOST_DECAY)
    found = {"weight_decay": max(float(f"{decay:.1g}"), least_decay)}
    return found | ({"input_dropout": 0.5} if x.shape[1] >= _MANY_FEATURES else {})


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _specification(
    model: str, case: Case, changes: Mapping[str, Any], dataset: Dataset
) -> ModelSpec:
    """Names all that differs from the defaults, or from the sweep's other rows of the model.

    Another model takes over the width, and how the case was trained.
    """
    metric = objective_for(dataset.task).metric_for(dataset)
    defaults, settings = default_settings(model) | {"metric": metric}, case.settings
    if model != case.records[0]["model"]:
        own = registry.training_defaults(registry.model_class(case.records[0]["model"]))
        carried = {"width", *TRAINING_SETTINGS} - set(own)
        settings = {name: value for name, value in settings.items() if name in carried}
    named = {option.partition("=")[0] for option in case.variant.split(":")[1:]}
    kept = {
        name: value
        for name, value in settings.items()
        if name in defaults and value is not None and (value != defaults[name] or name in named)
    }
    return ModelSpec.of(model, **{**kept, **changes})
