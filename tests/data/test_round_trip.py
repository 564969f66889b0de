"""Random attributed graphs, written by NetworkX, SciPy and pandas in every format, read back."""

import json
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from jgcn.data import load_dataset
from tests.speed import slow_but

SPELLINGS = ["n{}", "{}", "00{}", "né_{}", "#tag-{}", "Smith, J. {}"]


class Sample(NamedTuple):
    graph: nx.Graph
    nodes: pd.DataFrame
    edges: pd.DataFrame
    matrix: scipy.sparse.csr_array


def sample(seed, spell, directed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(12, 40))
    graph = nx.gnm_random_graph(size, int(rng.integers(size, 3 * size)), seed, directed)
    graph.add_edge(0, size - 1)
    for node, facts in graph.nodes(data=True):
        facts["kind"] = ["oak", "elm", "red ash"][node % 3 if node < 6 else rng.integers(3)]
        facts["height"] = float(rng.normal())
        facts["soil"] = ["clay", "sand"][node % 2 if node < 2 else rng.integers(2)]
    for *_, facts in graph.edges(data=True):
        facts["weight"] = int(rng.integers(1, 20)) / 4
    graph = nx.relabel_nodes(graph, spell.format)
    nodes = pd.DataFrame.from_dict(dict(graph.nodes(data=True)), "index").rename_axis("id")
    return Sample(
        graph, nodes.reset_index(), nx.to_pandas_edgelist(graph), nx.to_scipy_sparse_array(graph)
    )


def with_nodes(write_edges):
    def write(s, path):
        write_edges(s, path)
        s.nodes.to_csv(path.with_name("nodes.csv"), index=False)
        return {"nodes": path.with_name("nodes.csv")}

    return write


def tables(save):
    def write(s, path):
        save(s.edges, path)
        save(s.nodes, path.with_stem("nodes"))
        return {"nodes": path.with_stem("nodes")}

    return write


def workbook(s, path):
    with pd.ExcelWriter(path) as book:
        s.nodes.to_excel(book, sheet_name="Vertices", index=False)
        s.edges.to_excel(book, sheet_name="Edges", index=False, startrow=2, startcol=1)


def pajek(s, path):
    graph = s.graph.copy()
    nx.set_node_attributes(graph, {n: repr(h) for n, h in graph.nodes(data="height")}, "height")
    nx.write_pajek(graph, path)


def sif(s, path):
    path.write_text("".join(f"{a}\tpp\t{b}\n" for a, b in s.graph.edges), "utf-8")


def tu(s, path):
    np.savetxt(path, np.transpose(s.matrix.nonzero()) + 1, "%d", ", ")
    s.nodes.drop(columns="id").to_csv(path.with_name("nodes.csv"), index=False)
    return {"nodes": path.with_name("nodes.csv")}


ANY_IDS = {
    "g.graphml": lambda s, path: nx.write_graphml(s.graph, path),
    "g.graphml.gz": lambda s, path: nx.write_graphml(s.graph, path),
    "g.gexf": lambda s, path: nx.write_gexf(s.graph, path),
    "g.gml": lambda s, path: nx.write_gml(s.graph, path),
    "g.net": pajek,
    "links.json": lambda s, path: path.write_text(
        json.dumps(nx.node_link_data(s.graph, edges="links"))
    ),
    "edges.json": lambda s, path: path.write_text(
        json.dumps(nx.node_link_data(s.graph, edges="edges"))
    ),
    "adjacency.json": lambda s, path: path.write_text(json.dumps(nx.adjacency_data(s.graph))),
    "g.cyjs": lambda s, path: path.write_text(json.dumps(nx.cytoscape_data(s.graph))),
    "g.xlsx": workbook,
    "edges.xlsx": tables(lambda table, path: table.to_excel(path)),
    "edges.csv": tables(lambda table, path: table.to_csv(path)),
    "edges.tsv": tables(
        lambda table, path: table.to_csv(path, sep="\t", index=False, encoding="utf-16")
    ),
    "edges.txt": tables(lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False)),
    "edges.parquet": tables(lambda table, path: table.to_parquet(path)),
    "named.csv": with_nodes(lambda s, path: nx.to_pandas_adjacency(s.graph).to_csv(path)),
    "g.sif": with_nodes(sif),
}
PLAIN_IDS = {
    "g.adjlist": with_nodes(lambda s, path: nx.write_adjlist(s.graph, path)),
    "g.edgelist": with_nodes(lambda s, path: nx.write_edgelist(s.graph, path)),
    "weighted.edgelist": with_nodes(lambda s, path: nx.write_weighted_edgelist(s.graph, path)),
}
NUMBERED = {
    "g.mtx": with_nodes(lambda s, path: scipy.io.mmwrite(path, s.matrix)),
    "dense.mtx": with_nodes(lambda s, path: scipy.io.mmwrite(path, s.matrix.toarray())),
    "g.mat": with_nodes(
        lambda s, path: scipy.io.savemat(path, {"A": s.matrix}, do_compression=True)
    ),
    "g.npz": with_nodes(lambda s, path: scipy.sparse.save_npz(path, s.matrix)),
    "dense.npy": with_nodes(lambda s, path: np.save(path, s.matrix.toarray())),
    "dense.txt": with_nodes(lambda s, path: np.savetxt(path, s.matrix.toarray())),
    "dense.csv": with_nodes(
        lambda s, path: pd.DataFrame(s.matrix.toarray()).to_csv(path, index=False)
    ),
    "index.npy": with_nodes(lambda s, path: np.save(path, s.matrix.nonzero())),
    "index.txt": with_nodes(lambda s, path: np.savetxt(path, s.matrix.nonzero())),
    "index.csv": with_nodes(lambda s, path: pd.DataFrame(s.matrix.nonzero()).to_csv(path)),
    "G_A.txt": tu,
}
WRITERS = ANY_IDS | PLAIN_IDS | NUMBERED
UNWEIGHTED = ("g.sif", "g.adjlist", "index.npy", "index.txt", "index.csv", "G_A.txt")


@pytest.mark.parametrize("seed", slow_but([0, 1], range(6)))
@pytest.mark.parametrize("file", WRITERS)
def test_the_same_graph_comes_back(tmp_path, edges_of, file, seed):
    spell = "{}" if file in NUMBERED else SPELLINGS[seed % (4 if file in PLAIN_IDS else 6)]
    directed, weighted = seed % 2 == 0, file not in UNWEIGHTED
    s = sample(seed, spell, directed)
    more = WRITERS[file](s, tmp_path / file)
    data = load_dataset(
        tmp_path / file,
        **(more if isinstance(more, dict) else {}),
        label_column="kind",
        weight_column="weight" if weighted else None,
        symmetrize="none" if directed else "max",
    )

    names = s.nodes["id"].tolist()
    ids = [str(k + 1) for k in range(len(names))] if file == "G_A.txt" else names
    assert data.node_ids.tolist() == ids
    spelt = dict(zip(names, ids, strict=True))
    arcs = s.graph.to_directed().edges(data="weight")
    assert edges_of(data) == {(spelt[a], spelt[b]): w if weighted else 1 for a, b, w in arcs}
    assert [data.class_names[k] for k in data.labels] == s.nodes["kind"].tolist()
    height, soil = s.nodes["height"], s.nodes["soil"]
    expected = [(height - height.mean()) / height.std(ddof=0), soil == "clay", soil == "sand"]
    np.testing.assert_allclose(data.features.T, np.array(expected, float), atol=1e-5)
