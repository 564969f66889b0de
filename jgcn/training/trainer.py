"""Training of one run: `init`, `step`, `evaluate`, and a loop over epochs."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jgcn.models import registry
from jgcn.models.layers.stack import LOSSES
from jgcn.ops.padding import skipping_padding
from jgcn.ops.propagation import takes_kernel
from jgcn.ops.rows import Targets
from jgcn.training import cross_fitting, methods, optimizers, steps, stopping
from jgcn.training.config import TRACED, TrainConfig
from jgcn.training.device_data import DeviceData
from jgcn.training.forward import EVERY_NODE, Forward, rows_of
from jgcn.training.objectives import RANKING_METRICS
from jgcn.training.objectives.base import Objective
from jgcn.training.readouts import OFFSET
from jgcn.training.streams import ORDER, draw_key, init_key

_STATIC = [field.name for field in dataclasses.fields(TrainConfig) if field.name not in TRACED]
jax.tree_util.register_dataclass(TrainConfig, TRACED, _STATIC)

MAX_CHUNK = 256  # The most epochs in one call of `advance`.
CURVES = ("step_loss", "train_loss", "valid_loss", "train_score", "valid_score")
UNTESTED = -np.inf  # The test score of an epoch on hops, which the test nodes lack.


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
    cross_fitted: cross_fitting.CrossFitted


@dataclasses.dataclass(frozen=True)
class Trainer:
    """The pure functions of one run. Fields of `model` and of `config` may be traced."""

    model: nn.Module
    objective: Objective
    config: TrainConfig

    @property
    def forward(self) -> Forward:
        return Forward(self.model, self.objective, self.config)

    def init(self, data: DeviceData) -> TrainState:
        key = init_key(self.config.seed)
        variables = dict(self.model.init(key, data.graph, self.forward.features(data), False))
        params = variables.setdefault("params", {})
        variables.pop(LOSSES, None)
        dtype = self.config.learning_rate.dtype
        if self.config.readout == "sum":
            params[OFFSET] = jnp.zeros((1, self.model.num_classes), dtype)
        unknown = jnp.full(len(Scores._fields), jnp.nan, dtype)
        validation = data.scored.split_of(self.config.seed).validation
        return TrainState(
            epoch=jnp.int32(0),
            variables=variables,
            opt_state=optimizers.Optimizer(self.model, self.config).init(params) if params else (),
            best=Best(jnp.int32(0), variables, unknown),
            early_stopping=stopping.init(self.config, dtype),
            stopped=jnp.bool(False),
            diverged=jnp.bool(False),
            cross_fitted=cross_fitting.init(validation, self.forward.classes(data), dtype),
        )

    def loss(self, params: Any, state: TrainState, data: DeviceData) -> tuple[jax.Array, Any]:
        """The training-mode loss of the state's next epoch, and the other variables after it."""
        variables, weights = {**state.variables, "params": params}, self.forward.class_weights(data)
        return self.forward.loss(variables, data, state.epoch, state.epoch, weights)

    def step(self, state: TrainState, data: DeviceData) -> tuple[TrainState, jax.Array]:
        """An epoch's steps of the optimiser. Also returns their mean training-mode loss."""
        if not (params := state.variables["params"]):
            loss, _ = self.loss(params, state, data)
        elif self.config.has_several_steps:
            state, loss = self._several_steps(state, data)
        else:
            found = jax.value_and_grad(self.loss, has_aux=True)(params, state, data)
            state, loss = self._descend(state, found)
        return state._replace(epoch=state.epoch + 1), loss

    def _several_steps(self, state: TrainState, data: DeviceData) -> tuple[TrainState, jax.Array]:
        config, weights = self.config, self.forward.class_weights(data)
        pieces = steps.pieces(config, data, draw_key(config.seed, ORDER, state.epoch))
        labelled = data.split_of(config.seed).train.present.sum(dtype=config.learning_rate.dtype)

        def step(state: TrainState, numbers: jax.Array) -> tuple[TrainState, jax.Array]:
            shared = state, pieces, weights, labelled / pieces.total
            return self._descend(state, steps.mean_over(self._of_piece, numbers, shared, data))

        numbers = jnp.arange(pieces.total, dtype=jnp.int32).reshape(-1, config.partitions_per_step)
        state, losses = jax.lax.scan(step, state, numbers)
        return state, losses.mean()

    def _of_piece(self, number: jax.Array, shared: Any) -> Any:
        """Its loss and gradients count by its training nodes, so that each node counts alike."""
        state, pieces, weights, mean_size = shared
        own = pieces.take(number, masks_spares=not registry.is_built_in(type(self.model)))
        present, draw = own.splits.train.present, state.epoch * pieces.total + number
        train = own.splits.train._replace(present=present | ~present.any())  # Never 0 / 0.
        own = own._replace(splits=own.splits._replace(train=train))

        def loss(params: Any) -> tuple[jax.Array, Any]:
            variables = {**state.variables, "params": params}
            found, others = self.forward.loss(variables, own, state.epoch, draw, weights)
            return found * (present.sum() / mean_size).astype(found.dtype), others

        return jax.value_and_grad(loss, has_aux=True)(state.variables["params"])

    def _descend(self, state: TrainState, found: Any) -> tuple[TrainState, jax.Array]:
        """`found` is what `jax.value_and_grad` gives of `loss`."""
        ((loss, others), gradients), params = found, state.variables["params"]
        optimizer = optimizers.Optimizer(self.model, self.config)
        params, opt_state = optimizer.update(gradients, state.opt_state, params, loss, state.epoch)
        variables = {**others, "params": params}
        return state._replace(variables=variables, opt_state=opt_state), loss

    def evaluate(self, variables: Any, data: DeviceData) -> tuple[Scores, jax.Array]:
        """The scores of the model itself, and its outputs of the validation nodes."""
        split, logits = data.scored.split_of(self.config.seed), self.forward.logits
        if data.later:
            outputs = _as_it_stood(data, lambda own: logits(variables, own, EVERY_NODE)[0])
            return self._scores(rows_of(outputs, split.scored.nodes), data.scored)
        targets = Targets(split.scored.nodes, split.scored_hops)
        return self._scores(logits(variables, data, targets)[0], data)

    def final_outputs(self, variables: Any, data: DeviceData, nodes: Any = None) -> jax.Array:
        """Of these nodes or of all, after Correct & Smooth if that is on."""
        if not self.config.post_processes:
            return self.forward.logits(variables, data, Targets(nodes, None))[0]
        outputs = self.forward.logits(variables, data, EVERY_NODE)[0]
        known = self.forward.known_labels(data)
        config, objective = self.config, self.objective
        return rows_of(
            methods.correct_and_smooth(objective, config, data.graph, outputs, known), nodes
        )

    def _scores(self, logits: jax.Array, data: DeviceData) -> tuple[Scores, jax.Array]:
        split, metric = data.split_of(self.config.seed), self.config.metric
        objective = self.objective.scoring(self.config.positive_index)
        parts, threshold = [logits] * 3, None
        if split.scored.nodes is not None:
            parts = jnp.split(logits, np.cumsum([len(split.train.nodes), len(split.valid.nodes)]))
        if self.config.threshold == "valid":
            threshold = objective.best_threshold(metric, parts[1], split.valid)
        losses = objective.loss(logits, split.scored, self.forward.class_weights(data))
        if metric in objective.mean_metrics:
            scores = objective.score(metric, logits, split.scored, threshold)
        else:
            each = [objective.score(metric, parts[i], split[i], threshold) for i in range(3)]
            scores = jnp.stack(each)
        classes = objective.count_predicted(parts[1], split.valid, threshold)
        classes = jnp.where(classes > 0, classes, jnp.nan)  # Without validation nodes.
        others = 0 if threshold is None else threshold, classes
        rest = (jnp.asarray(value, logits.dtype) for value in others)
        outputs = logits[split.validation.nodes] if split.scored.nodes is None else parts[1]
        if threshold is not None and metric not in RANKING_METRICS:
            outputs -= jnp.stack([0 * threshold, threshold])[None]
        return Scores(*losses[:2], *scores, *rest), outputs

    def epoch(self, state: TrainState, data: DeviceData) -> tuple[TrainState, jax.Array]:
        """A step, an evaluation, and the decisions that follow. Also returns a row of `CURVES`."""
        state, step_loss = self.step(state, data)
        scores, outputs = self.evaluate(state.variables, data)
        cross_fitted = cross_fitting.update(
            self.config,
            self.objective.scoring(self.config.positive_index),
            state.cross_fitted,
            outputs,
            data.scored.split_of(self.config.seed).validation,
        )
        penalty = optimizers.penalty(self.model, self.config, state.variables["params"])
        early_stopping, is_best, should_stop = stopping.update(
            self.config, state.early_stopping, scores.valid_score, scores.valid_loss, penalty
        )
        valid_loss = jnp.where(jnp.isnan(scores.classes), 0, scores.valid_loss)
        diverged = ~jnp.isfinite(step_loss + scores.train_loss + valid_loss)
        is_best = (is_best | (state.epoch == 1)) & ~diverged
        should_stop = should_stop & (state.epoch > self.config.min_epochs)
        now = Best(state.epoch, state.variables, jnp.stack(scores))
        state = state._replace(
            best=jax.tree.map(lambda new, old: jnp.where(is_best, new, old), now, state.best),
            early_stopping=early_stopping,
            stopped=diverged | should_stop | (not state.variables["params"]),
            diverged=diverged,
            cross_fitted=cross_fitted,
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
        own = data.hops._replace(graph=data.graph) if data.hops else data
        own = own._replace(graph=own.clusters.ordering(own.graph)) if own.clusters else own
        epoch: Any = functools.partial(self.epoch, data=own)
        # A user's model may count on the states of the layers that pad it.
        is_padded = registry.is_built_in(type(self.model)) and self.model.active_depth is not None
        epoch = skipping_padding(epoch) if is_padded and takes_kernel(data.graph) else epoch

        def one(carry: tuple[TrainState, jax.Array]) -> tuple[TrainState, jax.Array]:
            state, row = epoch(carry[0])
            is_own = jnp.arange(MAX_CHUNK)[:, None] == carry[0].epoch - first
            return state, jnp.where(is_own, row[None], carry[1])  # Under `vmap` too, no scatter.

        curves = jnp.zeros((MAX_CHUNK, len(CURVES)), self.config.learning_rate.dtype)
        state, curves = jax.lax.while_loop(
            lambda c: ~c[0].stopped & (c[0].epoch < last), one, (state, curves)
        )
        if data.hops:
            score = Scores(*state.best.scores).test_score
            is_due = jnp.isnan(score) & data.scored.split_of(self.config.seed).test.present.any()
            state = _with_test_score(state, jnp.where(is_due, UNTESTED, score))
        if self.config.post_processes:
            ended = state.stopped | (state.epoch >= self.config.epochs)
            best, crossed = state.best, state.cross_fitted
            scores, outputs = jax.lax.cond(
                ended,
                lambda: self._final_scores(best, data),
                lambda: (best.scores, crossed.outputs),
            )
            state = state._replace(
                best=best._replace(scores=scores), cross_fitted=crossed._replace(outputs=outputs)
            )
        return state, curves

    def test(self, state: TrainState, data: DeviceData) -> TrainState:
        """Scores the best epoch on the whole graph, if it is `UNTESTED`."""
        old = Scores(*state.best.scores).test_score
        new = self.evaluate(state.best.variables, data)[0].test_score
        return _with_test_score(state, jnp.where(old == UNTESTED, new, old))

    def _final_scores(self, best: Best, data: DeviceData) -> tuple[jax.Array, jax.Array]:
        """After Correct & Smooth. The losses and the training score stay the model's own."""
        nodes = data.scored.split_of(self.config.seed).scored.nodes
        final = _as_it_stood(data, functools.partial(self.final_outputs, best.variables))
        scores, outputs = self._scores(rows_of(final, nodes), data.scored)
        kept = Scores._fields.index("valid_score")
        return jnp.concatenate([best.scores[:kept], jnp.stack(scores[kept:])]), outputs


def _with_test_score(state: TrainState, score: jax.Array) -> TrainState:
    scores = jnp.stack(Scores(*state.best.scores)._replace(test_score=score))
    return state._replace(best=state.best._replace(scores=scores))


def _as_it_stood(data: DeviceData, outputs_on: Callable[[DeviceData], jax.Array]) -> jax.Array:
    """The outputs of the nodes of `data.scored`, each from the graph that its part sees."""
    *earlier, last = data, *data.later
    outputs = outputs_on(last)
    for own in earlier:
        outputs = jnp.where(own.places[:, None] < 0, outputs, outputs_on(own)[own.places])
    return outputs
