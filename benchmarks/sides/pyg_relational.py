"""PyG's `DirGNNConv` or `RGCNConv`, on an exported graph. It prints the seconds of an epoch."""

import sys
import time

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.nn import DirGNNConv, GCNConv, RGCNConv

from benchmarks.sides.pyg import evaluate


class Net(torch.nn.Module):
    def __init__(
        self, data: dict[str, torch.Tensor], depth: int, width: int, dropout: float
    ) -> None:
        super().__init__()
        self.xs = [data[name] for name in sorted(data) if name.startswith("x")]
        self.graph, self.dropout, stems = [data["edges"].long()], dropout, []
        if "types" in data:
            edges, types = self.graph[0], 2 * data["types"].long()
            self.graph = [torch.cat([edges, edges.flip(0)], 1), torch.cat([types, types + 1])]
            stems = [torch.nn.Linear(x.shape[1], width) for x in self.xs]
            layers = [RGCNConv(width, width, int(types.max()) + 2) for _ in range(depth)]
        else:
            widths = [self.xs[0].shape[1], *[width] * (depth - 1)]
            layers = [DirGNNConv(GCNConv(own, width, cached=True)) for own in widths]
        self.stems, self.layers = torch.nn.ModuleList(stems), torch.nn.ModuleList(layers)
        self.head = torch.nn.Linear(width, int(data["labels"].max()) + 1)

    def forward(self) -> torch.Tensor:
        inputs = [stem(x) for stem, x in zip(self.stems, self.xs, strict=False)]
        h = torch.cat(inputs) if inputs else self.xs[0]
        for layer in self.layers:
            h = F.dropout(layer(h, *self.graph).relu(), self.dropout, self.training)
        return self.head(h)


def main(path: str, depth: str, width: str, dropout: str, epochs: str) -> None:
    data = {name: torch.from_numpy(array) for name, array in np.load(path).items()}
    model, y = Net(data, int(depth), int(width), float(dropout)), data["labels"].long()
    optimizer, marks = torch.optim.Adam(model.parameters(), lr=0.01), []
    for _ in range(1 + int(epochs)):
        model.train()
        optimizer.zero_grad()
        F.cross_entropy(model()[data["train"]], y[data["train"]]).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            evaluate(model(), y, [data[part] for part in ("train", "valid", "test")])
        marks.append(time.perf_counter())
    print((marks[-1] - marks[0]) / int(epochs))


if __name__ == "__main__":
    main(*sys.argv[1:])
