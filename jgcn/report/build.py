"""Rebuilds every view of a result folder: the CSV files, the tables, the figures and the page."""

import base64
import hashlib
import json
import re
from pathlib import Path

import jinja2
import numpy as np

from jgcn.report import (
    comparison,
    conclusion,
    curves,
    diagnosis,
    fit,
    formats,
    gates,
    provenance,
    replication,
    scores,
    stability,
    tracked,
)
from jgcn.report.section import Chart, Notice, Section, Source, Table
from jgcn.results.collection import Results
from jgcn.results.folder import ResultFolder
from jgcn.results.palette import Palette

# In the order of the page. Each has `section(source: Source) -> Section | None`.
SECTIONS = (
    conclusion,
    comparison,
    scores,
    diagnosis,
    curves,
    tracked,
    gates,
    stability,
    provenance,
)

_HERE = Path(__file__).parent
# The views that were last written, with a hash of each figure and of what it shows.
_MANIFEST = ".views.json"
_VIEW = re.compile(r"((figures|tables)/)?\w[\w.-]*\.(png|pdf|md|tex|csv)")
Images = dict[str, bytes]


def write_report(folder: ResultFolder, results: Results | None = None) -> str:
    """Writes the views of `results`, by default the folder's own, and returns the page's path."""
    results = Results.load([folder.path]) if results is None else results
    if results.records:
        folder.write("runs.csv", formats.csv_text(results.runs))
        folder.write("summary.csv", formats.csv_text(results.summary))
    sections = sections_of(folder, results)
    views, images = _write_views(folder, sections)

    def embedded(chart: Chart) -> str:
        return base64.b64encode(images[f"figures/{chart.name}.png"]).decode()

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
        title=", ".join(names) or Path(folder.identity).name,
        sections=sections,
        embedded=embedded,
        rendered=lambda block: environment.get_template(block.name).render(block.values),
        files=[*(["runs.csv", "summary.csv"] if results.records else []), *sorted(views)],
    )
    folder.write("report.html", page.encode(errors="replace"))
    return folder.place("report.html")


def view_names(folder: ResultFolder) -> list[str]:
    """The tables and figures that were last written, and the list of them."""
    stored = folder.read_json(_MANIFEST)
    return [*filter(_VIEW.fullmatch, stored if isinstance(stored, dict) else ()), _MANIFEST]


def sections_of(folder: ResultFolder, results: Results) -> list[Section]:
    source = Source(folder, results, Palette())
    sections = fit.sections(source) + replication.sections(source)
    sections += [section for module in SECTIONS if (section := module.section(source))]
    if folder.damaged:
        sections.insert(0, Section("Damaged files", [*map(Notice, damage(folder))]))
    return sections


def damage(folder: ResultFolder) -> list[str]:
    """A sentence for each file that `write_report` could not read."""
    return [
        f"{folder.place(name)} is damaged, so the page lacks it. Run the command that wrote it "
        "again, or delete it."
        for name in sorted(folder.damaged)
    ]


def _write_views(folder: ResultFolder, sections: list[Section]) -> tuple[list[str], Images]:
    """Draws only the figures that changed, and removes the views that no section has any more."""
    before, views, images = folder.read_json(_MANIFEST), dict[str, str](), Images()
    before = before if isinstance(before, dict) else {}
    for section in sections:
        texts = {name: formats.csv_text(table) for name, table in section.files.items()}
        for block in section.blocks:
            if isinstance(block, Table):
                texts[f"tables/{block.name}.md"] = formats.markdown(block)
                texts[f"tables/{block.name}.tex"] = formats.latex(block)
                texts[f"tables/{block.name}.csv"] = formats.table_csv(block)
            elif isinstance(block, Chart):
                images |= (drawn := _write_chart(folder, block, before))
                views |= {name: _digest(block, image) for name, image in drawn.items()}
        for name, text in texts.items():
            folder.write(name, text)
            views[name] = ""
    for name in filter(_VIEW.fullmatch, before.keys() - views.keys()):
        folder.delete(name)
    folder.write_json(_MANIFEST, views)
    return list(views), images


def _write_chart(folder: ResultFolder, chart: Chart, before: dict[str, str]) -> Images:
    names = {kind: f"figures/{chart.name}.{kind}" for kind in ("png", "pdf")}
    images = {name: folder.read(name) or b"" for name in names.values()}
    if any(before.get(name) != _digest(chart, image) for name, image in images.items()):
        from jgcn.report.drawing import draw

        images = {names[kind]: image for kind, image in draw(chart).items()}
        for name, image in images.items():
            folder.write(name, image)
    return images


def _digest(chart: Chart, image: bytes) -> str:
    """Covers the file too, which another job, or one that was cut short, may have replaced."""
    content = json.dumps(chart.panels, default=lambda values: np.asarray(values).tolist())
    return hashlib.sha256(
        content.encode() + (_HERE / "drawing.py").read_bytes() + image
    ).hexdigest()
