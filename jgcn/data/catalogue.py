"""The named data sets: their sizes, their files, and where these are published."""

from typing import NamedTuple

PLANETOID_PARTS = ("x", "y", "tx", "ty", "allx", "ally", "graph", "test.index")

_PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data"
_GNN_BENCHMARK = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz"
_HETEROPHILOUS = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data"
_GEOM_GCN = "https://raw.githubusercontent.com/graphdml-uiuc-jlu/geom-gcn/master"
_OGB = "http://snap.stanford.edu/ogb/data/nodeproppred"
_PPNP = "https://github.com/gasteigerjo/ppnp/raw/master/ppnp/data"
_LINQS = "https://linqs-data.soe.ucsc.edu/public/lbc"
_MUSAE = "https://github.com/benedekrozemberczki/MUSAE/raw/master/input"
_STRUC2VEC = "https://raw.githubusercontent.com/leoribeiro/struc2vec/master/graph"
_BOOKS = (
    "https://github.com/melaniewalsh/sample-social-network-datasets/raw/master/sample-datasets"
    "/political-books"
)
_TUNED_GNN = "https://github.com/LUOyk1999/tunedGNN/raw/23f9604e/medium_graph/data"
_TUNED_NAMES = {
    "amazon-photo": "amazon-photo",
    "amazon-computers": "amazon-computer",
    "coauthor-cs": "coauthor-cs",
    "coauthor-physics": "coauthor-physics",
}


_PRODUCTS_SPLIT = 196_615, 39_323, 2_213_091


