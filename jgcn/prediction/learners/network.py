"""Graph networks, which the `Runner` trains. A member is a run."""

import functools
from collections.abc import Sequence

import numpy as np
from flax.traverse_util import unflatten_dict

from jgcn.common.errors import InputError
from jgcn.data.matrices import by_rows
from jgcn.distributed import memory
from jgcn.prediction.learner import (
    Candidate,
    CannotFit,
    FitRequest,
    Fitted,
    Learner,
    Member,
    Query,
    Sizes,
    Stopped,
)
from jgcn.prediction.loading import rebuild, target_scale
from jgcn.prediction.target import Target
from jgcn.results import model_checks
from jgcn.results.collection import Results
from jgcn.results.folder import ResultFolder
from jgcn.sweep import timing
from jgcn.sweep.grid import Grid
from jgcn.sweep.job import Job
from jgcn.sweep.runner import Group
from jgcn.training import trained
from jgcn.training.objectives import METRICS

_WINDOW = 9  # Epochs. A mean over them takes most of the luck out of the best one's score.
_COMPACT_COLUMNS, _SMOOTHING_STEPS = 140, 100
_PER_ENTRY = 1e-6  # Seconds, of cutting the graph or of its structural features.
# APPNP that gives P no weight is linear in a node's own features.
_LINEAR = Candidate(
    "appnp",
    "tfidf",
    60,
    {"depth": 1, "width": 64, "learning_rate": 0.01}
    | {"propagation_weight": 0.0, "input_dropout": 0.2, "weight_decay": 1e-5},
)


class Network(Learner):
    learns_by_gradient = True
    baselines = {
        "label propagation": Candidate("label_propagation", "given", 1, {"depth": 30}),
        "linear": _LINEAR,
        # Its outputs are not cross-fitted, so the validation nodes must not choose its epoch.
        "linear, corrected and smoothed": _LINEAR.changed(
            correct_alpha=0.8, smooth_alpha=0.7, select="last"
        ),
        # In this family, one layer has no activation.
        "linear, with the neighbours' mean": Candidate(
            "sage", "tfidf", 60, {"depth": 1, "family": "ogb", "learning_rate": 0.03}
        ),
    }

    def reads_labels(self, candidate: Candidate) -> bool:
        methods = ("label_input", "correct_alpha", "smooth_alpha")
        return candidate.model == "label_propagation" or any(map(candidate.settings.get, methods))

    def cost(self, candidate: Candidate, sizes: Sizes) -> float:
        shape, stored, _ = sizes
        if candidate.features in ("compact", "edges"):
            shape = shape._replace(features=min(shape.features + 10, _COMPACT_COLUMNS))
            stored = shape.nodes * shape.features
        return timing.epoch_seconds(candidate.model, candidate.settings, shape, stored)

    def overhead(self, candidate: Candidate, sizes: Sizes) -> float:
        shape, settings = sizes.shape, candidate.settings
        whole = candidate.changed(batch_size=0)
        is_spread = any(map(settings.get, ("correct_alpha", "smooth_alpha")))
        spreading = 2 * _SMOOTHING_STEPS * timing.product_seconds(shape, shape.classes) * is_spread
        is_slow = "partitions" in settings or candidate.features in ("compact", "edges")
        return self.cost(whole, sizes) / 3 + spreading + shape.entries * _PER_ENTRY * is_slow

    def fit(self, request: FitRequest) -> Fitted:
        folds = len(request.data.splits)
        settings = {**request.settings, "epochs": request.epochs, "metric": request.data.metric}
        if request.is_refit:
            settings["select"] = "last"
        seeds = range(request.seed * folds, (request.seed + 1) * folds)  # Each picks its fold.
        runs = Grid([request.candidate.spec], [1], settings, seeds).runs(warn=False)

        def execute(job: Job) -> Results:
            results = job.run(first_worker=request.worker, turn=request.turn)
            if len(results.records) < len(runs):
                raise Stopped
            job.drop_earlier_checkpoints()
            return results

        try:
            (group,) = request.runner().train([runs], execute, request.stopping)
            return _scored(request, group)
        except InputError as error:  # It needs too much memory.
            raise CannotFit(str(error)) from error

    def predict(self, member: Member, query: Query) -> np.ndarray:
        target, data, known, programs, nodes = query
        variables = {"params": {}, **unflatten_dict(dict(member.variables), sep="/")}
        run = rebuild(member.record, target.task, target.num_classes, member.scale, variables, {})
        (outputs,) = memory.wherever_it_fits(
            lambda: trained.outputs([run], data, known, programs, nodes)
        )
        return by_rows(lambda own: target.of_predictions(trained.predictions(run, own)), outputs)

    def files(self, candidate: Candidate, run_id: str) -> Sequence[str]:
        return [f"runs/{run_id}.json", f"runs/{run_id}.npz"]

    def is_stored(self, folder: ResultFolder, candidate: Candidate, run_id: str) -> bool:
        return folder.run(run_id) is not None

    def member(self, folder: ResultFolder, candidate: Candidate, run_id: str) -> Member:
        record = folder.run(run_id)
        data = record and folder.read_json(f"data/{record['data']}.json")
        variables = folder.read_arrays(f"runs/{run_id}.npz", "variables/")
        if not record or not data or variables is None:
            raise InputError(
                f"Run {run_id} in {folder.path} is damaged. Delete runs/{run_id}.json there, and "
                "run the same command again."
            )
        return Member(record, candidate.features, target_scale(record, data), variables)

    def cross_fitted(
        self, folder: ResultFolder, run_id: str, target: Target, train_labels: np.ndarray
    ) -> np.ndarray | None:
        arrays = folder.read_arrays(f"runs/{run_id}.npz", "validation/") or {}
        if "outputs" not in arrays:
            return None
        scale, outputs = target.objective.target_scale(train_labels), arrays["outputs"]
        predictions = functools.partial(target.objective.predictions, scale=scale)
        return by_rows(lambda own: target.of_predictions(predictions(own.astype(float))), outputs)

    def check_unchanged(self, member: Member) -> None:
        model_checks.require_unchanged(member.record)


def _scored(request: FitRequest, group: Group) -> Fitted:
    found = [record["result"] for record in group.records]
    for result in found:
        if result["status"] != "done" if request.is_refit else result.get("valid_score") is None:
            raise CannotFit(result.get("error", "It diverged."))
    fitted = Fitted(
        run_ids=tuple(group.run_ids),
        epochs=request.epochs,
        best_epoch=round(np.mean([result["best_epoch"] for result in found])),
        seconds=sum(result["seconds"] for result in found),
    )
    if request.is_refit:
        return fitted
    sign = METRICS[request.data.metric].sign
    score = smoothed = earlier = sign * float(np.mean([result["valid_score"] for result in found]))
    if not request.candidate.settings.get("smooth_alpha"):  # Which the curves are from before.
        curves = [sign * group.results.arrays(i, "curves")["valid_score"] for i in group.run_ids]
        window = 2 if request.candidate.has_several_steps else _WINDOW
        best = functools.partial(_best_smoothed, window=window)
        smoothed = float(np.mean([*map(best, curves)]))
        earlier = float(np.mean([best(own[: (len(own) + 1) // 2]) for own in curves]))
    return fitted._replace(score=score, smoothed_score=smoothed, gain=max(smoothed - earlier, 0))


def _best_smoothed(curve: np.ndarray, window: int) -> float:
    width = min(window, len(curve))
    return float(np.nanmax(np.convolve(curve, np.ones(width) / width, "valid")))


LEARNER = Network()
