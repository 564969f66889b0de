"""How a run is trained: the part that shapes the program, and the part that is traced."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The settings that fix the compiled program. `jgcn.options` describes them."""

    optimizer: str
    select: str
    patience: int
    stop_rule: str
    metric: str
    class_weight: str
    threshold: str

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Recipe":
        return cls(**{field.name: settings[field.name] for field in dataclasses.fields(cls)})


class Hyper(NamedTuple):
    """The settings that runs of one program may differ in. Each is a scalar array."""

    seed: Any
    epochs: Any
    min_epochs: Any
    learning_rate: Any
    weight_decay: Any
    input_weight_decay: Any
    layer_weight_decay: Any

    @classmethod
    def of(cls, settings: Mapping[str, Any], dtype: Any) -> "Hyper":
        counts = [np.int32(settings[name]) for name in cls._fields[:3]]
        rates = [settings[name] for name in cls._fields[3:]]
        return cls(
            *counts,
            *(np.asarray(settings["weight_decay"] if r is None else r, dtype) for r in rates),
        )