class Shape(NamedTuple):
    """The sizes that fix a training program.

    Attributes:
        entries: P's: both directions, and the loops.
        typed_operators: how many `relations=types` has.
        edge_features: what the edges' columns become.
        labelled: the most training, validation and test nodes of any split, if they are known.
    """

    nodes: int
    entries: int
    features: int
    classes: int
    task: str = "classification"
    splits: int = 1
    typed_operators: int = 2
    edge_features: int = 0
    is_split_by_time: bool = False
    labelled: tuple[int, ...] = ()

    def split_sizes(self) -> tuple[int, ...]:
        return self.labelled or tuple(-(-fifths * self.nodes // 5) for fifths in (3, 1, 1))

    def operators(self, relations: str | None) -> int:
        return {"direction": 2, "types": self.typed_operators}.get(relations or "", 0)


class Entry(NamedTuple):
    """A named data set.

    Attributes:
        folder: where it is kept, under the data folder.
        files: what must be there. The reader is given the first.
        urls: an address for each file, or that of one archive of them all.
        elsewhere: glob patterns for the first file, as other libraries store it.
        tables: for a set made of tables, the option that takes each file.
        label_column: likewise, its default.
    """

    name: str
    shape: Shape | None
    folder: str
    files: tuple[str, ...]
    urls: tuple[str, ...]
    elsewhere: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    label_column: str | None = None


def _shape(nodes: int, edges: int, features: int, classes: int) -> Shape:
    return Shape(nodes, 2 * edges + nodes, features, classes)


def _planetoid(name: str, shape: Shape) -> Entry:
    files = tuple(f"ind.{name}.{part}" for part in PLANETOID_PARTS)
    urls = tuple(f"{_PLANETOID}/{file}" for file in files)
    return Entry(name, shape, "planetoid", files, urls, (files[0], f"ind.{name}_v2.x"))


def _ogb(short: str, shape: Shape) -> Entry:
    files = ("raw/edge.csv.gz", "raw/num-node-list.csv.gz", "raw/node-label.csv.gz")
    elsewhere = (f"ogbn[-_]{short}*/{files[0]}", f"{short}/{files[0]}")
    return Entry(
        f"ogbn-{short}", shape, f"ogbn_{short}", files, (f"{_OGB}/{short}.zip",), elsewhere
    )


def _benchmark(name: str, upstream: str, in_dgl: str, shape: Shape) -> Entry:
    files = tuple(f"{stem}.npz" for stem in (name.replace("-", "_"), upstream, in_dgl))
    return Entry(name, shape, "npz", files[:1], (f"{_GNN_BENCHMARK}/{upstream}.npz",), files)


def _heterophilous(name: str, shape: Shape | None = None) -> Entry:
    file = name.replace("-", "_") + ".npz"
    return Entry(name, shape, "npz", (file,), (f"{_HETEROPHILOUS}/{file}",), (file,))


def _geom_gcn(name: str, upstream: str, shape: Shape | None = None) -> Entry:
    tables = ("out1_graph_edges.txt", "out1_node_feature_label.txt")
    splits = tuple(f"{upstream}_split_0.6_0.2_{k}.npz" for k in range(10))
    urls = [f"{_GEOM_GCN}/new_data/{upstream}/{file}" for file in tables]
    urls += [f"{_GEOM_GCN}/splits/{file}" for file in splits]
    folders = (name, f"{name}/raw", f"{name.title()}/raw", f"{name}_*", upstream)
    elsewhere = tuple(f"{folder}/{tables[0]}" for folder in folders)
    return Entry(name, shape, f"geom_gcn/{name}", tables + splits, tuple(urls), elsewhere)


def _citeseer(name: str, folder: str, url: str, *files: str) -> Entry:
    return Entry(name, _shape(3_312, 4_536, 3_703, 6), folder, files, (url,))


def _tables(name: str, shape: Shape | None, folder: str, label_column: str, **urls: str) -> Entry:
    files = tuple(url.rpartition("/")[2] for url in urls.values())
    return Entry(name, shape, folder, files, tuple(urls.values()), (), tuple(urls), label_column)


def _musae(name: str, shape: Shape | None, label_column: str) -> Entry:
    return _tables(
        name,
        shape,
        f"musae/{name}",
        label_column,
        edges=f"{_MUSAE}/edges/{name}_edges.csv",
        nodes=f"{_MUSAE}/target/{name}_target.csv",
        features=f"{_MUSAE}/features/{name}.json",
    )


def tuned_split(name: str) -> Entry:
    """The file that `--split=tuned` means for the data of this name. It may have no address."""
    files = (f"{name}_split.npz",)
    if name not in _TUNED_NAMES:
        return Entry(f"{name}'s split", None, "splits", files, ())
    upstream = f"{_TUNED_NAMES[name]}_split.npz"
    return Entry(
        f"{name}'s split", None, "splits", files, (f"{_TUNED_GNN}/{upstream}",), (upstream,)
    )


ENTRIES = {
    entry.name: entry
    for entry in (
        _planetoid("cora", _shape(2_708, 5_278, 1_433, 7)),
        _planetoid("citeseer", _shape(3_327, 4_552, 3_703, 6)),
        _planetoid("pubmed", _shape(19_717, 44_324, 500, 3)),
        _ogb("arxiv", _shape(169_343, 1_157_799, 128, 40)),
        _ogb("products", _shape(2_449_029, 61_859_140, 100, 47)._replace(labelled=_PRODUCTS_SPLIT)),
        _ogb("proteins", _shape(132_534, 39_561_252, 8, 112)._replace(task="multilabel")),
        _benchmark(
            "amazon-photo",
            "amazon_electronics_photo",
            "amazon_co_buy_photo",
            _shape(7_650, 119_081, 745, 8),
        ),
        _benchmark(
            "amazon-computers",
            "amazon_electronics_computers",
            "amazon_co_buy_computer",
            _shape(13_752, 245_861, 767, 10),
        ),
        _benchmark(
            "coauthor-cs", "ms_academic_cs", "coauthor_cs", _shape(18_333, 81_894, 6_805, 15)
        ),
        _benchmark(
            "coauthor-physics",
            "ms_academic_phy",
            "coauthor_physics",
            _shape(34_493, 247_962, 8_415, 5),
        ),
        _heterophilous("chameleon-filtered", _shape(890, 8_854, 2_325, 5)),
        _heterophilous("squirrel-filtered"),
        _heterophilous("minesweeper", _shape(10_000, 39_402, 7, 2)),
        _heterophilous("roman-empire", _shape(22_662, 32_927, 300, 18)),
        _heterophilous("amazon-ratings", _shape(24_492, 93_050, 300, 5)),
        _heterophilous("tolokers", _shape(11_758, 519_000, 10, 2)),
        _heterophilous("questions", _shape(48_921, 153_540, 301, 2)),
        _geom_gcn("texas", "texas", _shape(183, 279, 1_703, 5)),
        _geom_gcn("cornell", "cornell"),
        _geom_gcn("wisconsin", "wisconsin"),
        _geom_gcn("actor", "film"),
        _citeseer(
            "gnn-benchmark-citeseer",
            "npz",
            f"{_GNN_BENCHMARK}/citeseer.npz",
            "gnn_benchmark_citeseer.npz",
        ),
        _citeseer("ppnp-citeseer", "npz", f"{_PPNP}/citeseer.npz", "ppnp_citeseer.npz"),
        _citeseer(
            "linqs-citeseer",
            "linqs/citeseer",
            f"{_LINQS}/citeseer.tgz",
            "citeseer.content",
            "citeseer.cites",
        ),
        _musae("facebook", _shape(22_470, 170_823, 4_714, 4), "page_type"),
        _musae("chameleon", _shape(2_277, 31_371, 3_132, 1)._replace(task="regression"), "target"),
        _tables(
            "usa-airports",
            _shape(1_190, 13_599, 0, 4),
            "airports",
            "label",
            edges=f"{_STRUC2VEC}/usa-airports.edgelist",
            labels=f"{_STRUC2VEC}/labels-usa-airports.txt",
        ),
        _tables(
            "political-books",
            _shape(105, 441, 0, 3),
            "csv",
            "political_ideology",
            edges=f"{_BOOKS}/political-books-edges.csv",
            nodes=f"{_BOOKS}/political-books-nodes.csv",
        ),
    )
}
