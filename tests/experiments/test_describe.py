import json

import numpy as np
import pytest

from experiments.describe import COMMAND


@pytest.fixture
def tables(tmp_path):
    """A ring of six with one edge repeated, and a seventh node alone."""
    edges, nodes = tmp_path / "edges.csv", tmp_path / "nodes.csv"
    edges.write_text("source,target\n" + "".join(f"{k % 6},{(k + 1) % 6}\n" for k in range(7)))
    labels = ["a", "a", "a", "b\x1b[2J", "b\x1b[2J", "b\x1b[2J", ""]
    nodes.write_text("id,topic\n" + "".join(f"{k},{label}\n" for k, label in enumerate(labels)))
    return [f"--edges={edges}", f"--nodes={nodes}", "--label_column=topic"]


def test_json(tables, capsys):
    assert COMMAND.run([*tables, "--json"]) == 0
    output, notes = capsys.readouterr()
    facts = json.loads(output)
    expected = {
        "nodes": 7,
        "edges": 6,
        "features": 0,
        "classes": 2,
        "labelled": 6,
        "components": 2,
        "max_degree": 2,
        "repeated_edges": 1,
        "degree_distribution": {"0": 1, "1": 0, "2-3": 6},
        "edge_homophily": pytest.approx(4 / 6),
        "adjusted_homophily": pytest.approx(1 / 3),
        "majority_share": 0.5,
        "splits": [{"train": 2, "valid": 2, "test": 2}],
        "lambda_l": pytest.approx((1 + 2 * np.cos(np.pi / 3)) / 3, abs=1e-5),
    }
    assert {name: facts[name] for name in expected} == expected
    assert "Merged 1 repeated edge" in notes
    assert "--synthetic_features" in facts["warnings"][0]


def test_a_directed_graph_has_no_lambda_l(tables, capsys):
    assert COMMAND.run([*tables, "--json", "--symmetrize=none"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["lambda_l"], facts["edges"]) == (None, 6)


def test_table(tables, capsys):
    assert COMMAND.run(tables) == 0
    output = capsys.readouterr().out
    assert "7 (1 isolated)" in output
    assert "Nodes by degree" in output
    assert "\x1b" not in output


def test_edges_alone(tables, capsys):
    assert COMMAND.run(tables[:1]) == 0
    assert "6 (0 isolated)" in capsys.readouterr().out


def test_a_mistake_is_one_line(tables, capsys):
    assert COMMAND.run([*tables, "--label_column=subject"]) == 2
    output, error = capsys.readouterr()
    assert (output, error.count("\n")) == ("", 1)
    assert "no column 'subject'" in error
