"""The kinds of ensemble member. Each is a file here, which defines `LEARNER`.

Nothing else needs to know of it: `fit` tries its `baselines`, and a predictor finds it by the
file's name, which is its candidates' `model`. Any other model is a network.
"""

import importlib
import pkgutil

from jgcn.prediction.learner import Learner

_DEFAULT = "network"
NAMES = (_DEFAULT, *sorted({module.name for module in pkgutil.iter_modules(__path__)} - {_DEFAULT}))


def learner(model: str) -> Learner:
    return importlib.import_module(f"{__name__}.{model if model in NAMES else _DEFAULT}").LEARNER
