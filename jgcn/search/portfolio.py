"""The order in which a search tries the candidates, for each kind of graph.

`python -m benchmarks portfolio` makes it from stored validation scores, and checks it.
"""

from jgcn.search.candidates import CANDIDATES

ORDERS = {
    "few labels": ("dgcn-8-consistency", "dgcn-8-gates-consistency", "grand-2", "gcn-2"),
    "homophilous": ("gcn-3-layer", "sage-2-layer", "dgcn-4", "gcn-4-labels"),
    "heterophilous": ("gcn-2", "gcn-5", "sage-2-layer", "gcn-4-labels"),
    "table": ("gcn-4-labels", "gcn-10-labels", "gcn-4-batch", "gcn-12-batch"),
}


def others(kind: str) -> list[str]:
    """The candidates that are not in a kind's order: the other kinds' first, then their second."""
    ranked = sorted((place, name) for order in ORDERS.values() for place, name in enumerate(order))
    names = dict.fromkeys([*(name for _, name in ranked), *CANDIDATES])
    return [name for name in names if name not in ORDERS[kind]]
