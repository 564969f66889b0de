"""GraphML, GEXF, GML, Pajek, JSON and lists of neighbours, as NetworkX reads them."""

import io
import json
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import defusedxml
import defusedxml.ElementTree
import networkx as nx

from jgcn.common.errors import InputError
from jgcn.data import files, limits, text

# NetworkX raises whatever a malformed file happens to cause.
_MALFORMED = (
    nx.NetworkXException,
    SyntaxError,
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
    StopIteration,
    UnboundLocalError,
)
_MEMORY_PER_BYTE = 12
_GEPHI_DRAWING = {"x", "y", "size", "r", "g", "b"}


class _GraphMLReader(nx.GraphMLReader):
    """Reads the graph within any node. NetworkX's own does so for yEd's groups alone."""

    def add_node(self, graph: Any, element: Any, *others: Any) -> None:
        if element.find(f"{{{self.NS_GRAPHML}}}graph") is not None:
            element.set("yfiles.foldertype", "group")
        super().add_node(graph, element, *others)

    def add_edge(self, graph: Any, element: Any, *others: Any) -> None:
        if element.find(f"{{{self.NS_GRAPHML}}}graph") is not None:
            raise nx.NetworkXError("an edge holds a graph of its own")
        super().add_edge(graph, element, *others)


def read(path: Path, kind: str, notes: list[str]) -> Any:
    """Returns the NetworkX graph in a file of a `kind` from `READERS`."""
    content = files.read_bytes(path) if kind == "xml" else text.read_text(path, notes)
    limits.check_bytes(
        f"Reading {path}",
        _MEMORY_PER_BYTE * len(content),
        "Save it as an edge list and a node table.",
    )
    with files.reading(path, *_MALFORMED), warnings.catch_warnings(action="ignore"):
        return READERS[kind](path, content)


def _xml(path: Path, content: bytes) -> Any:
    try:
        _, root = next(defusedxml.ElementTree.iterparse(io.BytesIO(content), ("start",)))
    except defusedxml.DefusedXmlException:
        raise InputError(
            f"{path} declares XML entities, which are not expanded. Save it without its DOCTYPE."
        ) from None
    if root.tag.endswith("gexf"):
        return _gexf(content)
    if not root.tag.endswith("graphml"):
        raise InputError(
            f"{path} is XML, but not GraphML or GEXF. Export the graph as one of those."
        )
    if root.tag == "graphml":
        content = content.replace(
            b"<graphml", b'<graphml xmlns="%b"' % nx.GraphMLReader.NS_GRAPHML.encode(), 1
        )
    # NetworkX ignores the default of a key for "all".
    content = content.replace(b' for="all"', b' for="node"')
    graphs = list(_GraphMLReader(force_multigraph=True)(string=content))
    if len(graphs) != 1:
        raise InputError(f"{path} holds {len(graphs)} graphs. Save one graph in a file.")
    for _, facts in graphs[0].nodes(data=True):
        if "shape_type" in facts or b"yworks.com" in content[:2000] or set(facts) >= _GEPHI_DRAWING:
            _without(facts, {*_GEPHI_DRAWING, "shape_type"})
    return _with_defaults(graphs[0])


def _gexf(content: bytes) -> Any:
    # NetworkX refuses versions that it was not written for, though later ones only add. It also
    # puts the display name in place of an attribute called "label".
    content = re.sub(
        rb"http://(www\.)?gexf\.net/1\.[23](draft)?", b"http://www.gexf.net/1.2draft", content
    )
    content = re.sub(rb"<viz:[^<>]*/>", b"", content).replace(b' title="label"', b' title="label "')
    graph = _with_defaults(nx.read_gexf(io.BytesIO(content)))
    has_label = b' title="label "' in content
    for node, facts in graph.nodes(data=True):
        if has_label:
            facts["label"] = facts.pop("label ", None)
        elif facts.get("label") in (node, None):
            facts.pop("label", None)
        # Of an attribute that changes over time, the last (value, start, end) counts.
        facts.update(
            {k: v[-1][0] for k, v in facts.items() if isinstance(v, list) and v and len(v[-1]) == 3}
        )
        _without(facts, {"spells", "parents", "start", "end"})
    return graph


def _with_defaults(graph: Any) -> Any:
    for _, facts in graph.nodes(data=True):
        facts.update(graph.graph.get("node_default", {}) | facts)
    for *_, facts in graph.edges(data=True):
        facts.update(graph.graph.get("edge_default", {}) | facts)
    return graph


def _without(facts: dict[str, Any], names: Iterable[str]) -> None:
    for name in names:
        facts.pop(name, None)


def _gml(path: Path, content: bytes) -> Any:
    # Many published files repeat an edge without saying that they may.
    if not re.search(rb"\smultigraph\s+1", content):
        content = re.sub(rb"(?m)^\s*graph\s*\[", rb"\g<0> multigraph 1 ", content, count=1)
    graph = nx.parse_gml(re.sub(r"(?<=\s)NaN(?=\s)", "NAN", content.decode()), label=None)
    names = dict(graph.nodes(data="label"))
    if None in names.values() or len(set(map(str, names.values()))) < len(names):
        return graph
    for node, facts in graph.nodes(data=True):
        facts["id"] = node
        del facts["label"]
    return nx.relabel_nodes(graph, names)


