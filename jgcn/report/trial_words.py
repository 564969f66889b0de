"""A leaderboard's row in words."""

from collections.abc import Mapping
from typing import Any

_MODELS = {
    "appnp": "APPNP, which spreads each node's own prediction",
    "boosting": "Boosted trees",
    "dgcn": "A decoupled GCN",
    "forest": "A forest of randomised trees",
    "gat": "A graph attention network",
    "gcn": "A GCN",
    "gcnii": "GCNII, a GCN with residuals to its input",
    "grand": "GRAND, a network on averaged features",
    "label_propagation": "Label propagation",
    "linear_paths": "A linear model along paths of relations",
    "mlp": "A network that ignores the graph",
    "resgcn": "A GCN with residuals",
    "sage": "GraphSAGE",
}
_FEATURES = {
    "by_type": "each type's own columns",
    "compact": "condensed columns and each node's place in the graph",
    "edges": "columns, each node's place in the graph, and summaries of its edges",
    "given": "the columns as given",
    "hops": "columns, each node's place in the graph, and the neighbours' means",
    "row_normalized": "columns scaled row by row",
    "standard": "standardised columns",
    "tfidf": "TF-IDF of the columns",
}
_EXTRAS = {
    "label_input": "reads the known labels",
    "smooth_alpha": "is smoothed towards the known labels",
    "relations": "keeps the edges' directions and types apart",
    "consistency": "also learns from unlabelled nodes",
}


def in_words(row: Mapping[str, Any]) -> str:
    """
    >>> in_words({"settings": "gcn:label_input=0.7", "depth": 2, "features": "standard"})
    'A GCN over 2 hops, on standardised columns. It reads the known labels.'
    """
    model, *items = row["settings"].split(":")
    given = {name for name, _, value in (i.partition("=") for i in items) if value != "0"}
    is_linear = model == "appnp" and not row["depth"]
    text = "A linear model of a node alone" if is_linear else _MODELS.get(model, model)
    if depth := row["depth"]:
        text += f"{',' * (',' in text)} over {depth} hop{'s' * (depth > 1)}"
    if model != "label_propagation":
        text += f", on {_FEATURES.get(row['features'], row['features'])}"
    extras = [words for name, words in _EXTRAS.items() if name in given]
    return f"{text}." + f" It {', and '.join(extras)}." * bool(extras)
