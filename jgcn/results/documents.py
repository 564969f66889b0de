"""The versioned JSON files that commands leave in a result folder, and the report reads."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jgcn.results import migrations
from jgcn.results.folder import ResultFolder


class Document(NamedTuple):
    """`upgraded` reads any earlier version as this one."""

    name: str
    version: int
    upgraded: Callable[[Mapping[str, Any]], dict[str, Any]] = dict

    def read(self, folder: ResultFolder) -> dict[str, Any] | None:
        """None if the folder lacks it, or if it is damaged, which the folder then notes."""
        content = folder.read_json(self.name)
        if not isinstance(content, dict) or not isinstance(content.get("version"), int):
            if folder.has(self.name):
                folder.damaged.add(self.name)
            return None
        migrations.check_version(folder.place(self.name), content, self.version)
        return self.upgraded(content)

    def write(self, folder: ResultFolder, content: Mapping[str, Any]) -> None:
        folder.write_json(self.name, self.versioned(content))

    def versioned(self, content: Mapping[str, Any]) -> dict[str, Any]:
        return {"version": self.version, **content}


DIAGNOSIS = Document("diagnosis.json", 1)
STABILITY = Document("stability.json", 1)
FIT = Document("fit.json", 2, migrations.fit_summary)


def claim(name: str) -> Document:
    """`name` is as `claim_name` gives it."""
    return Document(f"claims/{name}.json", 1)


def claim_name(content: Mapping[str, Any]) -> str:
    return "-".join(filter(None, [f"{content['number']:02}", content.get("other_graph")]))


def plain(value: Any) -> Any:
    """Rounds floats to the seven digits that float32 has. One that is not finite becomes None."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    return value
