"""A new kind of ensemble member, and a new preprocessing, are a file each."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jgcn

TRANSFORM = """
import numpy as np
from jgcn.prediction.transform import Transform

class Distance(Transform):
    def fit(self, data):
        return {"centre": data.dense_features().mean(axis=0)}

    def apply(self, arrays, data):
        return np.linalg.norm(data.dense_features() - arrays["centre"], axis=1, keepdims=True)

TRANSFORM = Distance()
"""
LEARNER = """
import numpy as np
from scipy.special import softmax
from jgcn.prediction.learner import Candidate, Learner

class Centroids(Learner):
    baselines = {"centroids": Candidate("nearest", "distance", 1, {"depth": 0})}

    def cost(self, candidate, sizes):
        return 1e-6 * sizes.labels

    def grow(self, request, train, earlier):
        truth = request.target.truth(request.data.labels[train])
        return {"means": truth.T @ request.data.features[train] / truth.sum(axis=0)[:, None]}

    def predict(self, member, query):
        distances = abs(query.data.features[query.rows] - member.variables["means"].T)
        return softmax(-5 * distances, axis=1)

LEARNER = Centroids()
"""
USE = """
import numpy as np, jgcn
def shells(seed):
    rng = np.random.default_rng(seed)
    x, labels = rng.normal(size=(400, 30)), np.arange(400) % 2
    x *= (3 + labels[:, None]) / np.linalg.norm(x, axis=1, keepdims=True)
    return jgcn.data.from_arrays(*rng.integers(400, size=(2, 800)), x, labels)
board = jgcn.fit(shells(0), out="out", max_trials=0).leaderboard.set_index("model")
assert board.weight.idxmax() == "centroids" and board.valid_score["centroids"] == 1
assert (jgcn.predict("out", shells(1))["class"].astype(int) == np.arange(400) % 2).all()
"""


@pytest.mark.slow
def test_a_learner_and_a_transform_join_the_fit_and_its_stored_predictor(tmp_path):
    package = shutil.copytree(Path(jgcn.__file__).parent, tmp_path / "jgcn")
    (package / "prediction/transforms/distance.py").write_text(TRANSFORM)
    (package / "prediction/learners/nearest.py").write_text(LEARNER)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", USE], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
