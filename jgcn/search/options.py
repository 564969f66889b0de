"""The options of `fit`. They are flags too, so this imports no JAX."""

import dataclasses
import math

from jgcn.common.settings import COUNT, COVERAGE, POSITIVE, WHOLE, declared, option
from jgcn.training.objectives import METRICS

_DEFAULT_SECONDS = 600


@dataclasses.dataclass(frozen=True)
class FitOptions:
    time_budget: float | None = option(
        None,
        "From loading to the report. By default 10 minutes, or no limit with max_trials.",
        POSITIVE,
    )
    metric: str | None = option(
        None,
        f"Of {', '.join(METRICS)}. By default the data's, or one that suits rare classes.",
        tuple(METRICS),
    )
    first_seed: int = option(
        0, "Of the folds and the trials. It also picks the split, if there are several.", WHOLE
    )
    max_trials: int | None = option(
        None, "The trials after the baselines. It makes a fit reproducible.", WHOLE
    )
    use_valid_labels: bool = option(
        True, "Let the final predictor draw on the validation labels too. Benchmarks forbid it."
    )
    coverage: float = option(COVERAGE.default, COVERAGE.help, COVERAGE.allowed)
    workers: int | None = option(
        None,
        "Trials under way at once. By default one per core, and at most four per accelerator.",
        COUNT,
    )
    positive_class: str | None = option(
        None, "Of two, the class that the metric scores. By default the rarer."
    )

    def __post_init__(self) -> None:
        for name, declaration in declared(FitOptions).items():
            object.__setattr__(self, name, declaration.parse(name, getattr(self, name)))

    @property
    def seconds(self) -> float:
        return self.time_budget or (_DEFAULT_SECONDS if self.max_trials is None else math.inf)
