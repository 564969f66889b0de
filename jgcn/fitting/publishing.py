"""Puts a search's predictors into the result folder, without losing what was there."""

from __future__ import annotations

import dataclasses
import hashlib
import logging
import time
from collections.abc import Mapping
from typing import Any

import pandas as pd

from jgcn.prediction import predictor_file, tables
from jgcn.prediction.ensemble import WITH_LABELS, Ensemble
from jgcn.prediction.predictor import Predictor
from jgcn.report.build import view_names, write_report
from jgcn.report.formats import note_escapes, predictions_csv
from jgcn.results.documents import FIT
from jgcn.results.folder import PREDICTOR, ResultFolder

PREDICTIONS = "predictions.csv"
_UNFINISHED, _EARLIER = "unfinished", "earlier"
_VIEWS = ("report.html", "leaderboard.csv")
_FILES = (PREDICTOR, predictor_file.ROWS, PREDICTIONS, FIT.name, *_VIEWS)
_MOST_CELLS_OF_DRAFTS = 2_000_000  # Of probabilities.
_WITH_THE_DISK = 1.2
_logger = logging.getLogger(__name__)


class Publisher:
    """A finished predictor stays in place until another has finished, and is then kept too.

    Attributes:
        latest: the folder that got the latest predictor: the result folder, or `unfinished/` in it.
    """

    def __init__(self, folder: ResultFolder, search: str) -> None:
        """`search` is the same for the commands that resume each other."""
        self._folder = self.latest = folder
        self._search = search

    def publish(self, predictor: Predictor, is_last: bool) -> None:
        """The last one of a command also gets its page, and it alone a large table."""
        is_written = is_last or _rows(predictor).estimates.size <= _MOST_CELLS_OF_DRAFTS
        if is_last and _rows(predictor).estimates.size > _MOST_CELLS_OF_DRAFTS:
            _logger.info("Writing the predictions.")
        table = _table(predictor, slice(None if is_written else 1))
        content = predictions_csv(table)
        summary = {**predictor.summary, "search": self._search, "predictions": _digest(content)}
        predictor = dataclasses.replace(predictor, summary=summary)

        is_finished, stored = _is_finished(predictor.summary), predictor_file.summary(self._folder)
        waits = stored is not None and _is_finished(stored) and not is_finished
        folder = self.latest = self._folder.subfolder(_UNFINISHED) if waits else self._folder
        folder.create()
        had_page = folder.has(_VIEWS[0])
        self._make_room(folder, predictor)
        # So that none can be left to describe another predictor.
        for name in (*_VIEWS, FIT.name, *[PREDICTIONS] * (not is_written)):
            folder.delete(name)
        predictor_file.save(folder, predictor.contents)
        if is_written:
            folder.write(PREDICTIONS, content)
        FIT.write(folder, predictor.summary)
        if is_last or had_page:
            write_report(folder)
        if is_last:
            self._end(table, is_finished, waits)

    def _end(self, table: pd.DataFrame, is_finished: bool, waits: bool) -> None:
        note_escapes(table, f"`jgcn predict --results={self.latest.path} --output=FILE.parquet`")
        if waits:
            _logger.info(
                "%s keeps its finished predictor until this fit has finished.", self._folder.path
            )
        unfinished = self._folder.subfolder(_UNFINISHED)
        if is_finished and unfinished.exists() and self._is_own_draft(unfinished):
            unfinished.remove([*_FILES, *view_names(unfinished)])

    def _make_room(self, folder: ResultFolder, predictor: Predictor) -> None:
        """Copies what is there to `earlier/`, unless that is the same or a draft of this search."""
        stored = predictor_file.summary(folder)
        if not any(map(folder.has, (PREDICTOR, PREDICTIONS, FIT.name, _VIEWS[1]))):
            return
        keys = "search", "predictions", "leaderboard"
        is_same = stored and all(stored.get(key) == predictor.summary[key] for key in keys)
        if (is_same and _is_untouched(folder)) or self._is_own_draft(folder):
            return
        taken = (name.rpartition("/")[2] for name in self._folder.names(_EARLIER))
        number = max((int(name) for name in taken if name.isdecimal()), default=0) + 1
        kept = self._folder.subfolder(f"{_EARLIER}/{number}")
        kept.create()
        for name in _FILES:
            if (content := folder.read(name)) is not None:
                kept.write(name, content)
        _logger.info(
            "The earlier %s now in %s.", "predictor is" if stored else "files are", kept.path
        )

    def _is_own_draft(self, folder: ResultFolder) -> bool:
        stored = predictor_file.summary(folder)
        is_draft = stored and not _is_finished(stored) and stored.get("search") == self._search
        return bool(is_draft) and _is_untouched(folder)


def seconds_put_off(predictor: Predictor) -> float:
    """What writing the table would take, if a draft goes without it. A sample is timed."""
    rows, start = _rows(predictor).estimates, time.monotonic()
    if rows.size <= _MOST_CELLS_OF_DRAFTS:
        return 0.0
    step = rows.size // _MOST_CELLS_OF_DRAFTS + 1
    _digest(predictions_csv(_table(predictor, slice(None, None, step))))
    return (time.monotonic() - start) * step * _WITH_THE_DISK


def _rows(predictor: Predictor) -> tables.Rows:
    assert isinstance(predictor.model, Ensemble) and predictor.model.rows
    return predictor.model.rows


def _table(predictor: Predictor, some: slice) -> pd.DataFrame:
    ensemble: Any = predictor.model
    rows = tables.Rows._make(own if own is None else own[some] for own in _rows(predictor))
    names, blend = predictor.training.class_names, ensemble.blends[WITH_LABELS]
    return tables.fitted_table(ensemble.target, names, rows, blend, ensemble.coverage)


def _is_finished(summary: Mapping[str, Any]) -> bool:
    return summary["ending"] not in ("running", "interrupted")


def _is_untouched(folder: ResultFolder) -> bool:
    """Whether its predictions are still those that were written with its predictor."""
    stored, content = predictor_file.summary(folder) or {}, folder.read(PREDICTIONS)
    return content is None or _digest(content) == stored.get("predictions")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
