"""The options of a search. They are flags too, so this imports no JAX."""

import dataclasses
import math

from jgcn.common.errors import check_choice
from jgcn.common.settings import COUNT, COVERAGE, POSITIVE, WHOLE, Setting
from jgcn.training.objectives import METRICS

_DEFAULT_SECONDS = 600
_DECLARED = {
    "time_budget": Setting(float, None, POSITIVE),
    "first_seed": Setting(int, 0, WHOLE),
    "max_trials": Setting(int, None, WHOLE),
    "coverage": COVERAGE,
    "workers": Setting(int, None, COUNT),
    "positive_class": Setting(str),
}


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of `fit`, which documents them."""

    time_budget: float | None = None
    metric: str | None = None
    first_seed: int = 0
    max_trials: int | None = None
    use_valid_labels: bool = True
    coverage: float = 0.9
    workers: int | None = None
    positive_class: str | None = None

    def __post_init__(self) -> None:
        for name, declaration in _DECLARED.items():
            object.__setattr__(self, name, declaration.parse(name, getattr(self, name)))
        if self.metric is not None:
            check_choice("metric", self.metric, METRICS)

    @property
    def seconds(self) -> float:
        return self.time_budget or (_DEFAULT_SECONDS if self.max_trials is None else math.inf)
