from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.trust.conftest import fewer_baselines  # noqa: F401

CASES = Path(__file__).with_name("cases")


@pytest.fixture
def case(users_folder):
    """Works in a copy of a case's folder."""
    return lambda name: users_folder(CASES / name)


@pytest.fixture
def ratings():
    """Users and films, both numbered from 1. A user's taste shows only in the sign of the stars."""
    rng = np.random.default_rng(0)
    taste, genre = rng.integers(2, size=200), np.arange(30) % 2
    user, film = rng.integers(200, size=1600), rng.integers(30, size=1600)
    stars = np.where(taste[user] == 1, 1, -1) * rng.integers(1, 4, 1600) + rng.normal(0, 2, 1600)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=1600), "D")
    users = pd.DataFrame({"id": range(1, 201), "age": rng.integers(18, 80, 200)})
    users["taste"] = np.where(users["id"] > 150, None, np.array(["sour", "kind"])[taste])
    return {
        "users": users,
        "films": pd.DataFrame({"id": range(1, 31), "category": np.array(["war", "love"])[genre]}),
        "ratings": pd.DataFrame(
            {"user_id": user + 1, "film_id": film + 1, "stars": stars.round(), "day": days}
        ),
        "follows": pd.DataFrame(rng.integers(1, 201, (300, 2)), columns=["source", "target"]),
        "truth": np.array(["sour", "kind"])[taste],
    }


@pytest.fixture
def rating_files(ratings, tmp_path, monkeypatch):
    """Their flags, in a folder that has them."""
    monkeypatch.chdir(tmp_path)
    for name in ("users", "films", "ratings", "follows"):
        ratings[name].to_csv(f"{name}.csv", index=False)
    return {
        "edges": "user:rates:film=ratings.csv,user:follows:user=follows.csv",
        "nodes": "film=films.csv,user=users.csv",
        "label_column": "taste",
    }
