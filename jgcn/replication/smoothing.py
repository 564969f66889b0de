"""Training undoes over-smoothing."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import scipy.stats

from jgcn import theory
from jgcn.data import Dataset
from jgcn.graph import Graph
from jgcn.models.inspection import hidden_states
from jgcn.ops import propagate
from jgcn.replication.checks import Check, greater, spread
from jgcn.replication.experiment import TITLES, Claim, Experiment, Finding, Seeds
from jgcn.replication.plots import lines
from jgcn.results.figures import Line, Panel
from jgcn.results.palette import Palette
from jgcn.sweep.grid import ModelSpec
from jgcn.training.streams import init_key

_DEPTH, _LAYERS, _ALPHA, _COMPARED_NODES = 10, np.arange(1, 11), 0.8, 256
_WITH_STEM = {
    "GCN": ModelSpec.of("gcn"),
    "SGC": ModelSpec.of("sgc"),
    "APPNP": ModelSpec.of("appnp", propagation_weight=_ALPHA),
}
_SIX = _WITH_STEM | {
    "GCN-bias": ModelSpec.of("gcn", bias=True),
    "ResGCN": ModelSpec.of("resgcn"),
    "GCNII": ModelSpec.of("gcnii"),
}
_STEMLESS = {"SGC, no stem": 1.0, "APPNP, no stem": _ALPHA}
_CITESEER = {"GCN": "0.656", "SGC, no stem": "0.720", "APPNP, no stem": "0.725"}
_LAMBDA_L = {"cora": "0.9964", "citeseer": "0.9987", "pubmed": "0.9905"}


def _class_distances(experiment: Experiment) -> Finding:
    checks, panels, seeds, epochs = (
        list[Check](),
        [],
        experiment.seeds(10, 5),
        experiment.epochs(500),
    )
    table = [["best validation accuracy", "paper", "ours"]]
    for name in experiment.graphs():
        data, title = experiment.data(name, split="full"), TITLES[name]
        runs = experiment.train(data, _WITH_STEM, [_DEPTH], seeds, epochs=epochs)
        groups = {label: group for (label, _), group in runs.items()}
        distances = functools.partial(_distances, data)
        found = {label: _per_layer(data, group, distances) for label, group in groups.items()}
        for label, alpha in _STEMLESS.items():
            states = _propagated(data, alpha)
            found[label] = np.array([[distances(h) for h in states]])
            groups[label] = _linear_head(experiment, data, states[-1], seeds, epochs)

        pure, trained = found["SGC, no stem"][0], found["GCN"]
        for column, words in enumerate(("within", "between")):
            statement = f"{title}: under propagation alone, distances {words} classes shrink"
            checks.append(greater(statement, pure[0, column], pure[-1, column]))
            series = {label: values[..., column] for label, values in found.items()}
            models = _WITH_STEM | {label: _WITH_STEM[label.split(",")[0]] for label in _STEMLESS}
            drawn = lines(series, _LAYERS, models)
            panels.append(Panel(title, "layer", f"distance {words} classes", drawn))
        between, margin = trained[..., 1], trained[..., 1] - trained[..., 0]
        for words, values in (
            ("the distance between classes", between),
            ("between − within", margin),
        ):
            statement = f"{title}: in a trained GCN, {words} at layer 10 exceeds its earlier mean"
            checks.append(greater(statement, values[:, -1], values[:, :-1].mean(axis=1)))
        for label, group in groups.items():
            paper = _CITESEER.get(label, "") if name == "citeseer" else ""
            table.append([f"{title}, {label}", paper, spread(group.value("valid_score"))])
    return Finding(checks, panels, table)


def _spectral_norms(experiment: Experiment) -> Finding:
    lambdas = {name: float(theory.lambda_l(experiment.data(name).graph)) for name in _LAMBDA_L}
    checks = [
        greater(f"{TITLES[name]}: λ_L is above 0.99", lambdas[name], 0.99, paper)
        for name, paper in _LAMBDA_L.items()
    ]
    panels = []
    for name, (data, group) in _deep_gcns(experiment).items():
        norms = _kernel_norms(data, group)
        for stage, values in norms.items():
            statement = f"{TITLES[name]}: λ_L·λ_W is above 1 {stage}"
            checks.append(greater(statement, lambdas[name] * values.max(axis=1), 1.0))
        panels.append(Panel(f"GCN on {TITLES[name]}", "layer", "‖W‖₂", lines(norms, _LAYERS)))
    return Finding(checks, panels)


def _subspace_distances(experiment: Experiment) -> Finding:
    checks, panels = [], []
    for name, (data, group) in _deep_gcns(experiment).items():
        title, distance = TITLES[name], functools.partial(theory.subspace_distance, data.graph)
        distance = functools.partial(distance, subspace=theory.smooth_subspace(data.graph))
        before, after = (_per_layer(data, group, distance, trained) for trained in (False, True))
        first, last = (values.max(axis=1) for values in _kernel_norms(data, group).values())
        checks += [
            greater(
                f"{title}: untrained, log₁₀ d_M falls from layer 1 to 10",
                *np.log10(before.T[[0, -1]]),
            ),
            greater(
                f"{title}: trained, log₁₀ d_M at layer 10 exceeds that at 1",
                *np.log10(after.T[[-1, 0]]),
            ),
            greater(f"{title}: λ_W is larger after training than before", last, first),
        ]
        drawn = lines({"before training": before, "after training": after}, _LAYERS)
        panels.append(Panel(f"GCN on {title}", "layer", "d_M", drawn, log_y=True))
    check, panel = _link_to_accuracy(experiment)
    return Finding([*checks, check], [*panels, panel])


def _link_to_accuracy(experiment: Experiment) -> tuple[Check, Panel]:
    data, seeds = (
        experiment.data("cora", split="full"),
        experiment.seeds(10, 3, of=" for the link to accuracy"),
    )
    depths = experiment.some("for that link, depths", range(2, 11), (2, 6, 10), (10,))
    runs = experiment.train(data, _SIX, depths, seeds, epochs=experiment.epochs(500))
    subspace = theory.smooth_subspace(data.graph)
    distance = functools.partial(theory.subspace_distance, data.graph, subspace=subspace)
    distances = {key: _per_layer(data, group, distance)[:, -1] for key, group in runs.items()}
    scores = {key: group.value("test_score") for key, group in runs.items()}
    by_seed = zip(
        *(np.transpose(list(found.values())) for found in (distances, scores)), strict=True
    )
    links = [scipy.stats.spearmanr(*pair, nan_policy="omit").statistic for pair in by_seed]
    statement = "Cora: over models and depths, the rank correlation of d_M with accuracy is weak"

    points, palette = [], Palette()
    for label, model in _SIX.items():
        x = [np.nanmean(np.log10(distances[label, depth])) for depth in depths]
        y = [np.nanmean(scores[label, depth]) for depth in depths]
        style = palette.style(model.name, int(label == "GCN-bias"))
        points.append(Line(label, style._replace(dash=""), x, y))
    panel = Panel("Cora, a point per depth", "log₁₀ d_M, last layer", "test accuracy", points)
    return greater(statement, 0.5, np.abs(links), "no link"), panel


def _deep_gcns(experiment: Experiment) -> dict[str, tuple[Dataset, Seeds]]:
    found, seeds, epochs = {}, experiment.seeds(10, 5), experiment.epochs(500)
    for name in experiment.graphs():
        data = experiment.data(name, split="full")
        runs = experiment.train(data, {"GCN": ModelSpec.of("gcn")}, [_DEPTH], seeds, epochs=epochs)
        found[name] = data, runs["GCN", _DEPTH]
    return found


def _variables(data: Dataset, group: Seeds, trained: bool) -> tuple[Any, list[Any]]:
    """The model, and each seed's variables before or after training."""
    model = group.model(data)
    init = jax.jit(lambda seed, graph, x: model.init(init_key(seed), graph, x))
    if not trained:
        return model, [init(seed, data.graph, data.dense_features()) for seed in group.seeds()]
    return model, group.variables()


