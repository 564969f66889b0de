import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize(
    "page",
    ["library.md", "paper.md", "reference/api.md", pytest.param("fit.md", marks=pytest.mark.slow)],
)
def test_python_snippets(page, monkeypatch):
    monkeypatch.setattr("jgcn.models.registry._registered", {})
    result = doctest.testfile(str(ROOT / "docs" / page), module_relative=False)
    assert result.attempted and not result.failed


@pytest.mark.slow
def test_commands(data_dir, tmp_path, monkeypatch):
    """With few epochs and seeds. The pages on data and predictions have tests of their own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JGCN_DATA_DIR", str(data_dir))
    names = (
        "sweeps",
        "diagnose",
        "stability",
        "batch",
        "replicate",
        "measurements",
        "large",
        "paper",
    )
    names += ("reference/training", "reference/report")
    pages = ["README.md", *(f"docs/{name}.md" for name in names)]
    blocks = re.findall(r"```sh\n(.*?)```", "".join((ROOT / p).read_text() for p in pages), re.S)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    commands = re.findall(
        r"^(?:(?:.*/bin/)?jgcn |python -m experiments\.)(\w+) (.*)", "\n".join(lines), re.M
    )
    assert len(commands) >= 9
    for name, text in commands:
        arguments = shlex.split(text, comments=True)
        if "# needs" in text:
            continue
        if name == "replicate":
            arguments += ["--claims=2", "--epochs=3"]
        elif "--results" not in text:
            arguments += ["--epochs=3", "--num_seeds=1", "--depths=2"]
        if name == "diagnose":
            arguments += ["--longer_epochs=0"]
        if "--try_advice" in text:
            arguments += ["--time_budget=20"]
        assert importlib.import_module(f"experiments.{name}").COMMAND.run(arguments) == 0, text


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", prose(target), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
            name
        )
