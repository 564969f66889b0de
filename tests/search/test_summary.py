from types import SimpleNamespace

import numpy as np

from jgcn.prediction.target import Target
from jgcn.search.summary import _by_class


def by_class(task, answers, labels, names):
    problem = SimpleNamespace(target=Target.of(task, len(names)))
    return _by_class(problem, np.array(answers), np.array(labels), names)


def test_precision_recall_and_confusion_with_a_class_that_is_never_said():
    found = by_class("classification", [0, 0, 1, 0], [0, 1, 1, 2], "abc")
    expected = [[1, 1 / 3, 1, 1 / 2], [2, 1, 1 / 2, 2 / 3], [1, np.nan, 0, 0]]
    np.testing.assert_allclose([row[1:] for row in found["classes"]], expected)
    assert found["confusion"] == [[1, 0, 0], [1, 1, 0], [1, 0, 0]]


def test_a_lone_label_is_one_row():
    found = by_class("multilabel", [[1], [1], [0]], [[1], [0], [0]], ["a"])
    assert found == {"classes": [["a", 1, 1 / 2, 1, 2 / 3]]}
