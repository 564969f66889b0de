"""What the runs were made from: the data, the flags, the versions and the devices."""

from jgcn.data.notes import Caution
from jgcn.report.section import Block, Notice, Section, Source, Template
from jgcn.results.migrations import typed_notes


def section(source: Source) -> Section | None:
    blocks: list[Block] = []
    for data in source.results.datasets.values():
        train, valid, test = data["split_sizes"][0]
        kind = "tasks" if data.get("task") == "multilabel" else "classes"
        blocks.append(
            f"{data['name']} has {data['nodes']:,} nodes, {data['features']:,} features and "
            f"{data['classes']:,} {kind}. Its split ({data['split'] or 'given'}) has {train:,} "
            f"training, {valid:,} validation and {test:,} test nodes. Its fingerprint is "
            f"{data['fingerprint']}."
        )
        blocks += note_blocks(data["notes"])
    records = source.results.records.values()
    setups = dict.fromkeys(
        (record["devices"], *(f"{name} {version}" for name, version in record["versions"].items()))
        for record in records
        if "versions" in record
    )
    blocks += [
        f"Trained on {devices}, with {', '.join(versions)}." for devices, *versions in setups
    ]
    errors = {(r["model"], r["result"]["error"]): None for r in records if "error" in r["result"]}
    blocks += [Notice(f"{model} failed: {error}") for model, error in errors]
    for name in source.folder.names("", ".flags"):
        text = (source.folder.read(name) or b"").decode(errors="replace")
        blocks.append(Template("listing.html.jinja", {"name": name, "text": text}))
    return Section("Data and settings", blocks) if blocks else None


def note_blocks(stored: list[str]) -> list[str | Notice]:
    return [Notice(note) if isinstance(note, Caution) else note for note in typed_notes(stored)]
