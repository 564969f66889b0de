"""The per-layer measures that `track` records during training."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from jgcn import theory
from jgcn.data import Dataset
from jgcn.errors import InputError, check_choice
from jgcn.training.task import Task
from jgcn.training.trainer import State, Trainer

Observer = Callable[[Trainer, State, Task], dict[str, jax.Array]]
NAMES = (*theory.MEASURES, "gradient_norm", "lambda_w")


def check(names: Sequence[str], dataset: Dataset | None = None) -> None:
    for name in names:
        check_choice("measure", name, NAMES)
        measure = theory.MEASURES.get(name)
        if dataset and measure and measure.spectral and not dataset.graph.operator.symmetric:
            raise InputError(f"{name} needs a symmetric P. Symmetrise the graph, or leave it out.")
        if dataset and measure and measure.needs_labels and dataset.labels.ndim == 2:
            raise InputError(f"{name} needs one class per node. Leave it out.")


def observer(names: Sequence[str]) -> Observer:
    """Returns a function that gives each measure as [layers]. It reads training labels alone."""

    def observe(trainer: Trainer, state: State, task: Task) -> dict[str, jax.Array]:
        params, found = state.variables["params"], {}
        if of_states := [name for name in names if name in theory.MEASURES]:
            train, size = task.split_of(trainer.hyper.seed).train, task.graph.num_nodes
            nodes = jnp.arange(size) if train.nodes is None else train.nodes
            at = jnp.where(train.present, nodes, size)
            labels = jnp.zeros((size, *train.labels.shape[1:]), train.labels.dtype)
            found = theory.layer_measures(
                trainer.model,
                state.variables,
                task.graph,
                task.features,
                of_states,
                labels=labels.at[at].set(train.labels, mode="drop"),
                nodes=jnp.zeros(size, bool).at[at].set(True, mode="drop"),
            )
        if "gradient_norm" in names:
            gradients, _ = jax.grad(trainer.loss, has_aux=True)(params, state, task)
            found["gradient_norm"] = theory.gradient_norms(gradients)
        if "lambda_w" in names:
            found["lambda_w"] = theory.lambda_w(params)
        return found

    return observe
