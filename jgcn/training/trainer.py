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
from jgcn.models.ops import Targets
from jgcn.training import metrics, optimizers, stopping
from jgcn.training.recipe import Hyper, Recipe
from jgcn.training.task import Task

MAX_CHUNK = 256  # The most epochs in one call of `advance`.
CURVES = ("step_loss", "train_loss", "valid_loss", "train_score", "valid_score")
_INIT, _DROPOUT = 0, 1  # The purposes that a seed's random streams have.


class Scores(NamedTuple):
    """One evaluation. `cut` is the log-odds threshold, and `classes` how many were predicted."""

    train_loss: jax.Array
    valid_loss: jax.Array
    train_score: jax.Array
    valid_score: jax.Array
    test_score: jax.Array
    cut: jax.Array
    classes: jax.Array


class Kept(NamedTuple):
    """The selected epoch, counted from 1. `record` is its `Scores` as one vector."""

    epoch: jax.Array
    variables: Any
    record: jax.Array


class State(NamedTuple):
    """All that a run carries. `epoch` counts the finished ones."""

    epoch: jax.Array
    variables: Any
    moments: Any
    kept: Kept
    watch: stopping.Watch
    stopped: jax.Array
    diverged: jax.Array


def init_key(seed: jax.Array | int) -> jax.Array:
    """The key that a seed's parameters are drawn with."""
    return jax.random.fold_in(hash_key(seed), _INIT)


@dataclasses.dataclass(frozen=True)
class Trainer:
    """The pure functions of one run. Fields of `model` and all of `hyper` may be traced."""

    model: nn.Module
    recipe: Recipe
    hyper: Hyper

    def init(self, task: Task) -> State:
        variables = dict(
            self.model.init(init_key(self.hyper.seed), task.graph, task.features, False)
        )
        variables.setdefault("params", {})
        dtype = self.hyper.learning_rate.dtype
        unknown = jnp.full(len(Scores._fields), jnp.nan, dtype)
        return State(
            epoch=jnp.int32(0),
            variables=variables,
            moments=optimizers.optimizer(self.recipe, self.hyper).init(variables["params"]),
            kept=Kept(jnp.int32(0), variables, unknown),
            watch=stopping.start(self.recipe, dtype),
            stopped=jnp.bool(False),
            diverged=jnp.bool(False),
        )

    def loss(self, params: Any, state: State, task: Task) -> tuple[jax.Array, Any]:
        """The training-mode loss of the state's next epoch, and the other variables after it."""
        split = task.split_of(self.hyper.seed)
        stream = jax.random.fold_in(hash_key(self.hyper.seed), _DROPOUT)
        logits, updates = self._logits(
            {**state.variables, "params": params},
            task,
            Targets(split.train.nodes, split.train_hops),
            jax.random.fold_in(stream, state.epoch),
        )
        return metrics.loss(logits, split.train, self._class_weights(task, logits)), updates

    def step(self, state: State, task: Task) -> tuple[State, jax.Array]:
        """One step of the optimiser. Also returns the training-mode loss before it."""
        params = state.variables["params"]
        (loss, others), gradients = jax.value_and_grad(self.loss, has_aux=True)(params, state, task)
        optimizer = optimizers.optimizer(self.recipe, self.hyper)
        updates, moments = optimizer.update(gradients, state.moments, params)
        variables = {**others, "params": optax.apply_updates(params, updates)}
        moments = jax.tree.map(lambda new, old: new.astype(old.dtype), moments, state.moments)
        return state._replace(epoch=state.epoch + 1, variables=variables, moments=moments), loss

    def evaluate(self, variables: Any, task: Task) -> Scores:
        split, metric, cut = task.split_of(self.hyper.seed), self.recipe.metric, None
        logits, _ = self._logits(
            variables, task, Targets(split.scored.nodes, split.scored_hops), None
        )
        parts = [logits] * 3
        if split.scored.nodes is not None:
            parts = jnp.split(logits, np.cumsum([len(split.train.nodes), len(split.valid.nodes)]))
        if self.recipe.threshold == "valid":
            cut = metrics.best_cut(metric, parts[1], split.valid)
        losses = metrics.loss(logits, split.scored, self._class_weights(task, logits))
        if metric == "accuracy":
            scores = metrics.accuracy(logits, split.scored, cut)
        else:
            scores = jnp.stack([metrics.score(metric, parts[i], split[i], cut) for i in range(3)])
        others = 0 if cut is None else cut, metrics.count_predicted(parts[1], split.valid, cut)
        return Scores(*losses[:2], *scores, *(jnp.asarray(value, logits.dtype) for value in others))

    def epoch(self, state: State, task: Task) -> tuple[State, jax.Array]:
        """A step, an evaluation, and the decisions that follow. Also returns a row of `CURVES`."""
        state, step_loss = self.step(state, task)
        scores = self.evaluate(state.variables, task)
        penalty = optimizers.penalty(state.variables["params"], self.hyper)
        watch, keep, give_up = stopping.update(
            self.recipe, state.watch, scores.valid_score, scores.valid_loss, penalty
        )
        diverged = ~jnp.isfinite(step_loss + scores.train_loss + scores.valid_loss)
        keep = (keep | (state.epoch == 1)) & ~diverged
        now = Kept(state.epoch, state.variables, jnp.stack(scores))
        state = state._replace(
            kept=jax.tree.map(lambda new, old: jnp.where(keep, new, old), now, state.kept),
            watch=watch,
            stopped=diverged | (give_up & (state.epoch > self.hyper.min_epochs)),
            diverged=diverged,
        )
        return state, jnp.stack([step_loss, *scores[:4]])

    def advance(self, state: State, task: Task, count: jax.Array) -> tuple[State, jax.Array]:
        """Runs `count` epochs on the device, or fewer if the run ends first.

        Under `vmap`, a run that has ended stays as it is while the others go on.

        Returns:
            The state, and `CURVES` as [MAX_CHUNK, 5], of which the epochs run fill the first rows.
        """
        first, last = state.epoch, jnp.minimum(state.epoch + count, self.hyper.epochs)

        def one(carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            state, row = self.epoch(carry[0], task)
            return state, jax.lax.dynamic_update_index_in_dim(
                carry[1], row, carry[0].epoch - first, 0
            )

        curves = jnp.zeros((MAX_CHUNK, len(CURVES)), self.hyper.learning_rate.dtype)
        return jax.lax.while_loop(
            lambda c: ~c[0].stopped & (c[0].epoch < last), one, (state, curves)
        )

    def _logits(
        self, variables: Any, task: Task, targets: Targets, key: jax.Array | None
    ) -> tuple[jax.Array, Any]:
        """The logits of the targets: in training mode if there is a dropout key."""
        train, ours = key is not None, isinstance(self.model, GraphModel)
        every_node = targets.nodes is None
        logits, updates = self.model.apply(
            variables,
            task.graph,
            task.features,
            train,
            *([targets] if ours and not every_node else []),
            rngs=None if key is None else {"dropout": key},
            mutable=[name for name in variables if train and name != "params"],
        )
        shape = task.graph.num_nodes, self.model.num_classes
        if not ours and logits.shape != shape:
            raise ValueError(f"The model must return logits of shape {shape}, got {logits.shape}.")
        logits = logits if ours or every_node else logits[targets.nodes]
        return logits.astype(self.hyper.learning_rate.dtype), updates

    def _class_weights(self, task: Task, logits: jax.Array) -> jax.Array | None:
        if self.recipe.class_weight == "none":
            return None
        train = task.split_of(self.hyper.seed).train
        return metrics.balanced_weights(train, logits.shape[1], logits.dtype)
