"""The peer on Bitcoin OTC: LightGBM on aggregates that a data scientist would make by hand."""

from typing import Any

import lightgbm
import pandas as pd

_SEEDS, _RECENT_DAYS = 5, 30


def lightgbm_predictions(past: pd.DataFrame, labels: pd.Series, present: pd.DataFrame) -> pd.Series:
    """Its leaves and rounds are chosen by cross-validation, and its seeds are averaged."""
    known, asked = _features(past).loc[labels.index], _features(present)
    usual: dict[str, Any] = {"objective": "binary", "metric": "average_precision", "verbosity": -1}
    usual |= {"learning_rate": 0.03, "feature_fraction": 0.5, "bagging_fraction": 0.8}
    trials = []
    for leaves in (4, 8, 16, 32):
        options = usual | {"num_leaves": leaves, "bagging_freq": 1, "num_threads": 1}
        curve = pd.Series(
            lightgbm.cv(options, lightgbm.Dataset(known, labels), 400)[
                "valid average_precision-mean"
            ]
        )
        trials.append((curve.max(), int(curve.argmax()) + 1, options))
    _, rounds, options = max(trials, key=lambda trial: trial[0])
    models = (
        lightgbm.train(options | {"seed": seed}, lightgbm.Dataset(known, labels), rounds)
        for seed in range(_SEEDS)
    )
    return pd.DataFrame([model.predict(asked) for model in models], columns=asked.index).mean()


def _features(ratings: pd.DataFrame) -> pd.DataFrame:
    """Seven for each direction, and their means over a user's raters."""
    age = (ratings["time"].max() - ratings["time"]).dt.total_seconds() / 86_400
    ratings = ratings.assign(age=age, negative=ratings["rating"] < 0, recent=age <= _RECENT_DAYS)
    parts = {
        side: ratings.groupby(side).agg(
            count=("rating", "size"),
            mean=("rating", "mean"),
            lowest=("rating", "min"),
            negative=("negative", "sum"),
            first=("age", "max"),
            last=("age", "min"),
            recent=("recent", "sum"),
        )
        for side in ("source", "target")
    }
    own = pd.concat([part.add_prefix(f"{side}_") for side, part in parts.items()], axis=1)
    of_raters = own.loc[ratings["source"]].groupby(ratings["target"].to_numpy()).mean()
    return own.join(of_raters.add_prefix("raters_"))
