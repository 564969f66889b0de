"""Rebuilds every view of a result folder: the CSV files, the tables, the figures and the page."""

import base64
import hashlib
import json
import re
from pathlib import Path

import jinja2
import numpy as np

from jgcn.report import (
    curves,
    diagnosis,
    formats,
    gates,
    provenance,
    replication,
    scores,
    stability,
    tracked,
)
from jgcn.report.palette import Palette
from jgcn.report.section import Chart, Section, Source, Table
from jgcn.sweep.folder import ResultFolder
from jgcn.sweep.results import Results

# In the order of the page. Each has `section(source: Source) -> Section | None`.
SECTIONS = (
    diagnosis,
    scores,
    curves,
    tracked,
    gates,
    stability,
    provenance,
)

_HERE = Path(__file__).parent
# The views that were last written, with a hash of what each figure shows.
_MANIFEST = ".views.json"
_VIEW = re.compile(r"((figures|tables)/)?\w[\w.-]*\.(png|pdf|md|tex|csv)")


def write_report(folder: ResultFolder, results: Results | None = None) -> Path:
    """Writes the views of `results`, by default the folder's own, and returns the page's path."""
    results = Results.load([folder.path]) if results is None else results
    if results.records:
        folder.write("runs.csv", formats.csv_text(results.runs))
        folder.write("summary.csv", formats.csv_text(results.summary))
    source = Source(folder, results, Palette())
    sections = replication.sections(source)
    sections += [section for module in SECTIONS if (section := module.section(source))]
    views = _write_views(folder, sections)

    def embedded(chart: Chart) -> str:
        return base64.b64encode((folder.path / f"figures/{chart.name}.png").read_bytes()).decode()

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    names = dict.fromkeys(data["name"] for data in results.datasets.values())
    page = environment.get_template("page.html.jinja").render(
        title=", ".join(names) or folder.path.resolve().name,
        sections=sections,
        embedded=embedded,
        rendered=lambda block: environment.get_template(block.name).render(block.values),
        files=[*(["runs.csv", "summary.csv"] if results.records else []), *sorted(views)],
    )
    return folder.write("report.html", page.encode(errors="replace"))


def _write_views(folder: ResultFolder, sections: list[Section]) -> list[str]:
    """Draws only the figures that changed, and removes the views that no section has any more."""
    before, views = folder.read_json(_MANIFEST), dict[str, str]()
    before = before if isinstance(before, dict) else {}
    # Without the hashes, a command that is cut short cannot leave a figure under a wrong one.
    folder.write_json(_MANIFEST, dict.fromkeys(before, ""))
    for section in sections:
        texts = dict(section.files)
        for block in section.blocks:
            if isinstance(block, Table):
                texts[f"tables/{block.name}.md"] = formats.markdown(block)
                texts[f"tables/{block.name}.tex"] = formats.latex(block)
                texts[f"tables/{block.name}.csv"] = formats.table_csv(block)
            elif isinstance(block, Chart):
                views |= _write_chart(folder, block, before)
        for name, text in texts.items():
            folder.write(name, text)
            views[name] = ""
    for name in filter(_VIEW.fullmatch, before.keys() - views.keys()):
        (folder.path / name).unlink(missing_ok=True)
    folder.write_json(_MANIFEST, views)
    return list(views)


def _write_chart(folder: ResultFolder, chart: Chart, before: dict[str, str]) -> dict[str, str]:
    content = json.dumps(chart.panels, default=lambda values: np.asarray(values).tolist())
    digest = hashlib.sha256(content.encode() + (_HERE / "drawing.py").read_bytes()).hexdigest()
    names = {kind: f"figures/{chart.name}.{kind}" for kind in ("png", "pdf")}
    if not all(before.get(n) == digest and (folder.path / n).exists() for n in names.values()):
        from jgcn.report.drawing import draw

        for kind, image in draw(chart).items():
            folder.write(names[kind], image)
    return dict.fromkeys(names.values(), digest)
