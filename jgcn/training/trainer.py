"""Full-batch training of one run: `init`, `step`, `evaluate`, and a loop over epochs."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from jgcn.hashing import hash_key
from jgcn.models.base import GraphModel
from jgcn.ops.rows import Targets
from jgcn.training import optimizers, stopping
from jgcn.training.config import TRACED, TrainConfig
from jgcn.training.device_data import DeviceData
from jgcn.training.objectives.base import Objective

_STATIC = [field.name for field in dataclasses.fields(TrainConfig) if field.name not in TRACED]
jax.tree_util.register_dataclass(TrainConfig, TRACED, _STATIC)

MAX_CHUNK = 256  # The most epochs in one call of `advance`.
CURVES = ("step_loss", "train_loss", "valid_loss", "train_score", "valid_score")
_INIT, _DROPOUT = 0, 1  # The purposes that a seed's random streams have.


class Scores(NamedTuple):
    """One evaluation. `threshold` is in log-odds, and `classes` counts those predicted.

    What needs a part of the split that is empty is NaN, as `classes` is without validation nodes.
    """

    train_loss: jax.Array
    valid_loss: jax.Array
    train_score: jax.Array
    valid_score: jax.Array
    test_score: jax.Array
    threshold: jax.Array
    classes: jax.Array


class Best(NamedTuple):
    """The selected epoch, counted from 1. `scores` is its `Scores` as one vector."""

    epoch: jax.Array
    variables: Any
    scores: jax.Array


class TrainState(NamedTuple):
    """All that a run carries. `epoch` counts the finished ones."""

    epoch: jax.Array
    variables: Any
    opt_state: Any
    best: Best
    early_stopping: stopping.EarlyStopping
    stopped: jax.Array
    diverged: jax.Array


def init_key(seed: jax.Array | int) -> jax.Array:
    """The key that a seed's parameters are drawn with."""
    return jax.random.fold_in(hash_key(seed), _INIT)


