"""Types, direction, columns and times, from each kind of source."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import jgcn
from experiments import describe as describe_command
from jgcn import InputError
from jgcn.data import describe, from_networkx, from_pandas, relations


def look(**options):
    return jgcn.load_dataset(for_training=False, **options)


def triples(data):
    """Each edge as (its type, its source's id, its target's id)."""
    edges, ids = data.edges, data.node_ids.astype(str)
    names = np.array(edges.type_names)[edges.types]
    return sorted(zip(names, ids[edges.senders], ids[edges.receivers], strict=True))


def expected_triples(ratings, names=("user:rates:film", "user:follows:user")):
    tables = (ratings[name].iloc[:, :2].astype(str) for name in ("ratings", "follows"))
    return sorted(
        (n, a, b) for n, own in zip(names, tables, strict=True) for a, b in own.to_numpy()
    )


@pytest.mark.parametrize(
    "flags",
    [
        ["--edges=out.loans"],
        ["--edges=neo4j.csv"],
        ["--edges=user:borrows:item=loans.csv", "--labels=users.csv"],
    ],
)
def test_reader_1_is_not_book_1(case, capsys, flags):
    case("two-kinds-of-id")
    assert describe_command.COMMAND.run(["--json", *flags]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert [facts[k] for k in ("nodes", "edges", "components", "max_degree")] == [13, 15, 2, 4]
    assert list(facts["node_types"].values()) == [8, 5]


def test_ids_that_may_be_of_two_types_are_refused_until_the_flag_says(case):
    case("two-kinds-of-id")
    with pytest.raises(InputError, match="--edges=user:to:item=FILE"):
        look(edges="loans.csv", labels="users.csv")
    assert look(edges="node:to:node=loans.csv", labels="users.csv").graph.num_nodes == 8
    for header in ("payer_id,payee_id", "user_id,friend_id", "buyer,customer"):
        Path("same.csv").write_text(f"{header}\n1,2\n2,3\n")
        assert look(edges="same.csv").graph.num_nodes == 3


def test_a_table_per_type_and_relation(ratings, rating_files):
    data = jgcn.load_dataset(**rating_files)
    facts = describe(data)
    assert facts["node_types"] == {"user": 200, "film": 30} and facts["labelled"] == 150
    assert triples(data) == expected_triples(ratings)
    days = ratings["ratings"]["day"]
    assert facts["edge_times"] == [str(days.min().date()), str(days.max().date())]
    np.testing.assert_array_equal(data.edges.columns["stars"][:1600], ratings["ratings"]["stars"])
    assert facts["feature_columns"] == ["age", "film.category", "node type"]
    x, age = data.dense_features(), ratings["users"]["age"]
    np.testing.assert_allclose(x[:200, 0], (age - age.mean()) / age.std(ddof=0), atol=1e-6)
    assert not x[200:, 0].any() and not x[:200, 1:3].any() and (x[200:, 1:3].sum(axis=1) == 1).all()
    assert x[:, 3:].sum(axis=0).tolist() == [200, 30]
    assert any("2 types of edge" in note and "--relations=types" in note for note in data.notes)


def test_two_relations_stay_apart_though_their_type_columns_agree(ratings):
    table = ratings["follows"].assign(type=["web", "app", ""] * 100)
    data = from_pandas({"pays": table, "calls": table}, ratings["users"], label_column="taste")
    assert set(data.edges.type_names) == {
        relation + own for relation in ("pays", "calls") for own in ("", "/web", "/app")
    }


@pytest.mark.parametrize("film", ["film_id", "Film", "title"])
def test_the_ends_are_found_by_their_types_names_in_any_order(ratings, film):
    table = ratings["ratings"].rename(columns={"film_id": film})[[film, "stars", "user_id"]]
    users = {"user": ratings["users"]}
    data = from_pandas({("user", "rates", "film"): table}, users, label_column="taste")
    assert data.node_ids[data.edges.senders].tolist() == table["user_id"].astype(str).tolist()
    assert data.node_ids[data.edges.receivers].tolist() == table[film].astype(str).tolist()


def test_spellings_of_a_type_of_edge_are_one_and_a_spoilt_number_is_named(ratings):
    table = ratings["follows"].assign(type=["pays", "calls", "calls", "Calls"] * 75)
    table["amount"] = ["#DIV/0!", *map(str, range(299))]
    data = from_pandas(table, ratings["users"], label_column="taste")
    assert data.edges.types.tolist() == [1, 0, 0, 0] * 75
    assert any("'amount'" in note and "#DIV/0!" in note for note in data.notes)
    later = from_pandas(table.assign(type="PAYS"), ratings["users"], encoding=data.encoding)
    assert set(later.edges.types) == {1}


def test_a_type_needs_no_table(ratings, rating_files):
    data = jgcn.load_dataset(**rating_files | {"nodes": "user=users.csv"})
    assert triples(data) == expected_triples(ratings) and data.features.shape == (230, 3)


def test_dataframes_give_what_their_files_give(ratings, rating_files):
    edges = {
        ("user", "rates", "film"): ratings["ratings"],
        ("user", "follows", "user"): ratings["follows"].convert_dtypes(),
    }
    films = ratings["films"].astype({"category": "category"}).set_index("id")
    data = from_pandas(edges, {"user": ratings["users"], "film": films}, label_column="taste")
    stored = jgcn.load_dataset(**rating_files)
    assert data.fingerprint == stored.fingerprint
    assert relations.fingerprint(data.edges) == relations.fingerprint(stored.edges)
    users = ratings["users"].set_index("id").rename_axis(None)
    alone = from_pandas(ratings["follows"], users, label_column="taste")
    files = {"edges": "follows.csv", "nodes": "users.csv", "label_column": "taste"}
    assert alone.fingerprint == jgcn.load_dataset(**files).fingerprint
    with pytest.raises(InputError, match="Give a DataFrame"):
        from_pandas([(0, 1)])


@pytest.mark.parametrize("has_own_ids", [True, False])
def test_type_columns_in_one_table(ratings, rating_files, has_own_ids):
    whole = jgcn.load_dataset(**rating_files)
    shift, users, films = 0 if has_own_ids else 1000, ratings["users"], ratings["films"]
    nodes = [users.assign(node_type="user"), films.assign(node_type="film", id=films["id"] + shift)]
    rates = ratings["ratings"].rename(columns={"user_id": "source", "film_id": "target"})
    edges = [
        rates.assign(target=rates["target"] + shift, relation="rates", target_type="film"),
        ratings["follows"].assign(relation="follows", target_type="user"),
    ]
    edges = pd.concat(edges).assign(source_type="user")
    pd.concat(nodes[::-1]).to_csv("nodes.csv", index=False)
    edges.to_csv("typed.csv", index=False)
    edges.drop(columns=["source_type", "target_type"]).to_csv("edges.csv", index=False)
    files = {"nodes": "nodes.csv", "label_column": "taste"}
    if has_own_ids:
        with pytest.raises(InputError, match="the edges must say which they join"):
            jgcn.load_dataset(edges="edges.csv", **files)
    data = jgcn.load_dataset(edges="typed.csv" if has_own_ids else "edges.csv", **files)
    assert data.fingerprint == whole.fingerprint
    assert relations.fingerprint(data.edges) == relations.fingerprint(whole.edges)
    again = jgcn.load_dataset(edges="typed.csv", nodes="nodes.csv", encoding=data.encoding)
    assert again.fingerprint == whole.fingerprint


def test_a_column_called_type_stays_a_feature_unless_the_edges_bear_it_out(ratings):
    users = ratings["users"].assign(type=np.where(np.arange(200) < 150, "old", "new"))
    data = from_pandas(ratings["follows"], users, label_column="taste", keep_columns="type")
    assert not data.node_types and [block.name for block in data.blocks] == ["age", "type"]


def test_sif_graphml_gephi_and_networkx_keep_types_and_direction(tmp_path):
    graph = nx.MultiDiGraph()
    rows = [("binds", "a", "b"), ("binds", "a", "c"), ("blocks", "c", "a")]
    graph.add_edges_from((a, b, {"interaction": kind}) for kind, a, b in rows)
    nx.write_graphml(graph, tmp_path / "g.graphml")
    (tmp_path / "g.sif").write_text("a binds b c\nc blocks a\n")
    sources = [look(edges=tmp_path / name) for name in ("g.sif", "g.graphml")]
    for data in (*sources, from_networkx(graph, for_training=False)):
        assert triples(data) == rows and describe(data)["reciprocity"] == pytest.approx(2 / 3)
    (tmp_path / "g.csv").write_text("Source,Target,Type\na,b,Undirected\nb,c,Undirected\n")
    (tmp_path / "out.g").write_text("% sym unweighted\n1 2\n2 3\n")
    for name in ("g.csv", "out.g"):
        facts = describe(look(edges=tmp_path / name))
        assert facts["reciprocity"] is None and not facts["edge_types"]


@pytest.mark.parametrize(
    "text",
    [
        "source,target,amount,when\n1,2,-1.5,2024-01-31\n1,2,2,2024-02-01\n2,3,4,2024-03-01\n",
        "source;target;amount;Datum\n1;2;-1,5;31.01.2024\n1;2;2;01.02.2024\n2;3;4;01.03.2024\n",
        "% asym multisigned\n1 2 -1.5 1706659200\n1 2 2 1706745600\n2 3 4 1709251200\n",
    ],
)
def test_repeated_edges_keep_their_numbers_and_times(tmp_path, text):
    (tmp_path / "edges.txt").write_text(text)
    data = look(edges=tmp_path / "edges.txt")
    (step,) = data.edges.plan
    assert data.edges.columns[step["name"]].tolist() == [-1.5, 2, 4]
    assert data.edges.times.tolist() == [1706659200, 1706745600, 1709251200]
    assert describe(data)["edge_times"] == ["2024-01-31", "2024-03-01"]


def test_an_edge_column_that_only_labelled_nodes_have_is_left_out(ratings):
    table, users = ratings["ratings"], ratings["users"].set_index("id")
    table["checked"] = (users["taste"] == "sour")[table["user_id"]].to_numpy().astype(int)

    def columns(**options):
        edges = {("user", "rates", "film"): table}
        data = from_pandas(edges, {"user": users}, label_column="taste", **options)
        return [step["name"] for step in data.edges.plan]

    assert columns() == ["stars"] and columns(keep_columns="checked") == ["stars", "checked"]
    assert columns(exclude_columns="stars,age") == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": "follows.csv"}, "does not say which ones it joins"),
        ({"edges": "user:rates=ratings.csv"}, "names no relation"),
        ({"edges": "a:b:c=ratings.csv,a:b:c=follows.csv"}, "is given two tables"),
        ({"edges": "user:rates:film=ratings.csv,f=follows.csv"}, "no types of node"),
        ({"edges": "user:rates:film=nowhere.csv"}, "nowhere.csv"),
        ({"label_column": "mood"}, "No type of node has a column 'mood'"),
        ({"label_column": "id"}, "each have labels"),
        ({"labels": "follows.csv"}, "Say which one follows.csv is for"),
        ({"edge_time_column": "hour"}, "has no column 'hour'"),
    ],
)
def test_mistakes_name_their_cause(rating_files, changes, message):
    with pytest.raises(InputError, match=message):
        jgcn.load_dataset(**rating_files | changes)


def test_a_path_that_exists_as_typed_is_a_path(rating_files):
    Path("day=1").mkdir()
    Path("follows.csv").rename("day=1/follows.csv")
    data = jgcn.load_dataset(edges="day=1/follows.csv", nodes="users.csv", label_column="taste")
    assert len(data.edges) == 300 and not data.edges.type_names


def test_pyg_hetero_data(ratings):
    torch, pyg = pytest.importorskip("torch"), pytest.importorskip("torch_geometric")
    hetero, rates = pyg.data.HeteroData(), ratings["ratings"]
    hetero["film"].num_nodes = 30
    hetero["user"].x, hetero["user"].y = torch.ones(200, 2), torch.arange(200) % 2
    hetero["user"].train_mask = torch.arange(200) < 120
    store = hetero["user", "rates", "film"]
    store.edge_index = torch.tensor(rates.iloc[:, :2].to_numpy().T - 1)
    store.edge_attr, store.time = torch.tensor(rates[["stars"]].to_numpy()), torch.arange(1600)
    data = jgcn.data.from_pyg(pyg.transforms.ToUndirected()(hetero))
    wanted = [("user:rates:film", str(a - 1), str(b - 1)) for a, b in rates.iloc[:, :2].to_numpy()]
    assert triples(data) == sorted(wanted) and len(data.splits[0].test) == 80
    assert describe(data)["edge_times"] == [0, 1599]
    assert data.edges.plan[0]["mean"] == pytest.approx(rates["stars"].mean())


def test_a_model_that_was_trained_on_one_type_reads_its_files_as_one(case):
    case("two-kinds-of-id")
    merged = look(edges="neo4j.csv", node_type_column="none")
    encoding = {k: v for k, v in merged.encoding.items() if "type" not in k} | {"version": 2}
    assert merged.graph.num_nodes == look(edges="neo4j.csv", encoding=encoding).graph.num_nodes == 8


def test_types_beside_ids_that_are_unique_need_no_flag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"u{k},f{k % 3},user,film\n" for k in range(6))
    Path("edges.csv").write_text(f"source,target,source_type,target_type\n{rows}")
    Path("y.csv").write_text("id,label\n" + "".join(f"u{k},{'ab'[k % 2]}\n" for k in range(6)))
    ids = [f"f{k},film" for k in range(3)] + [f"u{k},user" for k in range(6)]
    Path("nodes.csv").write_text("\n".join(["id,kind", *ids]))
    assert look(edges="edges.csv", labels="y.csv").graph.num_nodes == 9
    facts = describe(look(edges="edges.csv", nodes="nodes.csv", labels="y.csv"))
    assert facts["node_types"] == {"user": 6, "film": 3} and facts["labelled"] == 6
