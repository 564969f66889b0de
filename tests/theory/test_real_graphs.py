import pytest

from jgcn.data import load_dataset
from jgcn.theory import lambda_l


@pytest.mark.parametrize(
    ("name", "expected"), [("cora", 0.9963794), ("citeseer", 0.9987438), ("pubmed", 0.9905195)]
)
def test_lambda_l(data_dir, name, expected):
    assert lambda_l(load_dataset(name, data_dir).graph) == pytest.approx(expected, abs=1e-7)