@dataclasses.dataclass(frozen=True)
class Trainer:
    """The pure functions of one run. Fields of `model` and of `config` may be traced."""

    model: nn.Module
    objective: Objective
    config: TrainConfig

    def init(self, data: DeviceData) -> TrainState:
        variables = dict(
            self.model.init(init_key(self.config.seed), data.graph, data.features, False)
        )
        variables.setdefault("params", {})
        dtype = self.config.learning_rate.dtype
        unknown = jnp.full(len(Scores._fields), jnp.nan, dtype)
        return TrainState(
            epoch=jnp.int32(0),
            variables=variables,
            opt_state=optimizers.optimizer(self.model, self.config).init(variables["params"]),
            best=Best(jnp.int32(0), variables, unknown),
            early_stopping=stopping.init(self.config, dtype),
            stopped=jnp.bool(False),
            diverged=jnp.bool(False),
        )

    def loss(self, params: Any, state: TrainState, data: DeviceData) -> tuple[jax.Array, Any]:
        """The training-mode loss of the state's next epoch, and the other variables after it."""
        split = data.split_of(self.config.seed)
        stream = jax.random.fold_in(hash_key(self.config.seed), _DROPOUT)
        logits, updates = self._logits(
            {**state.variables, "params": params},
            data,
            self.objective.training_rows(split),
            jax.random.fold_in(stream, state.epoch),
        )
        return self.objective.loss(logits, split.train, self._class_weights(data, logits)), updates

    def step(self, state: TrainState, data: DeviceData) -> tuple[TrainState, jax.Array]:
        """One step of the optimiser. Also returns the training-mode loss before it."""
        params = state.variables["params"]
        (loss, others), gradients = jax.value_and_grad(self.loss, has_aux=True)(params, state, data)
        optimizer = optimizers.optimizer(self.model, self.config)
        updates, opt_state = optimizer.update(gradients, state.opt_state, params)
        variables = {**others, "params": optax.apply_updates(params, updates)}
        opt_state = jax.tree.map(lambda new, old: new.astype(old.dtype), opt_state, state.opt_state)
        return state._replace(epoch=state.epoch + 1, variables=variables, opt_state=opt_state), loss

    def evaluate(self, variables: Any, data: DeviceData) -> Scores:
        split, objective, metric = (
            data.split_of(self.config.seed),
            self.objective,
            self.config.metric,
        )
        logits, _ = self._logits(
            variables, data, Targets(split.scored.nodes, split.scored_hops), None
        )
        parts, threshold = [logits] * 3, None
        if split.scored.nodes is not None:
            parts = jnp.split(logits, np.cumsum([len(split.train.nodes), len(split.valid.nodes)]))
        if self.config.threshold == "valid":
            threshold = objective.best_threshold(metric, parts[1], split.valid)
        losses = objective.loss(logits, split.scored, self._class_weights(data, logits))
        if metric in objective.mean_metrics:
            scores = objective.score(metric, logits, split.scored, threshold)
        else:
            each = [objective.score(metric, parts[i], split[i], threshold) for i in range(3)]
            scores = jnp.stack(each)
        classes = objective.count_predicted(parts[1], split.valid, threshold)
        classes = jnp.where(classes > 0, classes, jnp.nan)  # Without validation nodes.
        others = 0 if threshold is None else threshold, classes
        return Scores(*losses[:2], *scores, *(jnp.asarray(value, logits.dtype) for value in others))

    def epoch(self, state: TrainState, data: DeviceData) -> tuple[TrainState, jax.Array]:
        """A step, an evaluation, and the decisions that follow. Also returns a row of `CURVES`."""
        state, step_loss = self.step(state, data)
        scores = self.evaluate(state.variables, data)
        penalty = optimizers.penalty(self.model, self.config, state.variables["params"])
        early_stopping, is_best, should_stop = stopping.update(
            self.config, state.early_stopping, scores.valid_score, scores.valid_loss, penalty
        )
        valid_loss = jnp.where(jnp.isnan(scores.classes), 0, scores.valid_loss)
        diverged = ~jnp.isfinite(step_loss + scores.train_loss + valid_loss)
        is_best = (is_best | (state.epoch == 1)) & ~diverged
        now = Best(state.epoch, state.variables, jnp.stack(scores))
        state = state._replace(
            best=jax.tree.map(lambda new, old: jnp.where(is_best, new, old), now, state.best),
            early_stopping=early_stopping,
            stopped=diverged | (should_stop & (state.epoch > self.config.min_epochs)),
            diverged=diverged,
        )
        return state, jnp.stack([step_loss, *scores[:4]])

    def advance(
        self, state: TrainState, data: DeviceData, count: jax.Array
    ) -> tuple[TrainState, jax.Array]:
        """Runs `count` epochs on the device, or fewer if the run ends first.

        Under `vmap`, a run that has ended stays as it is while the others go on.

        Returns:
            The state, and `CURVES` as [MAX_CHUNK, 5], of which the epochs run fill the first rows.
        """
        first, last = state.epoch, jnp.minimum(state.epoch + count, self.config.epochs)

        def one(carry: tuple[TrainState, jax.Array]) -> tuple[TrainState, jax.Array]:
            state, row = self.epoch(carry[0], data)
            return state, jax.lax.dynamic_update_index_in_dim(
                carry[1], row, carry[0].epoch - first, 0
            )

        curves = jnp.zeros((MAX_CHUNK, len(CURVES)), self.config.learning_rate.dtype)
        return jax.lax.while_loop(
            lambda c: ~c[0].stopped & (c[0].epoch < last), one, (state, curves)
        )

    def _logits(
        self, variables: Any, data: DeviceData, targets: Targets, key: jax.Array | None
    ) -> tuple[jax.Array, Any]:
        """The logits of the targets: in training mode if there is a dropout key."""
        train, ours = key is not None, isinstance(self.model, GraphModel)
        every_node = targets.nodes is None
        logits, updates = self.model.apply(
            variables,
            data.graph,
            data.features,
            train,
            *([targets] if ours and not every_node else []),
            rngs=None if key is None else {"dropout": key},
            mutable=[name for name in variables if train and name != "params"],
        )
        shape = data.graph.num_nodes, self.model.num_classes
        if not ours and logits.shape != shape:
            raise ValueError(f"The model must return logits of shape {shape}, got {logits.shape}.")
        logits = logits if ours or every_node else logits[targets.nodes]
        return logits.astype(self.config.learning_rate.dtype), updates

    def _class_weights(self, data: DeviceData, logits: jax.Array) -> jax.Array | None:
        if self.config.class_weight == "none":
            return None
        train = data.split_of(self.config.seed).train
        return self.objective.balanced_weights(train, logits.shape[1], logits.dtype)
