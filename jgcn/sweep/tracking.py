"""The per-layer measures that `track` records during training."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jgcn import theory
from jgcn.common.errors import InputError, check_choice
from jgcn.data import Dataset
from jgcn.training.device_data import DeviceData
from jgcn.training.objectives.base import objective_for
from jgcn.training.program import Observer
from jgcn.training.trainer import Trainer, TrainState

NAMES = (*theory.MEASURES, "gradient_norm", "lambda_w")


def check(names: Sequence[str], dataset: Dataset | None = None) -> None:
    for name in names:
        check_choice("measure", name, NAMES)
        measure = theory.MEASURES.get(name)
        if not (dataset and measure):
            continue
        if measure.spectral and not dataset.graph.operator.symmetric:
            raise InputError(f"{name} needs a symmetric P. Symmetrise the graph, or leave it out.")
        has_classes = objective_for(dataset.task).one_class_per_node and not dataset.examples
        if measure.needs_labels and not has_classes:
            raise InputError(f"{name} needs one class per node. Leave it out.")


def observer(names: Sequence[str]) -> Observer:
    """Returns a function that gives each measure as [layers]. It reads training labels alone."""

    def observe(trainer: Trainer, state: TrainState, data: DeviceData) -> dict[str, jax.Array]:
        params, found = state.variables["params"], {}
        if of_states := [name for name in names if name in theory.MEASURES]:
            train, size = data.split_of(trainer.config.seed).train, data.graph.num_nodes
            nodes = jnp.arange(size) if train.nodes is None else train.nodes
            at = jnp.where(train.present, nodes, size)
            labels = jnp.zeros((size, *train.labels.shape[1:]), train.labels.dtype)
            is_train = jnp.zeros(size, bool).at[at].set(True, mode="drop")
            found = theory.layer_measures(
                trainer.model,
                state.variables,
                data.graph,
                trainer.forward.features(data),
                of_states,
                labels=labels.at[at].set(train.labels, mode="drop"),
                nodes=is_train | bool(data.readout),
            )
        if "gradient_norm" in names:
            gradients, _ = jax.grad(trainer.loss, has_aux=True)(params, state, data)
            found["gradient_norm"] = theory.gradient_norms(gradients, trainer.model)
        if "lambda_w" in names:
            found["lambda_w"] = theory.lambda_w(params, trainer.model)
        return found

    return observe
