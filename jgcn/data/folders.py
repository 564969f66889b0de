"""Tells from their names which of a folder's files make up its graph."""

import re
from itertools import product
from pathlib import Path

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import files
from jgcn.data.readers import geom_gcn

_PACKED = r"(\.\w+)?"
_TABLE = re.compile(
    r".*\.(csv|tsv|txt|tab|dat|edges|edgelist|parquet|pq|jsonl?|npy|npz|xlsx?|ods|mtx"
    rf"|(node_)?labels|node_attrs|feat){_PACKED}"
)
_GRAPH = re.compile(rf".*\.(graphml|gexf|gml|net|paj|sif|adjlist|cyjs|mat|mtx){_PACKED}")
_LATER_ROLE = "(?!.*[-_ ](node|vert|label|target|class|feat|edge|link))"  # knowledge_nodes.csv
_ROLES = {
    "edges": r"(?<![a-z])(?<!group-)(edge|link)(?=s|list|[^a-z])(?!.*(feat|label|attr))"
    rf"|(?<!group-)(edge|link){_LATER_ROLE}(?!.*(feat|label|attr))|_a\.txt|(^|[-_])adj",
    "features": r"feat|node_attr|(^|[-_])x\.np",
    "labels": r"(?<!edge_)(?<!graph_)label|target|class|group-edges|(^|[-_])y\.np",
    "nodes": "node|vert",
}
_NO_DATA = re.compile(
    r"(?i)readme|licen[cs]e|citing|.*_graph_indicator|.*\.(md|pdf|html|png|jpg|svg|py|ipynb|r|sh|log|flags|bib)$"
)


def main_file(folder: Path) -> Path:
    """Returns the file that stands for the one graph in a folder, or in its `raw/`."""
    # A file that is named as a graph's, even in `raw/`, goes before one that merely could be one.
    for candidates, place in product((_named_graphs, _possible_graphs), (folder, folder / "raw")):
        found = candidates(_file_names(place))
        if len(found) > 1:
            raise InputError(f"{place} holds several graphs. Give one file of {listed(found)}.")
        if found:
            return place / found[0]
    raise InputError(
        f"{folder} holds no graph in a known format. Give a file, or name your tables with "
        "--edges and --nodes."
    )


def _named_graphs(names: list[str]) -> list[str]:
    return (
        [name for name in names if re.fullmatch(r"ind\..+\.x", name)]
        or [name for name in names if re.fullmatch(r".*\.content(\.\w+)?", name)]
        or [name for name in names if name == geom_gcn.EDGES]
        or [name for name in names if name.startswith("edge.csv")][:1]
        or [n for n in names if _role(n) == "edges" and re.search("edge|link", n.lower())]
        or [name for name in names if name.endswith(".npz") and _role(name) in (None, "edges")]
    )


def _possible_graphs(names: list[str]) -> list[str]:
    return (
        [name for name in names if _role(name) == "edges"]
        or [name for name in names if _GRAPH.fullmatch(name.lower()) and not _role(name)]
        or [name for name in names if name.endswith(".npz")]
        or [n for n in names if _TABLE.fullmatch(n.lower()) and not (_role(n) or _NO_DATA.match(n))]
    )


def companions(edges: Path, is_alone: bool, by_prefix_only: bool) -> dict[str, Path]:
    """Returns the tables beside a graph's file, by role.

    They begin alike, as a-edges.csv and a-nodes.csv do, or else have its name in theirs. Any
    name will do if the graph `is_alone` in its folder.
    """
    names = [name for name in _file_names(edges.parent) if name != edges.name]
    rivals = {_stem(name) for name in names if _role(name) == "edges"} - {_stem(edges.name)}
    names = [name for name in names if by_prefix_only or _stem(name) not in rivals]
    is_edge_list = _role(edges.name) == "edges"
    prefix = (
        re.split(_ROLES["edges"], edges.name.lower())[0]
        if is_edge_list
        else edges.name.lower().split(".")[0]
    )
    stem = prefix.strip("-_. ")
    alike = {
        name: _role(name[len(prefix) :]) or _role(f"x{name[len(prefix) :]}")
        for name in names
        if name.lower().startswith(prefix)
    }
    related = {
        name: _role(name.lower().replace(stem, "_"))
        for name in names
        if is_alone or re.search(rf"(?<![a-z0-9]){re.escape(stem)}(?![a-z0-9])", name.lower())
    }
    related |= {
        name: "features" for name in names if name.lower() in (f"{stem}.json", f"{stem}.npy")
    }
    found: dict[str, Path] = {}
    for roles in [alike] * is_edge_list + [related] * (
        not by_prefix_only and (is_alone or is_edge_list)
    ):
        has_labels = "nodes" in found or "labels" in found
        for role in ("nodes", "labels", "features"):
            matches = [name for name in roles if roles[name] == role]
            if role in found or (has_labels and role != "features"):
                continue
            if len(matches) > 1:
                raise InputError(
                    f"Several files beside {edges} could be its {role}: {listed(matches)}. Name "
                    f"the files with --edges and --{role}."
                )
            if matches and edges.with_name(matches[0]) not in found.values():
                found[role] = edges.with_name(matches[0])
    return found


def data_files(folder: Path) -> list[Path]:
    return [folder / name for name in _file_names(folder) if not _NO_DATA.match(name)]


def _stem(name: str) -> str:
    """What is left of a name without its role and its suffix."""
    roles = r"(edge|link|node|vert|label|target|class|feat)[a-z]*|\.\D.*|[-_ ]"
    return re.sub(roles, "", name.lower())


def _file_names(folder: Path) -> list[str]:
    with files.reading(folder):
        paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path.name for path in paths if path.is_file() and not path.name.startswith((".", "~$"))]


def _role(name: str) -> str | None:
    if not _TABLE.fullmatch(name.lower()):
        return None
    return next((role for role, words in _ROLES.items() if re.search(words, name.lower())), None)
