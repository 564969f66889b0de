"""One pass of a model over the data: its input, its logits and a step's loss."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.models import registry
from jgcn.models.base import GraphModel
from jgcn.models.layers.stack import LOSSES, with_sown
from jgcn.ops.rows import Targets
from jgcn.training import functions, methods
from jgcn.training.config import TrainConfig
from jgcn.training.device_data import DeviceData
from jgcn.training.objectives.base import Objective, Subset
from jgcn.training.readouts import OFFSET, DotProduct
from jgcn.training.streams import DROP_NODE, DROPOUT, LABEL_INPUT, NEGATIVES, draw_key

EVERY_NODE = Targets(None, None)


@dataclasses.dataclass(frozen=True)
class Forward:
    """Fields of `model` and of `config` may be traced."""

    model: nn.Module
    objective: Objective
    config: TrainConfig

    def features(self, data: DeviceData, shown: Subset | None = None) -> Any:
        """The model's input. Any labels in it are the training nodes', or those `shown`."""
        if registry.takes_labels(self.model):
            return self.known_labels(data).reshape(data.graph.num_nodes, -1)
        if self.config.label_input is None:
            return data.features
        return methods.with_labels(data.features, self.known_labels(data, shown))

    def logits(
        self,
        variables: Any,
        data: DeviceData,
        targets: Targets,
        key: jax.Array | None = None,
        drop_node_key: jax.Array | None = None,
        shown: Subset | None = None,
    ) -> tuple[jax.Array, Any]:
        """The logits of the targets: in training mode if there is a dropout key."""
        if data.readout:
            of_nodes = data._replace(readout=None)
            outputs, updates = self.logits(variables, of_nodes, EVERY_NODE, key, drop_node_key)
            offset = variables["params"].get(OFFSET, 0)
            return data.readout(outputs, targets.nodes, self.config) + offset, updates
        train, ours = key is not None, isinstance(self.model, GraphModel)
        x, rate = self.features(data, shown), self.config.drop_node_rate
        if drop_node_key is not None and rate is not None:
            x = methods.drop_nodes(x, drop_node_key, rate)
        logits, updates = self.model.apply(
            variables,
            data.graph,
            x,
            train,
            *([targets] if ours and targets.nodes is not None else []),
            rngs=None if key is None else {"dropout": key},
            mutable=[name for name in (*variables, LOSSES) if train and name != "params"],
        )
        logits, updates = logits.astype(self.config.learning_rate.dtype), dict(updates)
        if registry.takes_labels(self.model):
            shape = self.known_labels(data).shape[1:]
            logits = self.objective.outputs_of(logits.reshape(-1, *shape))
        shape = data.graph.num_nodes, self.model.num_classes
        if not ours and logits.shape != shape:
            raise ValueError(f"The model must return logits of shape {shape}, got {logits.shape}.")
        return logits if ours else rows_of(logits, targets.nodes), updates

    def known_labels(self, data: DeviceData, shown: Subset | None = None) -> jax.Array:
        train, dtype = data.split_of(self.config.seed).train, self.config.learning_rate.dtype
        sizes = data.graph.num_nodes, self.model.num_classes
        return methods.known_labels(self.objective, shown or train, *sizes, dtype)

    def class_weights(self, data: DeviceData) -> jax.Array | None:
        if self.config.class_weight == "none":
            return None
        train, dtype = data.split_of(self.config.seed).train, self.config.learning_rate.dtype
        return self.objective.balanced_weights(train, self.classes(data), dtype)

    def classes(self, data: DeviceData) -> int:
        return 2 if isinstance(data.readout, DotProduct) else self.model.num_classes

    def loss(
        self, variables: Any, data: DeviceData, epoch: jax.Array, draw: jax.Array, weights: Any
    ) -> tuple[jax.Array, Any]:
        """In training mode, with the other variables after it.

        `draw` numbers the random masks, and `weights` are the classes'.
        """
        config, objective = self.config, self.objective
        split = data.split_of(config.seed)
        key, node_key, label_key = (
            draw_key(config.seed, purpose, draw) for purpose in (DROPOUT, DROP_NODE, LABEL_INPUT)
        )
        shown, train = None, split.train
        if config.label_input is not None:
            nodes = data.graph.num_nodes
            shown, train = methods.hide_labels(train, nodes, label_key, config.label_input)
        rows = objective.training_rows(split)
        if isinstance(data.readout, DotProduct):
            sizes = train.nodes, train.labels, data.graph.num_nodes
            pair_key = draw_key(config.seed, NEGATIVES, draw)
            data = data._replace(readout=data.readout.redrawn(*sizes, pair_key))
            rows = Targets(jnp.arange(len(train.nodes)), None)
        if config.consistency is None:
            logits, updates = self.logits(variables, data, rows, key, node_key, shown)
            return with_sown(self._fit(logits, train, weights), updates), updates
        views, fits = [], []
        # Which pairs are held out tells of their labels, so only those of training must agree.
        rows, fitted, mask = (
            (rows, None, train.present)
            if data.readout
            else (EVERY_NODE, train.nodes, data.graph.node_mask)
        )
        for view in range(config.consistency_views):
            key_of, node_key_of = (jax.random.fold_in(one, view) for one in (key, node_key))
            logits, updates = self.logits(variables, data, rows, key_of, node_key_of, shown)
            fits.append(with_sown(self._fit(rows_of(logits, fitted), train, weights), updates))
            variables = variables | updates
            views.append(logits)
        agreement = methods.consistency_loss(objective, config, views, epoch, mask)
        return sum(fits) / len(views) + agreement, updates

    def _fit(self, outputs: jax.Array, train: Subset, weights: Any) -> jax.Array:
        if self.config.loss is None:
            return self.objective.loss(outputs, train, weights)
        own = functions.find("loss", self.config.loss)
        outputs = self.objective.for_own_loss(outputs)
        return functions.mean_loss(own, outputs, train.labels, train.present)


def rows_of(outputs: jax.Array, nodes: jax.Array | None) -> jax.Array:
    return outputs if nodes is None else outputs[nodes]
