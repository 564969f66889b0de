"""The version that each model has in a result folder: its source's, and a revision of that.

Code can change while the hashed source files stay. So the folder keeps `checks/MODEL-CASE.json`
for each version, and a model that disagrees with those becomes the next revision, as in
"0-1a2b3c4d5e6f+1". Its runs and checkpoints then have new ids, and the old ones stay.
"""

import concurrent.futures
import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from jgcn.data import Dataset
from jgcn.models import registry
from jgcn.results import model_checks
from jgcn.results.comparison import Check, agree
from jgcn.results.folder import ResultFolder
from jgcn.results.run import Run, short_hash
from jgcn.results.source_hash import source_version

_logger = logging.getLogger(__name__)


class ModelVersions:
    """Of the models of some runs. Without a folder nothing is reused, so nothing is checked."""

    def __init__(self, runs: Sequence[Run], dataset: Dataset, folder: ResultFolder | None) -> None:
        self._dataset, self._folder = dataset, folder
        self._versions = {name: source_version(name) for name in {run.model for run in runs}}
        self._checks: dict[str, dict[str, Check | None]] = {name: {} for name in self._versions}
        self._unstored: dict[str, Check] = {}
        if folder is None:
            return
        cases = {(run.model, self._key(run)): model_checks.case_of(run, dataset) for run in runs}
        with concurrent.futures.ThreadPoolExecutor(2) as pool:  # One traces while one compiles.
            found = pool.map(model_checks.take, [name for name, _ in cases], cases.values())
            for (name, key), check in zip(cases, found, strict=True):
                self._checks[name][key] = check
        files = folder.names("checks", ".json")
        for name, source in self._versions.items():
            revisions = (f"{source}+{n}" if n else source for n in itertools.count())
            self._versions[name] = next(v for v in revisions if self._adopt(folder, files, name, v))
            if self._versions[name] != source:
                _logger.warning(
                    "%s no longer computes what it did for the first runs in %s. Those stay, and "
                    "are not mixed with the runs of this code.",
                    *(name, folder.path),
                )

    def __getitem__(self, model: str) -> str:
        return self._versions[model]

    def check_of(self, run: Run) -> Check | None:
        """For the run's record."""
        check = self._checks[run.model].get(self._key(run))
        return check and model_checks.for_record(check)

    def store(self, folder: ResultFolder) -> None:
        """Call it before any run or checkpoint is written."""
        for name, check in self._unstored.items():
            folder.write_json(name, check)

    def _key(self, run: Run) -> str:
        return short_hash(model_checks.case_of(run, self._dataset))

    def _adopt(self, folder: ResultFolder, files: list[str], model: str, version: str) -> bool:
        """Takes this version if nothing that is stored under it contradicts the model's code."""
        prefix = f"checks/{short_hash([model, version])}-"
        own = {f"{prefix}{key}.json": check for key, check in self._checks[model].items()}
        names = [name for name in files if name.startswith(prefix)]
        # Without a case in common, one stored case stands for the rest.
        wanted = [name for name in names if name in own] or names[:1]
        stored = {name: check for name in wanted if (check := folder.read_json(name))}
        for name, check in stored.items():
            found = own[name] if name in own else model_checks.take(model, check["case"])
            if not agree(check, found):
                return False
        new = {name: check for name, check in own.items() if name not in stored}
        if new and model not in registry.BUILT_IN:
            covered = {name.removeprefix(prefix).removesuffix(".json") for name in names}
            covered -= {name.removeprefix(prefix).removesuffix(".json") for name in new}
            if not self._unchecked_runs_hold(folder, model, version, covered):
                return False
        self._unstored |= {name: check for name, check in new.items() if check}
        return True

    def _unchecked_runs_hold(
        self, folder: ResultFolder, model: str, version: str, covered: set[str]
    ) -> bool:
        """Tries one stored run of each case that has no check, such as an earlier release's."""
        fingerprint, tried = self._dataset.fingerprint, set(covered)
        for record in filter(None, map(folder.run, folder.run_ids())):
            if not _is_finished_run_of(record, model, version, fingerprint):
                continue
            run = Run(model, record["settings"])
            if run.identity(fingerprint, version) != record["run_id"]:
                return False  # A default has changed.
            if (key := self._key(run)) not in tried:
                tried.add(key)
                variables = folder.variables(record["run_id"])
                if not model_checks.gives_its_losses(record, variables, self._dataset):
                    return False
        return True


def _is_finished_run_of(record: Mapping[str, Any], model: str, version: str, data: str) -> bool:
    facts = record["model"], record["model_version"], record["data"], record["result"]["status"]
    return facts == (model, version, data, "done")
