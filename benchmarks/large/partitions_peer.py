"""GCNII in PyG on jgcn's partitions, each a CSR adjacency that is cut out ahead. It prints JSON.

Its steps are extrapolated from a few partitions, and cutting those out is not counted.
"""

import json
import sys
import time
import warnings
from typing import Any

import jax
import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch_geometric.nn import GCN2Conv

import jgcn
from benchmarks.large.speed import PARTITIONS, WIDTH
from benchmarks.sides.job import IDENTITY_DECAY, PROPAGATION_WEIGHT
from jgcn.training.clusters import Clusters

_DEPTH, _TIMED = 16, 6


class Net(torch.nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.stem, self.head = torch.nn.Linear(features, WIDTH), torch.nn.Linear(WIDTH, classes)
        self.convs = torch.nn.ModuleList(
            GCN2Conv(WIDTH, 1 - PROPAGATION_WEIGHT, IDENTITY_DECAY, number + 1, normalize=False)
            for number in range(_DEPTH)
        )

    def forward(self, x: torch.Tensor, adj_t: torch.Tensor) -> torch.Tensor:
        h = h0 = self.stem(x)
        for conv in self.convs:
            h = F.dropout(conv(h, h0, adj_t).relu(), 0.5, self.training)
        return self.head(h)


def _adjacency(matrix: Any) -> torch.Tensor:
    indices = (torch.from_numpy(own).long() for own in (matrix.indptr, matrix.indices))
    return torch.sparse_csr_tensor(*indices, torch.from_numpy(matrix.data).float(), matrix.shape)


def _load(path: str) -> tuple[Any, ...]:
    data = jgcn.load_dataset(path)
    drawn = Clusters.of(data.graph, data.features, PARTITIONS).partitions(jax.random.key(0))
    parts = [own[own < data.graph.num_nodes] for own in np.asarray(drawn)[: _TIMED + 1]]
    return data.graph.operator.to_scipy(), data.features, data.labels, data.splits[0], parts


def main(path: str) -> None:
    p, features, labels, split, parts = _load(path)
    x, y, seconds = torch.tensor(features), torch.tensor(labels).long(), []
    model = Net(x.shape[1], int(y.max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for nodes in parts:
        links = (p[nodes][:, nodes] > 0).astype(np.float32)
        scale = scipy.sparse.diags_array(links.sum(axis=1) ** -0.5)
        adj_t = _adjacency((scale @ links @ scale).tocsr().sorted_indices())
        is_train, start = torch.from_numpy(np.isin(nodes, split.train)), time.perf_counter()
        optimizer.zero_grad()
        F.cross_entropy(model(x[nodes], adj_t)[is_train], y[nodes][is_train]).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    adj_t, start = _adjacency(p), time.perf_counter()
    with torch.no_grad():
        logits = model.eval()(x, adj_t)
        for nodes in split:
            int((logits.argmax(dim=1)[nodes] == y[nodes]).sum())
    found = {"steps": PARTITIONS * np.mean(seconds[1:]), "evaluation": time.perf_counter() - start}
    print(json.dumps({_DEPTH: found | {"epoch": sum(found.values())}}))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse")
    main(sys.argv[1])
