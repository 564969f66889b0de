"""Tells the format of a file or folder from what it holds, and calls its reader.

Readers that need pandas are imported when they are called.
"""

import dataclasses
import re
from pathlib import Path

from jgcn.data import arrays, files
from jgcn.data.options import Options
from jgcn.data.raw import RawData, listed
from jgcn.data.readers import geom_gcn, linqs, npz, planetoid
from jgcn.errors import InputError

_PLANETOID = re.compile(r"ind\.(.+?)\.(x|y|tx|ty|allx|ally|graph|test\.index|\*)")
_TABLE = re.compile(r".*\.(csv|tsv|txt|tab|dat|edges|edgelist|parquet|pq|json|npy|npz)(\.\w+)?")
_TABLE_ROLES = {
    "edges": "edge(?!.*feat)|link",
    "features": "feat",
    "labels": "label|target|class",
    "nodes": "node|vert",
}
_TABLE_OPTIONS = (
    *("nodes", "features", "labels", "exclude_columns"),
    *("id_column", "label_column", "source_column", "target_column"),
)


def read_tables(options: Options) -> RawData:
    from jgcn.data.tables import join

    return join.read(options)


def read_path(path: Path, options: Options) -> RawData:
    with files.reading(path):
        if path.is_dir():
            path = _main_file(path)
        elif not path.exists() and Path(f"{path}.x").exists():
            path = Path(f"{path}.x")
    data = _read_whole_graph(path, options)
    if data is None:
        return _read_with_companions(path, options)
    if not options.encoding:
        for name in _TABLE_OPTIONS:
            if getattr(options, name):
                raise InputError(f"--{name} is for tables, and {path} is not one. Leave it out.")
    return data


def _read_whole_graph(path: Path, options: Options) -> RawData | None:
    if match := _PLANETOID.fullmatch(path.name):
        return planetoid.read(path.parent, match[1])
    if path.name.startswith("edge.csv") and any(path.parent.glob("num-node-list.csv*")):
        from jgcn.data.readers import ogb

        return ogb.read(path.parent)
    if match := re.fullmatch(r"(.*)\.(?:content|cites)(\.\w+)?", path.name):
        parts = (f"{match[1]}.{part}{match[2] or ''}" for part in ("content", "cites"))
        return linqs.read(*map(path.with_name, parts))
    if path.name in (geom_gcn.EDGES, geom_gcn.NODES):
        nodes, edges = path.with_name(geom_gcn.NODES), path.with_name(geom_gcn.EDGES)
        return geom_gcn.read(nodes, edges, (options.encoding or {}).get("num_features", 0))
    if files.read_bytes(path, 4) == arrays.ZIP_MAGIC and path.suffix not in (".xlsx", ".zip"):
        return npz.read(path, weighted=bool(options.weight_column))
    return None


def _main_file(folder: Path) -> Path:
    """Returns the file that stands for the one graph in a folder, or in its `raw/`."""
    for place in (folder, folder / "raw"):
        names = _file_names(place)
        kinds = (
            [name for name in names if re.fullmatch(r"ind\..+\.x", name)],
            [name for name in names if re.fullmatch(r".*\.content(\.\w+)?", name)],
            [name for name in names if name == geom_gcn.EDGES],
            [name for name in names if name.startswith("edge.csv")][:1],
            [name for name in names if _role(name) == "edges"],
            [name for name in names if name.endswith(".npz")],
        )
        found = next(filter(None, kinds), [])
        if len(found) > 1:
            raise InputError(f"{place} holds several graphs. Give one file of {listed(found)}.")
        if found:
            return place / found[0]
    raise InputError(
        f"{folder} holds no graph in a known format. Give a file, or name your tables with "
        "--edges and --nodes."
    )


def _file_names(folder: Path) -> list[str]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path.name for path in paths if path.is_file() and not path.name.startswith(".")]


def _role(name: str) -> str | None:
    if not _TABLE.fullmatch(name.lower()):
        return None
    return next(
        (role for role, words in _TABLE_ROLES.items() if re.search(words, name.lower())), None
    )


def _read_with_companions(edges: Path, options: Options) -> RawData:
    """Reads an edge list with the tables beside it that begin alike: a-edges.csv, a-nodes.csv."""
    found: dict[str, Path] = {}
    if _role(edges.name) == "edges" and not (options.nodes or options.labels or options.features):
        prefix = re.split(_TABLE_ROLES["edges"], edges.name.lower())[0]
        with files.reading(edges.parent):
            names = [name for name in _file_names(edges.parent) if name.lower().startswith(prefix)]
        for role in ("nodes", "labels", "features"):
            matches = [name for name in names if _role(name[len(prefix) :]) == role]
            if len(matches) > 1:
                raise InputError(
                    f"Several files beside {edges} could be its {role}: {listed(matches)}. Name "
                    f"the files with --edges and --{role}."
                )
            if matches:
                found[role] = edges.with_name(matches[0])
    changes: dict = {"dataset": "csbm", "edges": edges, **found}
    data = read_tables(dataclasses.replace(options, **changes))
    data.notes[:0] = [f"Read {path.name} as --{role}." for role, path in found.items()]
    return data
