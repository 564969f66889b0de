import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from jgcn.report import curves, drawing, gates, scores, tracked
from jgcn.report.section import Cell, Chart, Notice, Source, Table
from jgcn.results.collection import Results
from jgcn.results.palette import Palette
from tests.report.made_up import folder, run


@pytest.fixture
def source(tmp_path):
    return lambda *runs, **more: Source(
        folder(tmp_path, runs, **more), Results.load([tmp_path]), Palette()
    )


def blocks(section, kind):
    return [block for block in section.blocks if isinstance(block, kind)]


def test_the_table_shows_test_scores_and_marks_by_validation(source):
    section = scores.section(
        source(
            run("gcn", 2, 0, valid=0.8, test=0.6),
            run("gcn", 2, 1, valid=0.8, test=0.7),
            run("gcn", 16, 0, valid=0.7, test=0.99),
            run("gcn", 16, 1, status="diverged"),
            run("sgc", 2, 0, status="diverged"),
            run("sgc", 2, 1, status="failed"),
            run("sgc", 4, 0, valid=0.6, test=0.625, classes=1),
            run("sgc", 16, 0, status="missing"),
            synthetic_features="random:8",
        )
    )
    (table,) = blocks(section, Table)
    assert table.header == ["model", "depth 2", "depth 4", "depth 16"]
    assert table.cells() == [
        [Cell("gcn"), Cell("65.00 ± 5.00", 2), Cell(""), Cell("99.00 (1/2)")],
        [Cell("sgc"), Cell("diverged, failed"), Cell("62.50", 1), Cell("missing")],
    ]
    assert table.asides == {
        (0, 1): "validation 80.00",
        (0, 3): "validation 70.00",
        (1, 2): "validation 60.00",
    }
    counts, majority = blocks(section, str)
    assert "8 planned, 4 done, 2 diverged, 1 failed, 1 missing" in counts
    assert "62.50" in majority
    synthetic, one_class = (notice.text for notice in blocks(section, Notice))
    assert "synthetic (random:8)" in synthetic
    assert "sgc at depth 4" in one_class and "gcn at" not in one_class

    score, gap = (chart.panels[0].lines[0] for chart in blocks(section, Chart))
    np.testing.assert_allclose([score.x, score.y, score.spread], [[2, 16], [65, 99], [5, 0]])
    np.testing.assert_allclose(gap.y, [-0.01, 0.13])


def test_without_test_nodes_the_table_says_that_it_shows_validation(source):
    (table,) = blocks(scores.section(source(run(valid=0.75, test=None))), Table)
    assert table.caption.startswith("Validation") and table.rows == [["gcn", Cell("75.00", 2)]]


def test_data_sets_and_metrics_are_never_mixed(source):
    runs = [run(data="a/b", test=0.1), run(data="A b", test=0.2)]
    tables = blocks(scores.section(source(*runs, run(data="A b", metric="roc_auc"))), Table)
    assert [table.rows[0][1] for table in tables] == [Cell(f"{n}.00", 2) for n in (10, 20, 50)]
    assert [table.name for table in tables] == ["scores-1-a-b", "scores-2-a-b", "scores-3-a-b"]


def test_curves_end_where_their_runs_stopped(source):
    runs = [run(seed=s, valid=v, epochs=e) for s, v, e in [(0, 0.9, 3), (1, 0.1, 9), (2, 0.5, 6)]]
    section = curves.section(source(*runs, run(seed=3, status="failed")))
    table = section.files["curves.csv"]
    assert table.groupby("seed")["epoch"].agg(list).to_dict() == {
        seed: list(range(1, epochs + 1)) for seed, epochs in enumerate([3, 9, 6])
    }
    np.testing.assert_allclose(table["train_loss"], 1 / table["epoch"], rtol=1e-6)
    _, train, valid, selected = section.blocks[0].panels[0].lines
    assert len(train.x) == len(valid.x) == 6
    np.testing.assert_allclose([selected.x, selected.y], [[5], [1 / 5 + 0.25]])


def test_gates_and_tracked_measures_keep_their_layers(source):
    made = source(run("dgcn", 3, 0, track=True), run("dgcn", 3, 1, track=True), run("gcn"))
    alpha = gates.section(made).blocks[0].panels[0].lines[0]
    np.testing.assert_allclose(
        [alpha.x, alpha.y, alpha.spread], [[1, 2, 3], [0.5, 0.6, 0.7], [0.5] * 3]
    )
    section = tracked.section(made)
    by_epoch, by_layer = (panel.lines[0] for panel in section.blocks[0].panels)
    np.testing.assert_array_equal([by_epoch.x, by_epoch.y], [[0, 5], [2, 5]])
    np.testing.assert_array_equal([by_layer.x, by_layer.y], [[1, 2, 3], [3, 4, 5]])
    table = section.files["tracked.csv"]
    assert table.query("seed == 1 and epoch == 5 and layer == 2")["value"].tolist() == [4]


def test_forty_variants_stay_apart_and_inside_the_figure(source):
    models = ["gcn", "dgcn", "mine.A", "mine.B"]
    made = source(
        *(run(m, valid=k / 20, learning_rate=k / 1000, width=k) for m in models for k in range(10))
    )
    section = scores.section(made)
    assert len(blocks(section, Table)[0].rows) == 40
    chart = blocks(section, Chart)[0]
    lines = [line for panel in chart.panels for line in panel.lines]
    assert len({line.style for line in lines}) == len(lines) == 24
    assert {int(line.label.rpartition(" ")[2].rstrip(")")) for line in lines} == set(range(4, 10))
    colors = {(line.label.split(" (")[0], line.style.color) for line in lines}
    in_curves = curves.section(made).blocks[0].panels[0].lines
    assert colors == {(line.label, line.style.color) for line in in_curves if line.label}
    assert len({color for _, color in colors}) == 4

    with drawing.settings():
        figure = drawing.make_figure(chart)
        renderer = FigureCanvasAgg(figure).get_renderer()
        legend = figure.legends[0].get_window_extent(renderer)
        boxes = [legend, *(axes.get_tightbbox(renderer) for axes in figure.axes)]
    for number, box in enumerate(boxes):
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        assert not any(box.overlaps(other) for other in boxes[:number])