def _per_layer(
    data: Dataset, group: Seeds, measure: Callable[[jax.Array], Any], trained: bool = True
) -> np.ndarray:
    """A measure of the hidden states, as [seeds, layers, …]."""
    model, variables = _variables(data, group, trained)
    states = jax.jit(functools.partial(hidden_states, model))
    return np.array(
        [[*map(measure, states(own, data.graph, data.dense_features()))] for own in variables]
    )


def _kernel_norms(data: Dataset, group: Seeds) -> dict[str, np.ndarray]:
    lambda_w = jax.jit(theory.lambda_w)
    return {
        stage: np.array([*map(lambda_w, _variables(data, group, trained)[1])])
        for stage, trained in (("before training", False), ("after training", True))
    }


def _distances(data: Dataset, h: jax.Array) -> tuple[jax.Array, jax.Array]:
    nodes = data.splits[0].train
    return theory.class_distances(data.graph, h, data.labels, nodes, max_nodes=_COMPARED_NODES)


def _propagated(data: Dataset, alpha: float) -> list[jax.Array]:
    states = [jax.numpy.asarray(data.dense_features())]
    for _ in range(_DEPTH):
        states.append(alpha * propagate(data.graph, states[-1]) + (1 - alpha) * states[0])
    return states[1:]


def _linear_head(
    experiment: Experiment, data: Dataset, h: jax.Array, seeds: Sequence[int], epochs: int
) -> Seeds:
    """A model without a stem is a head on fixed features: SGC on a graph without edges."""
    alone = Graph.from_edges([], [], data.graph.num_nodes)
    fixed = dataclasses.replace(data, graph=alone, features=np.asarray(h))
    head = {"head": ModelSpec.of("sgc", family="original")}
    return experiment.train(fixed, head, [1], seeds, epochs=epochs)["head", 1]


CLAIMS = (
    Claim(
        3,
        "Class distances shrink under pure propagation, and grow again in a trained GCN",
        "Figures 2, 5 and 6. Depth 10, 500 epochs, the weights of the best validation epoch. "
        f"Distances are over ‖H‖, estimated from {_COMPARED_NODES} training nodes.",
        _class_distances,
    ),
    Claim(
        4,
        "λ_L is near 1 and λ_W exceeds 1, so λ_L·λ_W < 1 is unrealistic",
        "The slides. λ_W is the largest spectral norm among the kernels of a GCN of depth 10, at "
        "the start and at the best validation epoch of 500.",
        _spectral_norms,
    ),
    Claim(
        5,
        "d_M falls with depth in an untrained GCN and rises in a trained one, and says nothing of "
        "accuracy",
        "Figures 3 and 7 to 10. Depth 10, 500 epochs, the weights of the best validation epoch; "
        "then six models at depths 2 to 10. A weak correlation is one within ±0.5. d_M mostly "
        "follows the scale of H.",
        _subspace_distances,
    ),
)
