"""One sweep over several data sets, to a paper's table, figure and diagnosis."""

import contextlib
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import jgcn
from experiments import depth_sweep, diagnose
from jgcn.report import formats
from jgcn.report.section import Cell, Table

NAMES = [f"csbm:nodes=400:features=16:seed={seed}" for seed in (1, 2)]
FLAGS = [
    f"--dataset={','.join(NAMES)}",
    "--depths=2,4",
    "--num_seeds=4",
    "--epochs=60",
    "--width=16",
]
MODELS = "--models=mlp,dgcn:input_dropout=0.1,appnp:propagation_weight=0.05:name=Mine & yours"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("paper")):
        assert depth_sweep.COMMAND.run([*FLAGS, MODELS, "--out=out"]) == 0
    return folder / "out"


def test_the_table_has_each_model_at_its_best_depth_with_ranks_and_paired_tests(out):
    runs, table = (
        pd.read_csv(out / "runs.csv"),
        pd.read_csv(out / "tables/comparison.csv", index_col=0),
    )
    found = pd.read_csv(out / "comparison.csv").set_index(["dataset", "variant"])
    assert table.index.tolist() == ["MLP", "DGCN (input dropout 0.1)", "Mine & yours"]
    assert len(runs) == 48 and list(table) == [*runs["dataset"].unique(), "mean rank"]
    ranks = []
    for name, own in runs.groupby("dataset"):
        valid = own.groupby(["variant", "depth"], sort=False)["valid_score"].mean()
        scores = own.set_index(["variant", "depth", "seed"]).sort_index()["test_score"]
        chosen = {key[0]: scores[key] for key in valid.groupby("variant", sort=False).idxmax()}
        best = chosen.pop(leader := valid.idxmax()[0])
        p = pd.Series(
            {k: scipy.stats.ttest_rel(v, best).pvalue for k, v in chosen.items()}
        ).sort_values()
        holm = np.minimum([2 * p.iloc[0], max(2 * p.iloc[0], p.iloc[1])], 1)
        np.testing.assert_allclose(found.loc[name]["p"][p.index], holm, rtol=1e-4)
        assert table[name].str.contains("†").sum() + table[name].str.contains("‡").sum() == sum(
            holm < 0.05
        )
        means = pd.Series({leader: best.mean()} | {k: v.mean() for k, v in chosen.items()})
        ranks.append(means[runs["variant"].unique()].rank(ascending=False))
    np.testing.assert_allclose(table["mean rank"], np.mean(ranks, axis=0))


def test_the_figure_has_a_panel_for_each_and_no_type_3_font(out):
    figure = jgcn.load_report(out).figures["score_by_depth"]
    assert len(figure.axes) == 2
    names = [text.get_text().strip() for text in figure.legends[0].get_texts()]
    assert names == ["MLP", "DGCN (input dropout 0.1)", "Mine & yours"]
    for path in out.glob("figures/*.pdf"):
        assert b"/Type3" not in path.read_bytes() and b"/FontFile2" in path.read_bytes()


def test_a_name_is_no_part_of_a_run_and_best_settings_are_each_data_sets(out, tmp_path, capsys):
    copy = shutil.copytree(out, tmp_path / "out")
    assert (
        depth_sweep.COMMAND.run([*FLAGS, MODELS.replace("Mine & yours", "Ours"), f"--out={copy}"])
        == 0
    )
    said = capsys.readouterr()
    assert (
        said.err.count("0 of 24 runs to train") == 2
        and "Ours" in said.out
        and "Mine" not in said.out
    )
    assert depth_sweep.COMMAND.run([FLAGS[0], f"--best_from={out}", "--dry_run"]) == 0
    assert capsys.readouterr().out.count("18 runs in") == 2
    for models in ("--models=gcn:name=A,dgcn:name=A", f"--dataset={NAMES[0]},{NAMES[0]}"):
        assert depth_sweep.COMMAND.run([*FLAGS, models, f"--out={copy}"]) == 2


def test_the_diagnosis_finds_who_ignores_the_graph_and_repeats_no_sentence(out, tmp_path, capsys):
    copy = shutil.copytree(out, tmp_path / "out")
    assert diagnose.COMMAND.run([f"--results={copy}", "--longer_epochs=0"]) == 0
    verdicts = pd.read_csv(copy / "verdicts.csv")
    assert len(verdicts) == 12 and verdicts["dataset"].nunique() == 2
    by_model = verdicts.set_index("model")
    np.testing.assert_allclose(by_model["graph_gain"]["mlp"], 0, atol=1e-6)
    assert (by_model["graph_gain"]["dgcn"] > 0.1).all()
    assert set(by_model["verdict"][["mlp", "appnp"]]) == {"ignores the graph"}
    assert "ignores the graph" not in set(by_model["verdict"]["dgcn"])
    assert by_model["advice"]["appnp"].str.contains("propagation_weight=0.9").all()
    finding = json.loads((copy / "diagnosis.json").read_text())["findings"][0]
    first = re.split("Verdicts on", capsys.readouterr().out)[1]
    assert [first.count(sentence) for sentence in finding["shared_reasons"]] == [1] * len(
        finding["shared_reasons"]
    )
    assert finding["shared_reasons"] and "It reaches" not in first


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_six_depths_fit_the_page(out, tmp_path):
    cells = [Cell("81.25 ± 10.52 (2/3)", stars % 3) for stars in range(6)]
    header = ["model", *(f"depth {2**k}" for k in range(6))]
    wide = Table("wide", "R² of 5 % & more", header, [["gcnii:family=original:x_y=#1", *cells]])
    tables = [formats.latex(wide), *(path.read_text() for path in out.glob("tables/*.tex"))]
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    figure = rf"\includegraphics[width=\linewidth]{{{out}/figures/score_by_depth.pdf}}"
    (tmp_path / "paper.tex").write_text(
        "\n".join([start, *tables, rf"\noindent{figure}\end{{document}}"])
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0 and "Overfull \\hbox" not in result.stdout, result.stdout
