"""Refines a leading trial: a near copy of its candidate, with one or two settings changed."""

import numpy as np

from jgcn.prediction.learner import Candidate

_FACTORS = {
    "depth": ((0.5, 0.7, 1.5, 2), 1, 32),
    "width": ((2,), 16, 512),
    "learning_rate": ((0.4, 2), 5e-4, 0.05),
    "weight_decay": ((0.25, 4), 0, 0.1),
    "consistency": ((0.5, 1.6), 0.1, 4),
}
_RATES = (
    *("dropout", "input_dropout", "head_dropout", "drop_node_rate", "own_weight"),
    *("consistency_temperature", "propagation_weight", "label_input"),
)
_SHIFTS, _LOWEST, _HIGHEST = (-0.2, 0.2), 0.1, 0.9
_FIRST_DECAY = 1e-4


def vary(candidate: Candidate, rng: np.random.Generator) -> Candidate:
    """The depth changes most often, so that the report can say what it is worth."""
    settings = {"weight_decay": 0.0, **candidate.settings}
    names = [name for name in (*_FACTORS, *_RATES) if settings.get(name)] + ["weight_decay"]
    names = [name for name in names if (name, settings[name]) != ("label_input", 1)]  # No rate.
    chosen = set(rng.choice(names, rng.integers(1, 3)))
    if rng.random() < 1 / 3:
        chosen = {"depth"}
    changes = {}
    for name in sorted(map(str, chosen)):
        value = settings[name]
        if name in _RATES:
            value = np.clip(value + rng.choice(_SHIFTS), _LOWEST, _HIGHEST)
        else:
            factors, lowest, highest = _FACTORS[name]
            value = np.clip(value * rng.choice(factors) or _FIRST_DECAY, lowest, highest)
        is_whole = name in ("depth", "width")
        changes[name] = round(float(value)) if is_whole else float(f"{value:.2g}")
    return candidate.changed(**changes)