def _pajek(path: Path, content: bytes) -> Any:
    lines = [line.strip() for line in content.decode().split("\n") if line.strip()[:1] not in "%"]
    sections = {k: line.split()[0].lower() for k, line in enumerate(lines) if line[0] == "*"}
    if others := set(sections.values()) - {"*network", "*vertices", "*arcs", "*edges"}:
        raise InputError(
            f"{path} has the section {min(others)}. Save it with *Vertices and *Edges or *Arcs "
            "only."
        )
    start, stop, *_ = [k for k in sections if sections[k] != "*network"] + [len(lines)]
    size = int(lines[start].split()[1])
    limits.check_bytes(f"{path}: {size:,} nodes", 1000 * size, "Use a smaller graph.")
    # NetworkX wants a line with a name for every vertex, and one section of edges.
    given = {line.split()[0]: line for line in lines[start + 1 : stop] if len(line.split()) > 1}
    vertices = [given.get(str(k), f"{k} {k}") for k in range(1, size + 1)]
    edges, is_directed = [], False
    for k in range(stop, len(lines)):
        if k in sections:
            section = sections[k]
        else:
            edges.append((section, lines[k]))
            is_directed |= section == "*arcs"
    rows = [line for _, line in edges]
    if is_directed:
        rows += [
            re.sub(r"(\S+)\s+(\S+)", r"\2 \1", line, count=1)
            for kind, line in edges
            if kind == "*edges"
        ]
    graph = nx.parse_pajek(
        [f"*vertices {size}", *vertices, "*arcs" if is_directed else "*edges", *rows]
    )
    if len(graph) != size or graph.number_of_edges() != len(rows):
        raise InputError(
            f"{path} declares {size:,} vertices, but its lines name {len(graph):,}, or an edge "
            "lacks an end. Give each vertex its own name, and each edge two vertices."
        )
    for _, facts in graph.nodes(data=True):
        _without(facts, ("x", "y", "shape"))
    return graph


def _json(path: Path, content: bytes) -> Any:
    data = json.loads(content)
    if isinstance(data, dict) and "elements" in data:
        nodes, links = ([one["data"] for one in data["elements"][k]] for k in ("nodes", "edges"))
        data = {"directed": data.get("directed", True), "nodes": nodes, "links": links}
        for facts in nodes:  # NetworkX writes each id three times, and Cytoscape has its own state.
            _without(
                facts,
                ["selected", *(k for k in ("value", "name") if str(facts.get(k)) == facts["id"])],
            )
        for facts in links:
            facts.update(source=str(facts["source"]), target=str(facts["target"]))
    if (
        isinstance(data, dict)
        and "nodes" in data
        and (key := next((k for k in ("links", "edges") if k in data), None))
    ):
        graph = nx.node_link_graph({"directed": True, **data, "multigraph": True}, edges=key)
        if len(graph) != len(data["nodes"]):
            raise InputError(
                f"{path} lists {len(data['nodes']):,} nodes, but has {len(graph):,} different ids. "
                f"Give each node its own 'id', and use those ids in the {key}."
            )
        return graph
    if isinstance(data, dict) and "adjacency" in data and "nodes" in data:
        return nx.adjacency_graph(data)
    if (
        isinstance(data, dict)
        and data
        and all(
            isinstance(row, list) and all(type(i) in (int, str) for i in row)
            for row in data.values()
        )
    ):
        return nx.from_dict_of_lists(
            {k: list(map(str, row)) for k, row in data.items()}, nx.DiGraph
        )
    raise InputError(f"{path} is JSON, but no graph. Save it with networkx.node_link_data.")


def _lines(content: bytes) -> list[str]:
    return [
        line.strip()
        for line in content.decode().split("\n")
        if line.strip() and not re.match(r"#(\s|#|\S*/|-|$)", line)
    ]


def _adjacency_list(path: Path, content: bytes) -> Any:
    lines = _lines(content)
    if content.startswith(b"#") and b"\n# GMT " in content[:2000]:  # NetworkX names its program.
        lines = _lines(content[content.index(b"\n# GMT ") :])
    mark = next(
        (mark for mark in "\t,;" if sum(mark in line for line in lines) > len(lines) / 4), None
    )
    rows = ([cell.strip() for cell in line.split(mark)] for line in lines)
    return _from_neighbours([first.removesuffix(":"), *rest] for first, *rest in rows)


def _from_neighbours(rows: Iterable[list[str]]) -> Any:
    lines = ("\0".join(filter(None, row)) for row in rows)
    return nx.parse_adjlist(lines, comments="\n", delimiter="\0", create_using=nx.MultiDiGraph)


def _sif(path: Path, content: bytes) -> Any:
    """Cytoscape's lines of a node, a type of interaction, and the nodes it leads to."""
    rows = [line.split("\t" if b"\t" in content else None) for line in _lines(content)]
    if short := [row for row in rows if len(row) == 2]:
        raise InputError(
            f"{path}: the line {' '.join(short[0])[:60]!r} has no target. Write a node, an "
            "interaction and nodes."
        )
    graph = nx.MultiDiGraph()
    for row in ([cell.strip() for cell in row if cell.strip()] for row in rows):
        graph.add_node(row[0])
        graph.add_edges_from((row[0], target, {"interaction": row[1]}) for target in row[2:])
    return graph


def _edges_with_attributes(path: Path, content: bytes) -> Any:
    """Lines like `a b {'weight': 2}`. NetworkX reads the braces as a literal, and runs nothing."""
    lines = (re.sub(r"np\.\w+\(([^()]*)\)", r"\1", line) for line in _lines(content))
    lines = ("\0".join(re.split(r"[ \t]+|,", line, maxsplit=2)) for line in lines)
    return nx.parse_edgelist(lines, comments="\n", delimiter="\0", create_using=nx.MultiDiGraph)


READERS: dict[str, Callable[[Path, bytes], Any]] = {
    "xml": _xml,
    "gml": _gml,
    "pajek": _pajek,
    "json": _json,
    "adjlist": _adjacency_list,
    "sif": _sif,
    "edgelist": _edges_with_attributes,
}
