"""Sets a search up, and writes what it finds into the result folder."""

from __future__ import annotations

import logging
import math
from typing import Any

from jgcn.data import Dataset
from jgcn.distributed.devices import Hardware
from jgcn.errors import InputError
from jgcn.prediction import predictor_file
from jgcn.prediction.predictor import Predictor
from jgcn.report import fit as page
from jgcn.report.build import write_report
from jgcn.report.formats import csv_text
from jgcn.results.folder import ResultFolder
from jgcn.search.assembly import Assembler, Selection
from jgcn.search.loop import Limits, Search
from jgcn.search.options import Options
from jgcn.search.problem import Problem
from jgcn.search.state import State
from jgcn.search.summary import summarise
from jgcn.search.trials import Trials
from jgcn.sweep.execution import Execution

_logger = logging.getLogger(__name__)


def fit_into(
    folder: ResultFolder | None, data: Dataset, options: Options, started: float, source: Any = None
) -> Predictor:
    """As `fit`, with a budget that counts from `started`. `source` says how to load the data."""
    if not isinstance(data, Dataset):
        raise InputError(f"fit takes a Dataset, got {type(data).__name__}. See load_dataset.")
    problem = Problem.of(data, options.metric, options.first_seed, options.use_valid_labels)
    if folder:
        folder.create()
    hardware = Hardware.here()
    workers = hardware.workers(options.workers)
    memory = hardware.budget / math.ceil(workers / len(hardware.devices))
    limits = Limits(options.seconds, options.max_trials, workers, started)
    store = folder.subfolder("trials") if folder else ResultFolder.in_memory()
    trials = Trials(problem, store, Execution(workers=1, memory_limit=memory / 1e9))
    assembler = Assembler(data, trials, options.coverage, source)

    def publish(selection: Selection, state: State) -> Predictor:
        selection = assembler.after_refits(selection, state.trials, state.refits)
        predictor = assembler.predictor(selection, state.trials, state.refits)
        noise = assembler.standard_error(selection.main.held_out)
        summary = predictor.summary
        summary |= summarise(data, problem, state.trials, selection, predictor, noise)
        summary["seconds"] = round(search.seconds, 1)
        summary["ending"] = search.ending
        if folder:
            predictor_file.save(folder, predictor)
            folder.write("predictions.csv", csv_text(predictor.predict()).encode(errors="replace"))
            folder.write_json(page.FILE, {"version": page.VERSION, **summary})
        return predictor

    search = Search(trials, assembler, limits, publish)
    _logger.info(
        "%s: a search by %s on %s held-out labels%s, %d trials at a time.",
        *(data.name, problem.data.metric, f"{len(problem.held_out):,}"),
        *(f" in {len(problem.folds)} folds" * (len(problem.folds) > 1), limits.workers),
    )
    predictor = search.run()
    if folder:
        write_report(folder)
    return predictor
