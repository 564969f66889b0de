"""The made-up runs have 20 validation nodes and cannot be paired, as in earlier releases' folders.

So a difference near 50 % has a standard error of 15.8 points, and Student's t makes that 33.1.
"""

import pytest

import jgcn
from jgcn.report import conclusion
from jgcn.results.collection import Results
from tests.report.made_up import folder, run


@pytest.mark.parametrize(
    ("runs", "phrases"),
    [
        (
            [run("gcn", 2, valid=0.3, test=0.99), run("dgcn", 8, valid=0.7, test=0.6)],
            [
                "dgcn at depth 8 is best, with accuracy 70.00 % on validation and 60.00 % on",
                "Depth helps: that is 40.0 points better than gcn at depth 2, where 33.1 points",
                "try dgcn at depth 16",
            ],
        ),
        (
            [run("gcn", 2, valid=0.4), run("gcn", 8, valid=0.6)],
            ["does not help beyond the noise", "use gcn at depth 2"],
        ),
        (
            [run("gcn", 2, valid=0.9), run("gcn", 8, valid=0.2)],
            ["nothing deeper than 2", "at depth 8, gcn loses 70.0 points", "`jgcn diagnose"],
        ),
        (
            [run("gcn", 2, valid=0.8), run("dgcn", 2, valid=0.2), run("dgcn", 8, valid=0.7)],
            ["helps some models", "dgcn at depth 8 is 50.0 points better than at depth 2"],
        ),
        (  # One lucky seed makes the whole lead.
            [
                run("gcn", d, s, valid=1.0 if (d, s) == (8, 0) else 0.1)
                for d in (2, 8)
                for s in (0, 1)
            ],
            ["does not help beyond the noise", "that is 45.0 points better"],
        ),
        ([run(test=None), run(depth=8, status="failed")], ["on validation. Only one depth"]),
        (
            [run(valid=9.0, metric="mae"), run(depth=8, valid=2.0, metric="mae")],
            ["gcn at depth 8 is best, with MAE 2 on", "Depth helps: that is 7 better"],
        ),
    ],
)
def test_it_says_what_is_best_whether_depth_helps_and_what_next(tmp_path, runs, phrases):
    (said,) = conclusion.paragraphs(Results.load([folder(tmp_path, runs).path]))
    assert [phrase for phrase in phrases if phrase not in said] == []
    assert said.count(". ") == 2


def test_a_greater_depth_is_not_advised_once_it_was_tried_in_vain(tmp_path):
    results = Results.load([folder(tmp_path, [run(valid=0.3), run(depth=8, valid=0.7)]).path])
    finding = {"variant": "gcn", "depth": 8, "metric": "accuracy", "remedy_helped": False}
    finding |= {
        "cause": "too few hops to fit",
        "run_ids": [*results.records],
        "evidence": {"done": 2},
    }
    (said,) = conclusion.paragraphs(results, {"tried_advice": True, "findings": [finding]})
    assert "Next, use gcn at depth 8" in said


def test_without_a_validation_score_there_is_none(tmp_path):
    runs = [run(status="failed"), run(depth=4, status="diverged")]
    assert conclusion.paragraphs(Results.load([folder(tmp_path, runs).path])) == []


def test_a_notebook_gets_tables_and_figures_and_no_file_is_written(tmp_path):
    folder(tmp_path, [run("=gcn", 2, test=0.25), run("=gcn", 4, valid=0.6, test=0.75)])
    before = set(tmp_path.rglob("*"))
    report = jgcn.load_report(tmp_path)
    assert report.conclusion.startswith("On toy, =gcn at depth 4 is best")
    assert set(report.tables) == {"runs", "summary", "curves"}
    assert set(report.tables["curves"]["variant"]) == {"=gcn"}  # A CSV file would have '=gcn.
    figure = report.figures["score_by_depth"]
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[2, 25], [4, 75]]
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert set(tmp_path.rglob("*")) == before
