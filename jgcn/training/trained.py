"""A trained run, and how it is applied to a graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import Dataset
from jgcn.data.dataset import as_input, check_dataset
from jgcn.data.examples import Graphs
from jgcn.data.relations import Operators
from jgcn.data.target_scale import TargetScale
from jgcn.graph.padding import longer
from jgcn.models import registry
from jgcn.training.config import TrainConfig
from jgcn.training.device_data import DeviceData, Subsets
from jgcn.training.inference import Programs, asked_rows
from jgcn.training.objectives.base import Objective, Subset, objective_for
from jgcn.training.readouts import OFFSET
from jgcn.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class TrainedRun:
    """A model with the variables of its selected epoch: call `model.apply(variables, graph, x)`.

    Attributes:
        model: the Flax module.
        variables: its variables, as NumPy arrays.
        settings: how it was trained.
        result: `status`, `epochs`, `best_epoch`, `train_score`, `valid_score`, `test_score`, …
        curves: per epoch, `train_loss`, `valid_loss`, `train_score` and `valid_score` in evaluation
            mode after the step, and `step_loss` in training mode before it.
    """

    model: nn.Module
    variables: dict[str, Any]
    settings: dict[str, Any]
    result: dict[str, Any]
    curves: dict[str, np.ndarray]
    _rule: Any = dataclasses.field(default=None, repr=False)

    def predict(self, dataset: Dataset, labelled: Any = None) -> np.ndarray:
        """[nodes, classes] of probabilities, or for regression [nodes, 1] in the target's units.

        Where the data's pairs or whole graphs are predicted, the rows are theirs.

        Args:
            dataset: with the features of training.
            labelled: the nodes whose labels Correct & Smooth and label propagation start from. By
                default, the training nodes of the split that this run's seed picks.

        >>> import jgcn
        >>> data = jgcn.load_dataset("csbm:nodes=200:features=16")
        >>> jgcn.train(jgcn.LabelPropagation(depth=4, num_classes=2), data).predict(data).shape
        (200, 2)
        """
        check_dataset("predict", dataset)
        return predictions(self, read_out(self, dataset, outputs([self], dataset, labelled)[0]))


@dataclasses.dataclass(frozen=True)
class OutputRule:
    """What turns a model's outputs into predictions."""

    task: str
    config: TrainConfig
    target_scale: TargetScale | None


def objective_of(run: TrainedRun) -> Objective:
    return objective_for(run._rule.task)


def reads_labels(run: TrainedRun) -> bool:
    return has_label_input(run) or run._rule.config.post_processes


def has_label_input(run: TrainedRun) -> bool:
    return registry.takes_labels(run.model) or run._rule.config.label_input is not None


def read_out(run: TrainedRun, dataset: Dataset, of_nodes: np.ndarray) -> np.ndarray:
    """The outputs for what the data's labels belong to."""
    if (kind := run.settings.get("predicts", "node")) != dataset.predicts:
        raise InputError(f"This run predicts {kind}s. Load {dataset.name} with the same task.")
    if isinstance(dataset.examples, Graphs):
        offset = run.variables.get("params", {}).get(OFFSET, 0)
        return dataset.examples.rows(of_nodes, run._rule.config.readout) + offset
    if dataset.examples:
        return np.pad(dataset.examples.rows(of_nodes).sum(axis=1, keepdims=True), ((0, 0), (1, 0)))
    return of_nodes


def predictions(run: TrainedRun, own_outputs: np.ndarray) -> np.ndarray:
    return objective_of(run).predictions(own_outputs.astype(np.float64), run._rule.target_scale)


def embeddings(run: TrainedRun, dataset: Dataset) -> np.ndarray:
    config = dataclasses.replace(run._rule.config, correct_alpha=None, smooth_alpha=None)
    fit, model = dataclasses.replace(run._rule, config=config), run.model.clone(num_classes=None)
    return outputs([dataclasses.replace(run, model=model, _rule=fit)], dataset)[0]


def outputs(
    runs: Sequence[TrainedRun],
    dataset: Dataset,
    labelled: Any = None,
    programs: Programs | None = None,
    nodes: np.ndarray | None = None,
) -> np.ndarray:
    """[runs, nodes, …] in the runs' precision, for runs that differ in their seeds alone.

    `programs` keeps what is compiled for later calls with the same task. A user's model needs
    one of its own, which does not pad, since it may read all nodes at once.
    """
    model, objective, config = runs[0].model, objective_of(runs[0]), runs[0]._rule.config
    precision = runs[0].settings.get("precision", config.learning_rate.dtype.name)
    on_cpu, needs_labels = jax.default_backend() == "cpu", reads_labels(runs[0])
    is_ours = registry.is_built_in(type(model))
    name = model if programs and is_ours else None, needs_labels
    programs = programs or Programs(pads=False)

    def function(config: TrainConfig, variables: Any, data: DeviceData, rows: Any) -> Any:
        if needs_labels:
            return Trainer(model, objective, config).final_outputs(variables, data, rows)
        return model.apply(variables, data.graph, data.features, False, *[rows] * is_ours)

    apply = programs.compiled(name, function)
    with jax.enable_x64(precision == "float64"):
        masks = getattr(model, "pair_norm", "none") != "none"
        graph = programs.graph(dataset, Operators.of(model), masks)
        x = as_input(dataset, precision, registry.takes_sparse_input(model) and on_cpu)
        x, rows = programs.features(x, graph), asked_rows(nodes, graph) if is_ours else None
        wanted = slice(dataset.graph.num_nodes) if nodes is None else nodes
        wanted = wanted if rows is None or nodes is None else slice(len(nodes))
        found = []
        for run in runs:
            data = DeviceData(graph, x, _known(run, dataset, labelled, graph.num_nodes))
            found.append(np.asarray(apply(run._rule.config, run.variables, data, rows))[wanted])
    stacked = np.stack(found, dtype=np.float64 if precision == "float64" else np.float32)
    if not np.isfinite(stacked).all():
        raise InputError(
            f"The model's output on {dataset.name} is not finite. Check that its features and "
            "edge weights are on the scale of those in training."
        )
    return stacked


def _known(run: TrainedRun, dataset: Dataset, labelled: Any, rows: int) -> Any:
    """A split that has training nodes alone."""
    if not reads_labels(run):
        return None
    if labelled is None and dataset.splits:
        labelled = dataset.splits[run.settings["seed"] % len(dataset.splits)].train
    present = np.zeros(dataset.graph.num_nodes, bool)
    present[[] if labelled is None else labelled] = True
    if not (present := present & dataset.is_labelled).any():
        raise InputError(
            f"This run spreads known labels over the graph, and {dataset.name} has none. Give "
            "labels, or choose a run without label propagation, label_input or Correct & Smooth."
        )
    labels = objective_of(run).targets(dataset.labels, run._rule.target_scale)
    labels, present = longer(labels, rows), longer(present, rows)
    return Subsets(Subset(None, labels[None], present[None]), *[None] * 4)  # type: ignore[arg-type]
