"""The fastest PyTorch that we could write.

32-bit CSR with a stored transpose, sparse input features, dropout from raw random bytes, fused
Adam, in-place operations, and `torch.compile` for the element-wise work on request. It also has
those of jgcn's shortcuts that take a line or two: P·X computed once, the identity mapping folded
into the kernel, and node-wise work done on the scored rows alone.
"""

import math
import warnings
from typing import Any

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.sides import job as protocol
from benchmarks.sides.job import Epoch, Job

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Sparse:
    """A sparse matrix beside its transpose."""

    def __init__(self, matrix: scipy.sparse.csr_array, symmetric: bool = False) -> None:
        self.forward = _csr(matrix)
        self.backward = self.forward if symmetric else _csr(matrix.T.tocsr())

    def __matmul__(self, x: Tensor) -> Tensor:
        return _Product.apply(x, self)


def _csr(matrix: scipy.sparse.csr_array) -> Tensor:
    indices = [torch.from_numpy(part.astype(np.int32)) for part in (matrix.indptr, matrix.indices)]
    return torch.sparse_csr_tensor(*indices, torch.from_numpy(matrix.data), matrix.shape).to(DEVICE)


def _sparse_product(matrix: Tensor, x: Tensor) -> Tensor:
    out = x.new_empty(matrix.shape[0], x.shape[1])  # `matrix @ x` would zero and copy it first.
    return torch.addmm(out, matrix, x, beta=0, out=out)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, matrix: Sparse) -> Tensor:
        context.matrix = matrix
        return _sparse_product(matrix.forward, x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _sparse_product(context.matrix.backward, gradient.contiguous()), None


class _ReluDropout(torch.autograd.Function):
    """In place. The output's sign is the mask of the backward pass."""

    @staticmethod
    def forward(context: Any, h: Tensor, kept: Tensor, scale: float) -> Tensor:
        context.mark_dirty(h)
        context.save_for_backward(h.relu_().mul_(kept).mul_(scale))
        context.scale = scale
        return h

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        masked = torch.ops.aten.threshold_backward(gradient, context.saved_tensors[0], 0)
        return masked.mul_(context.scale), None, None


def _norm_relu_dropout(
    h: Tensor, norm: tuple | None, train: bool, noise: Tensor | None, rate: float
) -> Tensor:
    """The form that `torch.compile` fuses."""
    h = F.batch_norm(h, *norm, training=train) if norm else h
    return h.relu() if noise is None else torch.where(noise >= 256 * rate, h.relu() / (1 - rate), 0)


class Net:
    def __init__(self, job: Job) -> None:
        self.job, self.ogb = job, job.family == "ogb"
        self.params = {
            name: torch.tensor(value, device=DEVICE, requires_grad=True)
            for name, value in job.parameters().items()
        }
        self.statistics = {
            name.partition(".")[0]: (torch.zeros_like(value), torch.ones_like(value))
            for name, value in self.params.items()
            if name.endswith(".scale")
        }
        self.p, self.bits = Sparse(job.operator(), symmetric=True), np.random.SFC64(0)
        features = job.data["features"]
        self.sparse = np.count_nonzero(features) < 0.15 * features.size
        self.x: Any = (
            Sparse(scipy.sparse.csr_array(features))
            if self.sparse
            else torch.from_numpy(features).to(DEVICE)
        )
        if job.model in ("gcn", "resgcn") and not self.sparse:
            self.x = _sparse_product(self.p.forward, self.x)
            del job.data["features"]
        self.fused = torch.compile(_norm_relu_dropout, dynamic=False) if job.compile else None

    def noise(self, h: Tensor) -> Tensor:
        if DEVICE == "cuda":
            return torch.randint(256, h.shape, dtype=torch.uint8, device=DEVICE)
        raw = np.asarray(self.bits.random_raw(-(-h.numel() // 8))).view(np.uint8)[: h.numel()]
        return torch.from_numpy(raw).view(h.shape)

    def activate(self, h: Tensor, number: int, train: bool) -> Tensor:
        rate, name, norm = self.job.dropout, f"bn{number}", None
        if self.ogb:
            norm = (
                *self.statistics[name],
                self.params[f"{name}.scale"],
                self.params[f"{name}.offset"],
            )
        noise = self.noise(h) if train and rate else None
        if self.fused:
            return self.fused(h, norm, train, noise, rate)
        h = F.batch_norm(h, *norm, training=train) if norm else h
        if noise is None:
            return h.relu_()
        return _ReluDropout.apply(h, noise.ge_(round(256 * rate)), 1 / (1 - rate))

    def linear(self, name: str, h: Any, beta: Any = None) -> Tensor:
        kernel, bias = self.params[f"{name}.kernel"], self.params.get(f"{name}.bias")
        if beta is not None:
            kernel = beta * kernel + (1 - beta) * torch.eye(len(kernel), device=DEVICE)
            bias = None if bias is None else beta * bias
        if isinstance(h, Sparse):
            return h @ kernel if bias is None else h @ kernel + bias
        return h @ kernel if bias is None else torch.addmm(bias, h, kernel)

    def __call__(self, nodes: Tensor, train: bool) -> Tensor:
        return getattr(self, self.job.model.removeprefix("res"))(nodes, train)

    def gcn(self, nodes: Tensor, train: bool) -> Tensor:
        h, depth = self.linear("conv1", self.x), self.job.depth
        h = self.activate(self.p @ h if self.sparse else h, 1, train)
        for number in range(2, depth + 1):
            name, last = f"conv{number}", number == depth
            if self.ogb and last:
                return (self.p @ (h @ self.params[f"{name}.kernel"]))[nodes] + self.params[
                    f"{name}.bias"
                ]
            s = (self.p @ h).index_select(0, nodes) if last else self.p @ h
            new = self.activate(self.linear(name, s), number, train)
            if self.job.model == "resgcn":
                new = new + (h.index_select(0, nodes) if last else h)
            h = new
        return self.linear("head", h)

    def appnp(self, nodes: Tensor, train: bool) -> Tensor:
        h = h0 = self.linear("stem", self.x)
        for _ in range(self.job.depth):
            h = torch.lerp(h0, self.p @ h, protocol.PROPAGATION_WEIGHT)
        return self.linear("head", h.index_select(0, nodes))

    def gcnii(self, nodes: Tensor, train: bool) -> Tensor:
        h = h0 = self.linear("stem", self.x)
        for number in range(1, self.job.depth + 1):
            s = torch.lerp(h0, self.p @ h, protocol.PROPAGATION_WEIGHT)
            s = s.index_select(0, nodes) if number == self.job.depth else s
            beta = math.log1p(protocol.IDENTITY_DECAY / number)
            h = self.activate(self.linear(f"conv{number}", s, beta), number, train)
        return self.linear("head", h)

    def dgcn(self, nodes: Tensor, train: bool) -> Tensor:
        alphas, betas = self.params["hop_logits"].softmax(0), self.params["beta_logits"].sigmoid()
        s, total = self.linear("stem", self.x), None
        s = self.activate(s, 0, train) if self.ogb else s
        for number, alpha, beta in zip(range(1, self.job.depth + 1), alphas, betas, strict=False):
            s = self.p @ s
            h = self.linear(f"conv{number}", s if self.ogb else s.index_select(0, nodes), beta)
            h = self.activate(h, number, train) if self.ogb else h.relu_()
            total = alpha * h if total is None else total.addcmul_(h, alpha)
        return self.linear("head", total)[nodes] if self.ogb else self.linear("head", total)


def prepare(job: Job) -> Epoch:
    net = Net(job)
    optimizer = torch.optim.Adam(net.params.values(), lr=protocol.LEARNING_RATE, fused=True)
    subsets = [torch.from_numpy(job.data[k]).long().to(DEVICE) for k in ("train", "valid", "test")]
    scored, sizes = torch.cat(subsets), [len(nodes) for nodes in subsets]
    labels = torch.from_numpy(job.data["labels"]).long().to(DEVICE)[scored].split(sizes)

    def epoch() -> float:
        optimizer.zero_grad()
        F.cross_entropy(net(subsets[0], True), labels[0]).backward()
        optimizer.step()
        with torch.no_grad():
            parts = list(zip(net(scored, False).split(sizes), labels, strict=True))
            for logits, y in parts:
                int((logits.argmax(dim=-1) == y).sum())
            return [F.cross_entropy(logits, y).item() for logits, y in parts[:2]][0]

    return epoch


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse")
    protocol.serve(prepare)
