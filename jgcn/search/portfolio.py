"""The order in which a search tries the candidates, for each kind of graph.

`python -m benchmarks portfolio` makes it from stored validation scores, and checks it.
"""

from jgcn.search.candidates import CANDIDATES

ORDERS: dict[str, tuple[str, ...]] = {
    "few labels": (
        *("dgcn-2-consistency", "dgcn-8-gates-consistency", "dgcn-8-consistency"),
        *("grand-8", "dgcn-4-consistency", "grand-4"),
        *("appnp-10", "gcnii-16", "grand-2"),
        "gcn-2",
    ),
    "homophilous": (
        *("gat-3-layer", "gcn-2-labels", "gcn-3-layer"),
        *("dgcn-4", "gcnii-4", "appnp-4-linear"),
        *("sage-4-batch", "gcn-4-labels", "sage-2-layer"),
        "dgcn-4-consistency",
    ),
    "heterophilous": (
        *("gat-3-layer", "gcn-4-labels", "gcnii-4"),
        *("gcn-2", "sage-4-batch", "dgcn-8-batch"),
        *("sage-6-layer", "sage-3-labels", "gcn-5"),
        "mlp-1",
    ),
    "table": (
        *("gcn-10-labels", "gat-3-labels", "gcn-4-labels"),
        *("gcn-3-layer", "gcn-12-batch", "gcn-2-labels"),
        *("dgcn-8-batch", "gat-4-batch", "sage-3-labels"),
        "gcn-4-batch",
    ),
}


def others(kind: str) -> list[str]:
    """The candidates that are not in a kind's order: the other kinds' first, then their second."""
    ranked = sorted((place, name) for order in ORDERS.values() for place, name in enumerate(order))
    names = dict.fromkeys([*(name for _, name in ranked), *CANDIDATES])
    return [name for name in names if name not in ORDERS[kind]]
