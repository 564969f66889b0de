import dataclasses

import numpy as np
import optax
import pytest

from jgcn.common.errors import InputError
from jgcn.diagnosis import binary, compare_stability


def test_classes_are_merged_by_their_training_sizes(communities):
    data = communities(0)
    labels = data.labels.copy()
    labels[data.splits[0].train] = [1] * 44 + [0] * 26 + [2] * 20
    merged, said = binary.two_classes(
        dataclasses.replace(data, labels=labels, class_names=tuple("abc"))
    )
    np.testing.assert_array_equal(merged, labels != 1)
    assert said.endswith("Label 1 holds: a, c.")


def test_narrowing_keeps_the_leading_directions():
    x = np.random.default_rng(0).normal(size=(40, 30))
    values = np.linalg.svd(binary.narrowed(x, 4), compute_uv=False)
    np.testing.assert_allclose(values, np.linalg.svd(x, compute_uv=False)[:4], rtol=1e-4)


def test_multi_label_data_without_test_nodes_and_a_model_without_a_bound(communities):
    data = communities(0)
    tasks = np.stack([data.labels == 0, np.arange(300) % 2], axis=1).astype(np.int32)
    split = data.splits[0]._replace(test=np.zeros(0, int))
    data = dataclasses.replace(data, labels=tasks, num_classes=2, splits=(split,))
    document = compare_stability(data, "sgc", [1], epochs=3, width=4, num_swaps=2)
    (measurement,) = document["measurements"]
    changes = measurement["curves"]["largest_change"]
    assert (measurement["setting"], len(changes), changes[0]) == ("practical", 4, 0)
    assert changes[-1] > 0
    assert "log10_epsilon" not in measurement["curves"]
    notes = " ".join(document["notes"])
    assert all(part in notes for part in ("task 1", "no bound for sgc", "Validation nodes stand"))


@pytest.mark.parametrize(
    ("models", "arguments", "message"),
    [
        ("sgc", {"setting": "theorem"}, "not sgc"),
        ("gcn:patience=5", {}, "patience plays no part"),
        (
            "gcn",
            {"num_swaps": 1000, "memory_limit": 0.1},
            r"1001 copies .* Lower --num_swaps to \d+",
        ),
        ("gcn", {"memory_limit": 1e-6}, "Lower the width"),
    ],
)
def test_refusals_come_before_any_work(communities, tmp_path, models, arguments, message):
    with pytest.raises(InputError, match=message):
        compare_stability(communities(0), models, [2], out=tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


MOST_RATE = 0.0


def descend(rate):
    return optax.polyak_sgd(MOST_RATE)  # It takes the loss too.


def test_an_edited_optimiser_is_measured_anew(communities, tmp_path, monkeypatch):
    def losses():
        how = {"setting": "practical", "num_swaps": 1, "epochs": 3, "out": tmp_path}
        found = compare_stability(communities(0), "sgc", [1], optimizer=descend, **how)
        return found["measurements"][0]["curves"]["train_loss"]

    assert len(set(losses())) == 1
    monkeypatch.setitem(globals(), "MOST_RATE", 0.1)
    assert np.all(np.diff(losses()) < 0)
