"""Tells the format of a file or folder from what it holds, and calls its reader.

Readers that need pandas are imported when they are called.
"""

import dataclasses
import re
from pathlib import Path

from jgcn.common.errors import InputError
from jgcn.common.wording import count
from jgcn.data import arrays, files, folders, matrices, sources
from jgcn.data.options import ALL_TEXT, Options
from jgcn.data.raw import RawData
from jgcn.data.readers import geom_gcn, linqs, npz, planetoid, tu

_PLANETOID = re.compile(r"ind\.(.+?)\.(x|y|tx|ty|allx|ally|graph|test\.index|\*)")
_FILES = ("nodes", "features", "labels")
_TABLE_OPTIONS = (
    *(*_FILES, "exclude_columns", "text_columns"),
    *("id_column", "label_column", "source_column", "target_column"),
    *("categorical_columns", "split_column", "delimiter", "header", "file_encoding"),
    *("node_type_column", "edge_type_column", "edge_time_column", "graph_column"),
)
_CODE = "which can run code. If you trust it, load it in Python for jgcn.data."
_NOT_READ = {
    "pt|pth": f"a PyTorch file, {_CODE}from_pyg",
    "pkl|pickle|gpickle": f"a pickle, {_CODE}from_networkx or from_arrays",
    "dgl": "a DGL file. Load it in Python for jgcn.data.from_arrays",
    "h5|hdf5|h5ad|feather|arrow": "HDF5 or Arrow. Save its tables as Parquet or CSV",
    "rds|rda|rdata": "an R file. Save it as GraphML with igraph's write_graph",
    "dot|gv|gdf|gephi|cys|xgmml": "in a format that is not read. Export it as GraphML or CSV",
    r"zip|7z|rar|tar|tgz|tar\.\w+": "an archive. Unpack it, and give the folder",
}


def read_tables(options: Options) -> RawData:
    from jgcn.data.tables import typed

    for path in (path for name in sources.FLAGS for path in sources.paths(getattr(options, name))):
        for suffixes, problem in _NOT_READ.items():
            if re.search(rf"\.({suffixes})$", path.name.lower()) and path.is_file():
                raise InputError(f"{path} is {problem}.")
    return typed.read(options)


def read_path(path: Path, options: Options) -> RawData:
    with files.reading(path):
        is_of_graphs = options.predicts == "graph" and not options.graph_column
        path = (is_of_graphs and tu.edge_file(path)) or path
        if is_folder := path.is_dir():
            path = folders.main_file(path)
        elif not path.exists() and Path(f"{path}.x").exists():
            path = Path(f"{path}.x")
    data = _read_whole_graph(path, options)
    if data is None:
        return _read_with_companions(path, is_folder, options)
    has_array = bool(options.features) and _add_features(data, options)
    if not options.encoding:
        for name in _TABLE_OPTIONS:
            is_given = getattr(options, name) not in (None, "", (), (ALL_TEXT,))
            if is_given and not (name == "features" and has_array):
                raise InputError(f"--{name} is for tables, and {path} is not one. Leave it out.")
    return data


def _add_features(data: RawData, options: Options) -> bool:
    """Appends `--features` to a whole graph's own, if it is an array. Says whether it did."""
    from jgcn.data.tables import feature_files

    path = Path(options.features or "").expanduser()
    was_without = options.encoding and not options.encoding.get("added_features")
    if was_without or feature_files.kind_of(path) != "array":
        return False
    array = feature_files.read_array(path)
    if array.shape[0] != data.num_nodes:
        raise InputError(
            f"{path} has {count(array.shape[0], 'row')}, and {data.source} has "
            f"{count(data.num_nodes, 'node')}. Give one row to each node, in their order."
        )
    data.features = matrices.side_by_side([data.features] * (data.features is not None) + [array])
    data.encoding["added_features"] = True
    return True


def _read_whole_graph(path: Path, options: Options) -> RawData | None:
    if options.predicts == "graph" and not options.graph_column and path.name.endswith(tu.EDGES):
        return tu.read(path, options)
    if match := _PLANETOID.fullmatch(path.name):
        return planetoid.read(path.parent, match[1])
    if path.name.startswith("edge.csv") and any(path.parent.glob("num-node-list.csv*")):
        from jgcn.data.readers import ogb

        return ogb.read(path.parent)
    if path.name.endswith(".cites.tab"):
        raise InputError(
            f"{path} is in LINQS' tab format, which is not read. For PubMed, use --dataset=pubmed."
        )
    if match := re.fullmatch(r"(.*)\.(?:content|cites)(\.\w+)?", path.name):
        parts = (f"{match[1]}.{part}{match[2] or ''}" for part in ("content", "cites"))
        return linqs.read(*map(path.with_name, parts))
    if path.name in (geom_gcn.EDGES, geom_gcn.NODES):
        nodes, edges = path.with_name(geom_gcn.NODES), path.with_name(geom_gcn.EDGES)
        return geom_gcn.read(nodes, edges, (options.encoding or {}).get("num_features", 0))
    is_archive = files.read_bytes(path, 4) == arrays.ZIP_MAGIC and not files.is_workbook(path)
    if is_archive and path.suffix not in (".zip", ".pt", ".pth", ".cys", ".gephi"):
        archive = arrays.Archive(path)
        return None if "format" in archive else npz.read(archive, weighted=bool(options.weights))
    return None


def _read_with_companions(edges: Path, is_folder: bool, options: Options) -> RawData:
    """Reads a graph's file with the tables beside it, or with the other sheets of its workbook."""
    found: dict[str, Path] = {}
    given = [path.resolve() for name in _FILES for path in sources.paths(getattr(options, name))]
    if not given:
        found = folders.companions(edges, is_folder, by_prefix_only=options.is_version_1)
    notes = [f"Read {path.name} as --{role}." for role, path in found.items()]
    if not given and files.is_workbook(edges):
        from jgcn.data.tables import table

        roles = [table.role_of(name) for name in table.sheets(edges)]
        found |= {role: edges for role in _FILES if role in roles and len(roles) > 1}
    changes: dict = {"dataset": "csbm", "edges": edges, **found}
    data = read_tables(dataclasses.replace(options, **changes))
    data.notes[:0] = notes
    if is_folder:
        read = [
            edges.resolve(),
            *given,
            *(path.resolve() for path in found.values()),
            Path(options.split).resolve(),
        ]
        data.unread = [
            path.name for path in folders.data_files(edges.parent) if path.resolve() not in read
        ]
        data.how_to_read = "To use a file, name it with --nodes, --labels or --features."
    return data
