"""What a user would do instead: PyG with Optuna, over Luo et al.'s space, with pruning.

Its clock starts once the data is loaded. The epoch and the trial are chosen by validation, among
all that were trained, whether they ended or were pruned.
"""

import json
import sys
import time
import warnings
from typing import Any

import numpy as np
import optuna
import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

import jgcn

_SPACE: dict[str, list[Any]] = {
    "model": ["gcn", "sage", "gat"],
    "width": [64, 256, 512],
    "dropout": [0.2, 0.3, 0.5, 0.7],
    "learning_rate": [0.001, 0.005, 0.01],
    "weight_decay": [0.0, 5e-5, 5e-4],
    "norm": ["none", "layer", "batch"],
    "residual": [False, True],
}
_MOST_LAYERS, _EPOCHS, _PATIENCE, _FIRST_RUNG = 15, 1000, 100, 10
# A user would start from the usual GCN, and not let one large trial take all of the time.
_FIRST = dict(zip(_SPACE, ["gcn", 64, 0.5, 0.01, 5e-4, "none", False], strict=True), layers=2)
_MOST_SHARE = 0.25


class Net(torch.nn.Module):
    def __init__(self, features: int, classes: int, settings: dict[str, Any]) -> None:
        super().__init__()
        width, self.dropout = settings["width"], settings["dropout"]
        norm = {"layer": torch.nn.LayerNorm, "batch": torch.nn.BatchNorm1d}.get(settings["norm"])
        convolution = {
            "gcn": lambda size: GCNConv(size, width, normalize=False),
            "sage": lambda size: SAGEConv(size, width),
            "gat": lambda size: GATConv(size, width, add_self_loops=False, bias=False),
        }[settings["model"]]
        sizes = [features, *[width] * (settings["layers"] - 1)]
        self.convs = torch.nn.ModuleList(map(convolution, sizes))
        self.skips = torch.nn.ModuleList(
            torch.nn.Linear(size, width) for size in sizes * settings["residual"]
        )
        self.norms = torch.nn.ModuleList((norm or torch.nn.Identity)(width) for _ in sizes)
        self.head = torch.nn.Linear(width, classes)

    def forward(self, h: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        for index, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            h = conv(h, edges) + self.skips[index](h) if self.skips else conv(h, edges)
            h = F.dropout(norm(h).relu(), self.dropout, self.training)
        return self.head(h)


def search(data: jgcn.Dataset, split: int, seconds: float) -> dict[str, Any]:
    start, best = time.perf_counter(), dict[str, Any](valid_score=0.0, test_score=None)
    p, (train, valid, test) = data.graph.operator.to_scipy(), data.splits[split]
    starts, columns, values = map(torch.tensor, (p.indptr, p.indices, p.data))
    graphs = {
        "gcn": torch.sparse_csr_tensor(starts.long(), columns.long(), values),
        "sage": torch.sparse_csr_tensor(starts.long(), columns.long(), torch.ones_like(values)),
        "gat": torch.tensor(np.stack([data.graph.senders, data.graph.receivers])).long(),
    }
    x, y = torch.tensor(data.dense_features()), torch.tensor(data.labels).long()

    def score(logits: np.ndarray, nodes: np.ndarray) -> float:
        if data.metric == "roc_auc":
            return float(roc_auc_score(data.labels[nodes], logits[nodes, 1] - logits[nodes, 0]))
        return float(np.mean(logits[nodes].argmax(axis=1) == data.labels[nodes]))

    def objective(trial: optuna.Trial) -> float:
        settings = {name: trial.suggest_categorical(name, own) for name, own in _SPACE.items()}
        settings["layers"] = trial.suggest_int("layers", 1, _MOST_LAYERS, log=True)
        model, edges = Net(x.shape[1], data.num_classes, settings), graphs[settings["model"]]
        optimizer = torch.optim.Adam(
            model.parameters(), settings["learning_rate"], weight_decay=settings["weight_decay"]
        )
        end = min(start + seconds, time.perf_counter() + _MOST_SHARE * seconds)
        own, own_epoch = 0.0, 0
        for epoch in range(_EPOCHS):
            optimizer.zero_grad()
            F.cross_entropy(model.train()(x, edges)[train], y[train]).backward()
            optimizer.step()
            with torch.no_grad():
                logits = np.nan_to_num(model.eval()(x, edges).numpy())
            if (found := score(logits, valid)) > own:
                own, own_epoch = found, epoch
            if found > best["valid_score"]:
                best.update(valid_score=found, test_score=score(logits, test), settings=settings)
            trial.report(own, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
            if epoch > own_epoch + _PATIENCE or time.perf_counter() > end:
                break
        return own

    torch.manual_seed(0)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=5),
        pruner=optuna.pruners.SuccessiveHalvingPruner(_FIRST_RUNG, reduction_factor=3),
    )
    study.enqueue_trial(_FIRST)
    study.optimize(objective, timeout=seconds)
    return best | {"trials": len(study.trials), "seconds": round(time.perf_counter() - start, 1)}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse")
    flags, split, seconds = json.loads(sys.argv[1])
    print(json.dumps(search(jgcn.load_dataset(flags.pop("dataset"), **flags), split, seconds)))
