"""How a run is trained. These settings are flags too, so this imports no JAX."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from jgcn.common.settings import (
    COUNT,
    NOT_NEGATIVE,
    POSITIVE,
    RATE,
    WHOLE,
    Range,
    declared,
    setting,
)
from jgcn.training.objectives import METRICS

_VIEWS = Range(int, "from 1 to 16", lambda value: 1 <= value <= 16)


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """A pytree: the traced settings are its leaves, and the others fix the compiled program."""

    seed: Any = setting(0, WHOLE, traced=True)
    learning_rate: Any = setting(0.01, POSITIVE, "The optimiser's step size.", traced=True)
    weight_decay: Any = setting(
        0.0, NOT_NEGATIVE, "On every parameter: coupled L2, or decoupled for adamw.", traced=True
    )
    input_weight_decay: Any = setting(
        None,
        NOT_NEGATIVE,
        "In place of weight_decay, for the map from the input features.",
        traced=True,
    )
    layer_weight_decay: Any = setting(
        None, NOT_NEGATIVE, "In place of weight_decay, for the stacked layers.", traced=True
    )
    optimizer: str = setting(
        "adam",
        (),
        "adam, adamw, sgd, or a module.function from the learning rate to an optax transformation.",
    )
    schedule: str = setting(
        "constant", ("constant", "cosine"), "cosine takes the step size to 0 over the epochs."
    )
    warmup_epochs: Any = setting(
        0, WHOLE, "The epochs over which the step size first rises from 0.", traced=True
    )
    clip_norm: Any = setting(
        0.0, NOT_NEGATIVE, "The greatest norm of all gradients together. 0 is off.", traced=True
    )
    loss: str | None = setting(
        None, (), "A module.function of (outputs, labels), to train by in place of the task's own."
    )
    readout: str = setting(
        "mean", ("mean", "sum"), "How a whole graph's outputs follow from its nodes'."
    )
    training_code: str = ""  # A hash of what a user's optimiser and loss compute.
    epochs: Any = setting(200, COUNT, "The most epochs that a run trains.", traced=True)
    batch_size: int = setting(
        0,
        WHOLE,
        "The most training nodes per step, for a model that trains on precomputed hops: the plain "
        "dgcn, linear_dgcn, sgc and appnp. 0 takes all. Or the most whole graphs, 64 unless given.",
    )
    partitions: int = setting(
        1, COUNT, "Cuts the graph into so many parts for any model, and takes a step on each."
    )
    partitions_per_step: int = setting(
        1, COUNT, "The parts whose gradients a step averages. --graph_shards spreads them out."
    )
    patience: int = setting(0, WHOLE, "Early stopping's number of epochs. 0 never stops early.")
    stop_rule: str = setting(
        "selected",
        ("selected", "either", "window", "window_l2"),
        "selected: stop after `patience` epochs with no gain in what `select` names; either: in "
        "neither validation score nor loss; window: once the validation loss exceeds its mean "
        "over the last `patience` epochs; window_l2: that, with the L2 term in the loss.",
    )
    min_epochs: Any = setting(0, WHOLE, "No run stops early within this many epochs.", traced=True)
    select: str = setting(
        "valid_score", ("valid_score", "valid_loss", "last"), "The epoch that is scored and kept."
    )
    metric: str = setting(
        None,
        tuple(METRICS),
        "The score. By default, the one that the data set is usually reported in, but not accuracy "
        "where nearly all labels are of one class.",
    )
    class_weight: str = setting(
        "none", ("none", "balanced"), "balanced gives each class the same weight in the loss."
    )
    threshold: str = setting(
        "half",
        ("half", "valid"),
        "With two classes, predict the second above a probability of one half, or above the one "
        "that scores best on the validation nodes.",
    )
    positive_class: str | None = setting(
        None, (), "Of two classes, the one that average precision scores. By default the rarer."
    )
    positive_index: int = 1  # That class's, which the objective finds out from the data.
    drop_node_rate: Any = setting(
        0.0, RATE, "DropNode: the share of nodes whose features are zeroed per pass.", traced=True
    )
    consistency: Any = setting(
        0.0,
        NOT_NEGATIVE,
        "The weight of a loss that makes several noisy passes agree on all nodes. 0 is off.",
        traced=True,
    )
    consistency_views: int = setting(2, _VIEWS, "Those passes per epoch.")
    consistency_temperature: Any = setting(
        0.5,
        POSITIVE,
        "Below 1, sharpens the passes' mean before they are drawn to it.",
        traced=True,
    )
    consistency_ramp: Any = setting(
        0, WHOLE, "The epochs over which that weight rises from 0.", traced=True
    )
    label_input: Any = setting(
        0.0,
        RATE,
        "The share of the training labels that each epoch adds to the features. It learns from "
        "the others, and evaluation adds them all. 0 is off.",
        traced=True,
    )
    correct_alpha: Any = setting(
        0.0, RATE, "Correct & Smooth: how far the training errors spread. 0 is off.", traced=True
    )
    smooth_alpha: Any = setting(
        0.0, RATE, "Correct & Smooth: how far labels and predictions spread. 0 is off.", traced=True
    )
    matmul_precision: str = setting(
        "highest",
        ("highest", "tensorfloat32"),
        "tensorfloat32 (TF32) lets a GPU or TPU round the float32 operands of dense products.",
    )

    @property
    def post_processes(self) -> bool:
        return self.correct_alpha is not None or self.smooth_alpha is not None

    @property
    def has_several_steps(self) -> bool:
        return self.batch_size > 0 or self.partitions > 1

    @classmethod
    def of(cls, settings: Mapping[str, Any], dtype: Any) -> TrainConfig:
        """From a run's settings, with each traced one as a scalar array, or None if it is off."""
        import numpy as np

        values = {name: settings.get(name, one.default) for name, one in declared(cls).items()}
        for name in ("input_weight_decay", "layer_weight_decay"):
            values[name] = values["weight_decay"] if values[name] is None else values[name]
        for name in TRACED:
            whole = declared(cls)[name].kind is int
            values[name] = np.asarray(values[name], np.int32 if whole else dtype)
        values.update((name, None) for name in OFF_AT_ZERO if not values[name])
        return cls(**values, **{name: settings[name] for name in DERIVED if name in settings})


SEED = declared(TrainConfig)["seed"]
TRAINING_SETTINGS = {name: one for name, one in declared(TrainConfig).items() if name != "seed"}
TRACED = tuple(name for name, one in declared(TrainConfig).items() if one.traced)
DERIVED = ("positive_index", "training_code")  # Settings that no user gives.
OFF_AT_ZERO = (
    *("drop_node_rate", "consistency", "label_input", "correct_alpha", "smooth_alpha"),
    *("warmup_epochs", "clip_norm"),
)
# A run's settings hold these only where they differ from the default.
METHODS = {
    name: TRAINING_SETTINGS[name].default
    for name in (
        *OFF_AT_ZERO,
        *("consistency_views", "consistency_temperature", "consistency_ramp", "matmul_precision"),
        *("positive_class", "batch_size", "partitions", "partitions_per_step", "schedule", "loss"),
        "readout",
    )
}
# With any other value of these, an epoch needs the graph.
NEEDS_GRAPH = {
    n: METHODS[n] for n in ("drop_node_rate", "consistency", "label_input", "partitions")
}
