"""PyTorch Geometric as its examples are written, with a CSR adjacency normalised once."""

import warnings

import torch
import torch.nn.functional as F
from torch_geometric.nn import APPNP, GATConv, GCN2Conv, GCNConv, SAGEConv
from torch_geometric.utils import spmm

from benchmarks.sides import job as protocol
from benchmarks.sides.job import Epoch, Job

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Net(torch.nn.Module):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job, self.ogb = job, job.family == "ogb"
        start = {name: torch.tensor(value) for name, value in job.parameters().items()}
        self.parts = torch.nn.ModuleDict()
        for name, value in start.items():
            part, _, kind = name.partition(".")
            if kind == "kernel":
                self.parts[part] = self._layer(part, value, start.get(f"{part}.bias"))
            elif kind == "scale":
                self.parts[part] = torch.nn.BatchNorm1d(len(value))
            elif not kind:
                self.register_parameter(name, torch.nn.Parameter(value))
        self.appnp = APPNP(job.depth, 1 - protocol.PROPAGATION_WEIGHT, normalize=False)

    def _layer(self, name: str, kernel: torch.Tensor, bias: torch.Tensor | None) -> torch.nn.Module:
        model = self.job.model if name.startswith("conv") else None
        if model == "gcnii":
            alpha, number = 1 - protocol.PROPAGATION_WEIGHT, int(name.removeprefix("conv"))
            layer = GCN2Conv(len(kernel), alpha, protocol.IDENTITY_DECAY, number, normalize=False)
            layer.weight1.data = kernel
            return layer
        if model in ("gcn", "resgcn"):
            layer = GCNConv(*kernel.shape, bias=bias is not None, normalize=False)
            layer.lin.weight.data = kernel.T.contiguous()
        else:
            layer = torch.nn.Linear(*kernel.shape, bias=bias is not None)
            layer.weight.data = kernel.T.contiguous()
        if bias is not None:
            layer.bias.data = bias
        return layer

    def activate(self, h: torch.Tensor, number: int) -> torch.Tensor:
        h = self.parts[f"bn{number}"](h) if self.ogb else h
        return F.dropout(h.relu(), self.job.dropout, self.training)

    def forward(self, x: torch.Tensor, adj_t: torch.Tensor) -> torch.Tensor:
        model, depth, parts = self.job.model, self.job.depth, self.parts
        h = h0 = parts["stem"](x) if "stem" in parts else x
        if model == "appnp":
            return parts["head"](self.appnp(h, adj_t))
        if model == "dgcn":
            s, h = self.activate(h, 0) if self.ogb else h, 0
            alphas, betas = self.hop_logits.softmax(0), self.beta_logits.sigmoid()
            for number, alpha, beta in zip(range(1, depth + 1), alphas, betas, strict=False):
                s = spmm(adj_t, s)
                hop = beta * parts[f"conv{number}"](s) + (1 - beta) * s
                h = h + alpha * (self.activate(hop, number) if self.ogb else hop.relu())
            return parts["head"](h)
        for number in range(1, depth + 1):
            conv = parts[f"conv{number}"]
            if self.ogb and number == depth:
                return conv(h, adj_t)
            new = self.activate(conv(h, h0, adj_t) if model == "gcnii" else conv(h, adj_t), number)
            h = new + h if model == "resgcn" and number > 1 else new
        return parts["head"](h)


class TunedNet(torch.nn.Module):
    """Luo et al.'s layers: a convolution plus a linear map, a norm, ReLU and dropout."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job, self.layers = job, torch.nn.ModuleList()
        start = {name: torch.tensor(value) for name, value in job.parameters().items()}
        for number in range(1, job.depth + 1):
            own = {
                name.partition(".")[2]: value
                for name, value in start.items()
                if name.startswith(f"conv{number}.")
            }
            norm = torch.nn.LayerNorm if job.norm == "layer" else torch.nn.BatchNorm1d
            parts = self._convolution(own), _linear(own["skip"], own["skip_bias"]), norm(job.width)
            self.layers.append(torch.nn.ModuleList(parts))
        self.head = _linear(start["head.kernel"], start["head.bias"])

    def _convolution(self, own: dict[str, torch.Tensor]) -> torch.nn.Module:
        (inputs, width), heads = own["kernel"].shape, self.job.heads
        if self.job.model == "sage":
            layer = SAGEConv(inputs, width)
            state = {"lin_l.bias": own["bias"], "lin_r.weight": own["root"].T}
            layer.load_state_dict(state | {"lin_l.weight": own["kernel"].T})
            return layer
        if self.job.model == "gat":
            layer = GATConv(inputs, width // heads, heads, add_self_loops=False, bias=False)
            state = {"att_src": own["attention"][:1], "att_dst": own["attention"][1:]}
        else:
            layer, state = GCNConv(inputs, width, normalize=False), {"bias": own["bias"]}
        layer.load_state_dict(state | {"lin.weight": own["kernel"].T})
        return layer

    def forward(self, h: torch.Tensor, adj_t: torch.Tensor) -> torch.Tensor:
        for conv, skip, norm in self.layers:
            h = F.dropout(norm(conv(h, adj_t) + skip(h)).relu(), self.job.dropout, self.training)
        return self.head(h)


def _linear(kernel: torch.Tensor, bias: torch.Tensor) -> torch.nn.Module:
    layer = torch.nn.Linear(*kernel.shape)
    layer.load_state_dict({"weight": kernel.T, "bias": bias})
    return layer


def prepare(job: Job) -> Epoch:
    data = {name: torch.from_numpy(value).to(DEVICE) for name, value in job.data.items()}
    values = torch.ones_like(data["values"]) if job.model == "sage" else data["values"]
    adj_t = torch.sparse_csr_tensor(data["starts"].long(), data["columns"].long(), values)
    if job.model == "gat":  # It works on the edges, and would convert a matrix in every call.
        adj_t = adj_t.to_sparse_coo().indices().flip(0)
    x, y = data["features"], data["labels"].long()
    model = (TunedNet if job.family == "tuned" else Net)(job).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), lr=protocol.LEARNING_RATE)

    def epoch() -> float:
        model.train()
        optimizer.zero_grad()
        F.cross_entropy(model(x, adj_t)[data["train"]], y[data["train"]]).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            return evaluate(model(x, adj_t), y, [data[k] for k in ("train", "valid", "test")])

    return epoch


def evaluate(logits: torch.Tensor, y: torch.Tensor, subsets: list[torch.Tensor]) -> float:
    losses = [F.cross_entropy(logits[nodes], y[nodes]).item() for nodes in subsets[:2]]
    predicted = logits.argmax(dim=-1)
    for nodes in subsets:
        int((predicted[nodes] == y[nodes]).sum())
    return losses[0]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse")
    protocol.serve(prepare)
