import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from jgcn.report import drawing
from jgcn.report.build import write_report
from jgcn.results.folder import ResultFolder
from tests.report.made_up import folder, run

DATA, MODEL = "<b>=x</b> $\\nope{$ 図", "_my.$\\nope$<i>&"

# Loads the page in frames of two widths, and writes down what the browser made of it.
PROBE = """<!doctype html><meta charset="utf-8">
<iframe src="report.html" width="1200"></iframe><iframe src="report.html" width="360"></iframe>
<pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const all = selector => [...page.querySelectorAll(selector)];
    const style = element => page.defaultView.getComputedStyle(element);
    return {
      title: all("h1")[0].innerText,
      headings: all("main h2").map(e => e.innerText),
      cells: all("td").map(e => e.innerText),
      bold: all("td").filter(e => style(e).fontWeight > 500).map(e => e.innerText),
      notices: all(".notice").map(e => e.innerText),
      images: all("img").map(e => [e.naturalWidth, e.width]),
      foreign: all("b, i, script, link").length,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    };
  }));
</script>"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    runs = [
        run(MODEL, 2, valid=0.9, test=0.25, data=DATA, classes=1),
        run(MODEL, 4, status="diverged", data=DATA),
        run("dgcn", 2, valid=0.8, test=0.75, data=DATA, track=True),
        run("dgcn", 4, status="failed", data=DATA),
    ]
    return Path(write_report(folder(tmp_path_factory.mktemp("report"), runs)))


def test_every_view_is_written(report):
    for name in ("score_by_depth", "gap_by_depth", "learning_curves", "tracked", "gates"):
        assert (report.parent / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (report.parent / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    runs = pd.read_csv(report.parent / "runs.csv")
    assert runs["status"].tolist() == ["done", "diverged", "done", "failed"]
    assert set(runs["dataset"]) == {DATA}
    assert pd.read_csv(report.parent / "summary.csv")["gap_mean"][0] == pytest.approx(-0.01)
    links = re.findall(r'href="([^#"]+)"', report.read_text(encoding="utf-8"))
    assert {"curves.csv", "tables/scores.md", "tables/scores.tex"} <= set(links)
    assert all((report.parent / link).is_file() for link in links)


def test_the_page_renders_alone_wide_and_narrow(report, tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if not browser:
        pytest.skip("needs Chromium on PATH")
    shutil.copy(report, tmp_path)
    (tmp_path / "probe.html").write_text(PROBE)
    command = [
        *(browser, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        *(f"--user-data-dir={tmp_path / 'profile'}", "--allow-file-access-from-files"),
        *("--dump-dom", (tmp_path / "probe.html").as_uri()),
    ]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()
    wide, narrow = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))
    for page in (wide, narrow):
        assert page["title"] == DATA and page["foreign"] == 0
        assert page["headings"][:3] == ["Conclusion", "Scores", "Learning curves"]
        assert page["cells"] == [
            MODEL,
            "25.00**\nvalidation 90.00",
            "diverged",
            "dgcn",
            "75.00*\nvalidation 80.00",
            "failed",
        ]
        assert page["bold"] == ["25.00**\nvalidation 90.00"]
        assert MODEL in page["notices"][0] and "<no such layer>" in page["notices"][1]
        assert len(page["images"]) == 5
        assert all(natural > 0 and shown > 0.37 * natural for natural, shown in page["images"])
        assert page["overflow"] == 0


def test_only_changed_figures_are_drawn_and_stale_ones_go(tmp_path, monkeypatch):
    drawn = []

    def draw(chart):
        drawn.append(chart.name)
        return {"png": b"png", "pdf": b"pdf"}

    def rebuild(*runs):
        drawn.clear()
        write_report(folder(tmp_path, runs))
        return drawn

    monkeypatch.setattr(drawing, "draw", draw)
    assert len(rebuild(run("dgcn"))) == 4
    assert rebuild(run("dgcn")) == []
    assert rebuild(run("dgcn", test=0.9)) == ["score_by_depth"]
    (tmp_path / "figures/gates.pdf").unlink()
    assert rebuild(run("dgcn", test=0.9)) == ["gates"]
    (tmp_path / "figures/mine.png").touch()
    rebuild(run("gcn"))
    assert not list(tmp_path.rglob("gates.*")) and (tmp_path / "figures/mine.png").exists()


def test_the_csv_files_are_there_even_if_drawing_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "draw", lambda chart: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_report(folder(tmp_path, [run()]))
    assert (
        len(pd.read_csv(tmp_path / "runs.csv")) == len(pd.read_csv(tmp_path / "summary.csv")) == 1
    )


@pytest.mark.parametrize("status", ["diverged", "failed", "missing"])
def test_a_sweep_without_a_finished_run_has_a_page(tmp_path, status):
    page = Path(write_report(folder(tmp_path, [run("dgcn", status=status)])))
    assert f">{status}</td>" in page.read_text(encoding="utf-8")


def test_a_folder_without_a_sweep_has_a_page(tmp_path):
    empty = ResultFolder(tmp_path)
    empty.create()
    assert "no results yet" in Path(write_report(empty)).read_text(encoding="utf-8")
    assert not (tmp_path / "runs.csv").exists()
