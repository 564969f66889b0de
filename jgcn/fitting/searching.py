"""Sets a search up, and writes what it finds into the result folder."""

from __future__ import annotations

import dataclasses
import logging
import math
import time
from typing import Any, NamedTuple

from jgcn.common.capacity import cores
from jgcn.common.wording import listed
from jgcn.data import Dataset, leaks
from jgcn.data.dataset import check_dataset, check_of_nodes
from jgcn.distributed.devices import Hardware, has_idle_host
from jgcn.fitting.publishing import Publisher, seconds_put_off
from jgcn.prediction.blend import Blend
from jgcn.prediction.predictor import Predictor
from jgcn.results.folder import ResultFolder
from jgcn.search.assembly import Assembler, Selection
from jgcn.search.importances import Importances
from jgcn.search.loop import Limits, Search
from jgcn.search.options import FitOptions
from jgcn.search.problem import Problem
from jgcn.search.state import State
from jgcn.search.summary import summarise
from jgcn.search.trials import Trials
from jgcn.sweep.execution import Execution

_SECOND_SEARCH = 0.3  # Its share of the budget, where a column gives the label away.
_IMPORTANCES, _MOST_IMPORTANCES = 0.08, 40  # Their share of the budget, and in seconds.
_WORKERS_PER_CARD = 4  # One trains on it, while the others compile or work on the host.
_logger = logging.getLogger(__name__)


class Fitted(NamedTuple):
    """`folder` is the one that holds the predictor, if it was stored."""

    predictor: Predictor
    folder: ResultFolder | None


def fit_into(
    folder: ResultFolder | None,
    data: Dataset,
    options: FitOptions,
    started: float,
    source: Any = None,
) -> Fitted:
    """As `fit`, with a budget that counts from `started`. `source` says how to load the data."""
    check_dataset("fit", data)
    check_of_nodes("fit", data)
    problem = Problem.of(data, options)
    if problem.left_out:
        _logger.warning("%s", leaks.warning(problem.left_out))
    publisher = None
    if folder:
        folder.create()
        publisher = Publisher(folder, problem.identity)
    store = folder.subfolder("trials") if folder else ResultFolder.in_memory()
    hardware = Hardware.here()
    workers = hardware.workers(options.workers)
    if has_idle_host(hardware.platform) and not options.workers:
        workers = max(min(_WORKERS_PER_CARD * workers, cores()), workers)
    limits = Limits(options.seconds, options.max_trials, workers, started)
    _logger.info(
        "%s: a search by %s on %s held-out labels%s, %d trials at a time.",
        data.name,
        problem.data.metric,
        f"{len(problem.held_out):,}",
        f" in {len(problem.folds)} folds" * (len(problem.folds) > 1),
        workers,
    )
    if problem.telling:
        limits = dataclasses.replace(limits, seconds=(1 - _SECOND_SEARCH) * options.seconds)
    share = _IMPORTANCES / (2 if problem.is_large else 1)
    limits = dataclasses.replace(limits, afterwards=min(share * limits.seconds, _MOST_IMPORTANCES))
    predictor = _search(data, problem, store, limits, options.coverage, source, publisher)

    if problem.telling and predictor.summary["ending"] != "interrupted":
        _logger.info("Searching again without %s.", listed([one.name for one in problem.telling]))
        limits = Limits(
            _SECOND_SEARCH * options.seconds, options.max_trials, workers, time.monotonic()
        )
        other = _search(data, problem.without_telling(), store, limits, options.coverage).summary
        summary = dict(predictor.summary)
        summary["without_telling"] = [other["expected_score"], other["standard_error"]]
        summary["seconds"] += other["seconds"]
        if other["ending"] == "interrupted":
            summary["ending"] = "interrupted"
        predictor = dataclasses.replace(predictor, summary=summary)
    if publisher:
        publisher.publish(predictor, is_last=True)
    return Fitted(predictor, publisher.latest if publisher else None)


def _search(
    data: Dataset,
    problem: Problem,
    store: ResultFolder,
    limits: Limits,
    coverage: float,
    source: Any = None,
    publisher: Publisher | None = None,
) -> Predictor:
    """The publisher gets each predictor that is made on the way, but not the last.

    If the limits keep time for them, the last has its importances.
    """
    hardware = Hardware.here()
    shared = len(hardware.devices) if has_idle_host(hardware.platform) else 0
    at_once = 1 if shared else math.ceil(limits.workers / len(hardware.devices))
    execution = Execution(workers=1, memory_limit=hardware.budget / at_once / 1e9)
    trials = Trials(problem, store, execution, shared)
    assembler, blends = Assembler(data, trials, coverage, source), list[Blend]()

    def publish(selection: Selection, state: State) -> Predictor:
        assembled = assembler.assemble(selection, state.trials, state.refits)
        summary = summarise(data, problem, state.trials, assembled, assembler.fair_score)
        summary |= {"seconds": round(search.seconds, 1), "ending": search.ending}
        blends.append(assembled.main.calibrated.blend)
        predictor = Predictor(assembler.training_data, assembled.ensemble, summary)
        if publisher and search.ending == "running":
            publisher.publish(predictor, is_last=False)
            search.writing = search.writing or seconds_put_off(predictor)
        return predictor

    search = Search(trials, assembler, limits, publish)
    predictor = search.run()
    summary = dict(predictor.summary)
    if limits.afterwards and search.ending != "interrupted":
        try:
            importances = Importances(trials, search.state.trials, blends[-1])
            summary["importances"] = importances.measure(search.spare_seconds, limits.workers)
        except KeyboardInterrupt:
            summary["ending"] = "interrupted"
    return dataclasses.replace(predictor, summary=summary | {"seconds": round(search.seconds, 1)})
