"""How the nodes to be predicted differ from the held-out ones, and the weights that allow for it.

Only what bears on the errors is balanced, since every weight costs precision. That is each node's
*risk*: its error as the ensemble's own doubt predicts it, together with any trait of the node, such
as its degree, that predicts the held-out errors beyond that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special

from jgcn.data.blocks import Kind
from jgcn.search import regions
from jgcn.search.ensemble import Choice
from jgcn.search.problem import Problem

_MOST_NODES, _FEWEST_NODES, _MOST_COLUMNS = 5000, 20, 256
_CLEAR_SHIFT, _CLEAR_TRAIT = 3, 3  # In standard errors.
# They leave some imbalance where the weights would fall on very few nodes.
_RISK_RIDGE, _DEGREE_RIDGE = 0.02, 0.5
# Nothing can be known if so many nodes lie beyond the held-out ones in something that explains so
# much of the labels.
_MOST_BEYOND, _EXPLAINS, _BINS = 0.5, 0.1, 5
_HOMOPHILOUS = 0.1
_LEAST_VARIANCE = 1 / 3  # Of the query nodes' estimates, over that of the held-out nodes'.
_OUTSIDE = "their {}, on which the label depends, is outside the labelled nodes' range"


class Shift(NamedTuple):
    """Of the query nodes from the held-out ones.

    Attributes:
        weights: [held-out nodes], with a mean of 1.
        residual_weights: for sets and intervals. They also lean towards the query nodes' degrees,
            which change the tail of the errors where their mean does not show it. Where
            nothing is known they are 0, so that no answer is ruled out.
        beyond: in what most query nodes are unlike any held-out one, if that leaves nothing known.
    """

    weights: np.ndarray
    residual_weights: np.ndarray
    beyond: str | None = None

    @property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights))


def measure(problem: Problem, choice: Choice, features: Callable[[], np.ndarray]) -> Shift:
    """`features` gives a few dense columns for all nodes."""
    count, query = len(problem.held_out), problem.query[:_MOST_NODES]
    if not len(query) or count < _FEWEST_NODES:
        return Shift(np.ones(count), np.ones(count))
    nodes, places = np.append(problem.held_out, query), np.arange(len(query))
    estimates = np.vstack([choice.as_chosen, choice.query[places % len(choice.folds), places]])
    traits = _traits(problem, choice, nodes, features()[nodes])
    errors = problem.target.errors(choice.held_out, problem.data.labels[problem.held_out])
    risk = _risk(errors, problem.target.doubts(estimates), traits)
    balanced = [risk]
    if problem.target.scale:  # R² and the like depend on how the labels spread too.
        balanced += [estimates[:, 0], np.square(estimates[:, 0] - estimates.mean())]
    elif problem.positive_class:
        balanced.append(estimates[:, 0])
    beyond = next(_unlike(problem, nodes, traits, risk, estimates), None)
    weights = _balancing(np.stack(balanced, axis=1), count, _RISK_RIDGE)
    leaning = weights * _balancing(traits["degree"][:, None], count, _DEGREE_RIDGE)
    # A value's error has no limit, and its tail changes with the number of neighbours.
    is_unbounded = problem.target.scale and _lie_beyond(traits["degree"], count)
    return Shift(weights, leaning * (0 if beyond or is_unbounded else 1 / leaning.mean()), beyond)


def _traits(
    problem: Problem, choice: Choice, nodes: np.ndarray, features: np.ndarray
) -> dict[str, np.ndarray]:
    """Of the held-out nodes and then of the query nodes, which take the folds in turn."""
    count, adjacency = len(problem.held_out), problem.adjacency
    folds = np.arange(len(nodes) - count) % len(choice.folds)
    of_held_out = np.zeros(adjacency.shape[0], int)
    for k, fold in enumerate(choice.folds):
        of_held_out[fold.valid] = k
    folds = np.append(of_held_out[problem.held_out], folds)
    exposure, has_copy = np.zeros(len(nodes)), np.zeros(len(nodes))
    for k, fold in enumerate(choice.folds):
        own = nodes[folds == k]
        exposure[folds == k] = regions.exposure(adjacency, fold.train)[own].mean(axis=1)
        has_copy[folds == k] = np.any(
            [np.isin(key[own], key[fold.train]) for key in problem.twin_keys], axis=0
        )
    standard, ages = _standardised(features), {}
    if problem.data.is_split_by_time and problem.data.times is not None:
        parts = np.split(problem.data.times[nodes], [count])
        ages["age"] = np.nan_to_num(np.concatenate([own.max() - own for own in parts]))
        ages["age"] /= ages["age"].max() or 1
    return {
        **ages,
        "degree": np.log1p(np.diff(adjacency.indptr)[nodes]),
        "exposure": np.sqrt(exposure),
        "copy": has_copy,
        "features": standard @ (standard[count:].mean(axis=0) - standard[:count].mean(axis=0)),
    }


def _risk(errors: np.ndarray, doubts: np.ndarray, traits: dict[str, np.ndarray]) -> np.ndarray:
    """By least squares on the held-out nodes, which come first. Traits join one at a time."""
    count, inputs = len(errors), np.stack([np.ones(len(doubts)), doubts], axis=1)

    def fitted(inputs: np.ndarray) -> np.ndarray:
        return inputs @ np.linalg.lstsq(inputs[:count], errors)[0]

    def squared(inputs: np.ndarray) -> float:
        return float(np.square(fitted(inputs)[:count] - errors).sum())

    for _ in traits:
        best = min((np.column_stack([inputs, trait]) for trait in traits.values()), key=squared)
        if squared(inputs) - squared(best) <= _CLEAR_TRAIT**2 * squared(best) / count + 1e-9:
            break
        inputs = best
    return fitted(inputs) if inputs.shape[1] > 2 else doubts


def _balancing(values: np.ndarray, count: int, ridge: float) -> np.ndarray:
    """Hainmueller's entropy balancing: the evenest weights that give the query nodes' means."""
    values = _standardised(values)
    own, goal = values[:count], values[count:].mean(axis=0)
    error = np.sqrt(1 / count + 1 / (len(values) - count))
    if abs(goal - own.mean(axis=0)).max() <= _CLEAR_SHIFT * error:
        return np.ones(count)

    def loss(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        logs = (own - goal) @ tilt
        value = scipy.special.logsumexp(logs) + ridge * tilt @ tilt / 2
        return value, scipy.special.softmax(logs) @ (own - goal) + ridge * tilt

    tilt = scipy.optimize.minimize(loss, np.zeros(own.shape[1]), jac=True).x
    return count * scipy.special.softmax(own @ tilt)


def _unlike(
    problem: Problem,
    nodes: np.ndarray,
    traits: dict[str, np.ndarray],
    risk: np.ndarray,
    estimates: np.ndarray,
) -> Iterator[str]:
    count, data = len(problem.held_out), problem.data
    truth = problem.target.truth(data.labels[problem.held_out])

    if _lie_beyond(traits["copy"], count, (-1,)):
        yield "they have no copy among the training nodes"
    if problem.homophily > _HOMOPHILOUS and _lie_beyond(traits["exposure"], count, (-1,)):
        yield "they lie further from any label"
    if _lie_beyond(traits["degree"], count) and _explains(traits["degree"][:count], truth):
        yield _OUTSIDE.format("degree")
    numbers = [c for c in problem.columns if len(c.features) == 1 or c.kind == Kind.NUMBER]
    if len(numbers) <= _MOST_COLUMNS:
        block = data.features[nodes][:, [column.features[0] for column in numbers]]
        for column, values in zip(
            numbers, (block if isinstance(block, np.ndarray) else block.toarray()).T, strict=True
        ):
            if _lie_beyond(values, count) and _explains(values[:count], truth):
                yield _OUTSIDE.format(repr(column.name))
    if not problem.target.scale and _lie_beyond(risk, count, (1,)):
        yield "the models are less sure of them"
    if _are_more_alike(estimates[count:], estimates[:count]):
        yield "they lack what tells labelled nodes apart, such as edges that follow the label"


def _lie_beyond(values: np.ndarray, count: int, sides: tuple[int, ...] = (-1, 1)) -> bool:
    """Whether most query nodes are outside the range of the first `count` values."""
    ends = {side: np.quantile(side * values[:count], 0.99, method="higher") for side in sides}
    return sum(np.mean(side * values[count:] > end) for side, end in ends.items()) > _MOST_BEYOND


def _are_more_alike(estimates: np.ndarray, others: np.ndarray) -> bool:
    """Whether they vary far less than the others, beyond chance."""
    own, theirs = (np.square(one - one.mean(axis=0)).sum(axis=1) for one in (estimates, others))
    error = theirs.std() * np.sqrt(1 / len(own) + 1 / len(theirs))
    return len(own) >= _FEWEST_NODES and own.mean() < min(
        _LEAST_VARIANCE * theirs.mean(), theirs.mean() - _CLEAR_SHIFT * error
    )


def _explains(values: np.ndarray, truth: np.ndarray) -> bool:
    """Whether a few ranges of the values explain much of the labels' variance, beyond chance."""
    edges = np.unique(np.quantile(values, np.arange(1, _BINS) / _BINS))
    members = np.eye(len(edges) + 1)[np.searchsorted(edges, values)]
    centred = truth - truth.mean(axis=0)
    between = np.square(members.T @ centred).sum(axis=1) @ (1 / np.maximum(members.sum(axis=0), 1))
    return between > (_EXPLAINS + 2 * _BINS / len(values)) * np.square(centred).sum()


def _standardised(values: np.ndarray) -> np.ndarray:
    deviations = values.std(axis=0, dtype=np.float64)
    return (values - values.mean(axis=0, dtype=np.float64)) / np.where(
        deviations > 1e-7, deviations, np.inf
    )
