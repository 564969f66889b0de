"""DGCN on precomputed hops, in the fastest PyTorch that we could write. It prints JSON.

The stem and both gates go into one kernel for each hop, as in jgcn. The table is random, since its
values change no time. Of three ways to sum over the hops, the fastest counts.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.large.speed import BATCH_SIZE, WIDTH

_DEPTHS, _EPOCHS = (2, 8, 16), 3
Sum = Callable[[Tensor, Tensor], Tensor]


def _batched(x: Tensor, kernels: Tensor) -> Tensor:
    return torch.bmm(x, kernels).relu_().sum(0)


class _HopByHop(torch.autograd.Function):
    """In place, so that a hop's arrays stay in the cache."""

    @staticmethod
    def forward(context: Any, x: Tensor, kernels: Tensor) -> Tensor:
        total, context.terms, context.x = x.new_zeros(x.shape[1], kernels.shape[2]), [], x
        for own, kernel in zip(x, kernels, strict=True):
            total.add_(term := torch.mm(own, kernel).relu_())
            context.terms += [term] * context.needs_input_grad[1]
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        masked = (torch.ops.aten.threshold_backward(gradient, term, 0) for term in context.terms)
        return None, torch.stack([x.T @ own for x, own in zip(context.x, masked, strict=True)])


def epoch_seconds(summed: Sum, table: Tensor, labels: Tensor, train: int) -> float:
    """A step on each batch, and an evaluation of the training and validation nodes."""
    depth, _, inputs = table.shape
    shapes = (inputs, WIDTH), (depth, WIDTH, WIDTH), (depth + 1,), (depth, 1, 1)
    stem, weights, hop_logits, beta_logits = own = [
        torch.nn.Parameter(torch.randn(shape) / WIDTH**0.5) for shape in shapes
    ]
    head = torch.nn.Linear(WIDTH, int(labels.max()) + 1)
    optimizer = torch.optim.Adam([*own, *head.parameters()], fused=True)

    def kernels() -> Tensor:
        alpha, beta = hop_logits.softmax(0)[:-1, None, None], beta_logits.sigmoid()
        return stem @ (alpha * (beta * weights + (1 - beta) * torch.eye(WIDTH)))

    def epoch() -> float:
        start = time.perf_counter()
        for rows in torch.randperm(train).tensor_split(-(-train // BATCH_SIZE)):
            optimizer.zero_grad()
            logits = head(summed(table.index_select(1, rows), kernels()))
            F.cross_entropy(logits, labels[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            fixed = kernels()
            logits = torch.cat([head(summed(x, fixed)) for x in table.split(BATCH_SIZE, 1)])
            for part in (slice(train), slice(train, None)):
                F.cross_entropy(logits[part], labels[part]).item()
                int((logits[part].argmax(1) == labels[part]).sum())
        return time.perf_counter() - start

    epoch()
    return float(np.median([epoch() for _ in range(_EPOCHS)]))


def main(path: str) -> None:
    arrays, found = np.load(path), {}
    labels = [torch.from_numpy(arrays["y"][arrays[f"{part}_mask"]]) for part in ("train", "val")]
    table = torch.randn(max(_DEPTHS), sum(map(len, labels)), arrays["x"].shape[1] + 1)
    ways = {"bmm": _batched, "by hop": _HopByHop.apply, "compiled": torch.compile(_batched)}
    for depth in _DEPTHS:
        task = table[:depth], torch.cat(labels), len(labels[0])
        seconds = {name: epoch_seconds(way, *task) for name, way in ways.items()}
        found[depth] = seconds | {"epoch": min(seconds.values())}
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1])
