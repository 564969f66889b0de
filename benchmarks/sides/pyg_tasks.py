"""jgcn's plain GCN on links or on whole graphs, written with PyG's own tools. Prints JSON."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv, global_mean_pool
from torch_geometric.utils import negative_sampling, subgraph, to_torch_csr_tensor

Arrays = dict[str, torch.Tensor]
# An epoch's steps, and the score of each part.
Task = tuple[Callable[[], None], Callable[[], list[float]]]


class GCN(torch.nn.Module):
    def __init__(self, sizes: list[int], outputs: int, cached: bool) -> None:
        super().__init__()
        pairs = zip(sizes, sizes[1:], strict=False)
        self.layers = torch.nn.ModuleList(
            GCNConv(a, b, bias=False, cached=cached) for a, b in pairs
        )
        self.head = torch.nn.Linear(sizes[-1], outputs)
        for layer in self.layers:
            torch.nn.init.kaiming_uniform_(layer.get_parameter("lin.weight"), 5**0.5)

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            x = layer(x, edges).relu()
        return x


def links(data: Arrays, parts: list[torch.Tensor], sizes: list[int], rate: float) -> Task:
    model, x, edges, labels = GCN(sizes, sizes[-1], True), data["x"], data["edges"], data["labels"]
    optimizer = torch.optim.Adam(model.parameters(), rate)
    known = data["pairs"][parts[0][labels[parts[0]] == 1]].T
    adjacency = to_torch_csr_tensor(edges, size=len(x))

    def odds(ends: torch.Tensor) -> torch.Tensor:
        z = model.head(model(x, adjacency))
        return (z.index_select(0, ends[0]) * z.index_select(0, ends[1])).sum(dim=1)

    def step() -> None:
        found = odds(torch.cat([known, negative_sampling(edges, len(x), known.shape[1])], dim=1))
        truth = (torch.arange(len(found)) < known.shape[1]).float()
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(found, truth).backward()
        optimizer.step()

    def roc_auc(own: torch.Tensor, truth: torch.Tensor) -> float:
        rivals = own[truth == 0].sort().values
        ranks = sum(torch.searchsorted(rivals, own[truth == 1], right=r) for r in (False, True))
        return float(torch.as_tensor(ranks).float().mean()) / 2 / len(rivals)

    def scores() -> list[float]:
        found = odds(data["pairs"].T)
        return [roc_auc(found[part], labels[part]) for part in parts]

    return step, scores


def graphs(data: Arrays, parts: list[torch.Tensor], sizes: list[int], rate: float) -> Task:
    labels, each = data["labels"], []
    for k, label in enumerate(labels):
        own = data["members"] == k
        edges = subgraph(own, data["edges"], relabel_nodes=True)[0]
        each.append(Data(data["x"][own], edges, y=label))
    model, whole = GCN(sizes, int(labels.max()) + 1, False), Batch.from_data_list(each)
    optimizer = torch.optim.Adam(model.parameters(), rate)
    loader = DataLoader([each[k] for k in parts[0]], batch_size=64, shuffle=True)

    def logits(batch: Any) -> torch.Tensor:
        return model.head(global_mean_pool(model(batch.x, batch.edge_index), batch.batch))

    def step() -> None:
        for batch in loader:
            optimizer.zero_grad()
            functional.cross_entropy(logits(batch), batch.y).backward()
            optimizer.step()

    def scores() -> list[float]:
        is_right = (logits(whole).argmax(dim=1) == labels).float()
        return [float(is_right[part].mean()) for part in parts]

    return step, scores


def main(path: str, settings: dict[str, Any]) -> None:
    data = {k: torch.from_numpy(a if k == "x" else a.astype(int)) for k, a in np.load(path).items()}
    sizes = [data["x"].shape[1], *[settings["width"]] * settings["depth"]]
    found: dict[str, list[float]] = {"test_score": [], "epoch": []}
    for seed in range(settings["seeds"]):
        torch.manual_seed(seed)
        task, fold = (links, 0) if "pairs" in data else (graphs, seed)
        parts = [data[f"{name} {fold}"] for name in ("train", "valid", "test")]
        step, scores = task(data, parts, sizes, settings["learning_rate"])
        curves, seconds = [], []
        for _ in range(settings["epochs"]):
            start = time.perf_counter()
            step()
            with torch.no_grad():
                curves.append(scores())
            seconds.append(time.perf_counter() - start)
        found["test_score"].append(max(curves, key=lambda row: row[1])[2])
        found["epoch"].append(statistics.median(seconds))
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
