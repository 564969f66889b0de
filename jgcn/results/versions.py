"""The version that each model has in a result folder: its source's, and a revision of that.

Code can change while the hashed source files stay. So the folder keeps `checks/MODEL-CASE.json`
for each version, and a model that disagrees with those becomes the next revision, as in
"0-1a2b3c4d5e6f+1". Its runs and checkpoints then have new ids, and the old ones stay.
"""

import concurrent.futures
import dataclasses
import itertools
import logging
from collections.abc import Sequence
from typing import Any

from jgcn.data import Dataset
from jgcn.models import registry
from jgcn.results import model_checks
from jgcn.results.comparison import Check, agree
from jgcn.results.folder import ResultFolder
from jgcn.results.run import Run, short_hash
from jgcn.results.source_hash import source_version
from jgcn.training import function_checks

Taken = dict[tuple[str, str], Check | None]  # By model and case.
_logger = logging.getLogger(__name__)


def with_code(run: Run, dataset: Dataset, known: dict[str, str]) -> Run:
    """With the hash of a user's optimiser and loss as they are now. `known` keeps the hashes."""
    settings = {name: value for name, value in run.settings.items() if name != function_checks.CODE}
    if function_checks.is_needed(settings):
        names = settings["optimizer"], settings.get("loss")
        key = short_hash([run.model, run.fields(), settings["depth"], names])
        if key not in known:
            known[key] = function_checks.code(settings, run.build(dataset.num_classes), dataset)
        settings[function_checks.CODE] = known[key]
    return dataclasses.replace(run, settings=settings)


class ModelVersions:
    """Of the models of some runs. Without a folder nothing is reused, so nothing is checked.

    `built_in` keeps the checks of jgcn's own models for later calls. A user's may be edited.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        dataset: Dataset,
        folder: ResultFolder | None,
        built_in: Taken | None = None,
    ) -> None:
        self._dataset, self._fingerprint = dataset, dataset.fingerprint if folder else ""
        self._versions = {name: source_version(name) for name in {run.model for run in runs}}
        self._taken, self._built_in = Taken(), Taken() if built_in is None else built_in
        self._unstored: dict[str, Check] = {}
        if folder is None:
            return
        cases = [(run.model, model_checks.case_of(run, dataset)) for run in runs]
        cases += [(name, model_checks.default_case(name)) for name in self._versions]
        distinct = {(name, short_hash(case)): (name, case) for name, case in cases}
        with concurrent.futures.ThreadPoolExecutor(2) as pool:  # One traces while one compiles.
            list(pool.map(lambda pair: self._take(*pair), distinct.values()))
        files = folder.names("checks", ".json")
        for name, source in self._versions.items():
            own = [case for model, case in distinct.values() if model == name]
            revisions = (f"{source}+{n}" if n else source for n in itertools.count())
            version = next(v for v in revisions if self._adopt(folder, files, name, v, own))
            self._versions[name] = version
            if version != source:
                _logger.warning(
                    "%s no longer computes what it did for the first runs in %s. Those stay, and "
                    "are not mixed with the runs of this code.",
                    name,
                    folder.path,
                )

    def __getitem__(self, model: str) -> str:
        return self._versions[model]

    def check_of(self, run: Run) -> Check | None:
        """For the run's record, if it can be taken again without the data."""
        key = run.model, short_hash(model_checks.case_of(run, self._dataset))
        check = self._taken.get(key)
        return check and model_checks.for_record(check)

    def store(self, folder: ResultFolder) -> None:
        """Call it before any run or checkpoint is written."""
        for name, check in self._unstored.items():
            folder.write_json(name, check)

    def _take(self, model: str, case: dict[str, Any]) -> Check | None:
        if (key := (model, short_hash(case))) not in self._taken:
            dataset = self._dataset if "data" in case else None
            kept = self._built_in if model in registry.BUILT_IN else self._taken
            if key not in kept:
                kept[key] = model_checks.take(model, case, dataset=dataset)
            self._taken[key] = kept[key]
        return self._taken[key]

    def _adopt(
        self, folder: ResultFolder, files: list[str], model: str, version: str, cases: list[Any]
    ) -> bool:
        """Takes this version if nothing that is stored under it contradicts the model's code."""
        prefix, default = (
            f"checks/{short_hash([model, version])}-",
            model_checks.default_case(model),
        )
        own: dict[str, Check | None] = {}
        for case in cases:
            if not self._take(model, case) and case != default:  # It may need its own graph.
                case = case | {"data": self._fingerprint}
            if self._take(model, case) or case != default:
                own[f"{prefix}{short_hash(case)}.json"] = self._take(model, case)
        stored = {name: folder.read_json(name) for name in files if name.startswith(prefix)}
        new = {name: check for name, check in own.items() if not stored.get(name)}
        # New runs will stand beside all the stored ones, so then every stored case must hold.
        for check in (c for name, c in stored.items() if c and (new or name in own)):
            at_hand = check["case"].get("data", self._fingerprint) == self._fingerprint
            if at_hand and not agree(check, self._take(model, check["case"])):
                return False
        if new and model not in registry.BUILT_IN:
            covered = {short_hash(check["case"]) for check in stored.values() if check}
            if not self._unchecked_runs_hold(folder, model, version, covered):
                return False
        self._unstored |= {name: check for name, check in new.items() if check}
        return True

    def _unchecked_runs_hold(
        self, folder: ResultFolder, model: str, version: str, covered: set[str]
    ) -> bool:
        """Tries one stored run of each case that has no check, such as an earlier release's."""
        wanted, tried = (model, version, self._fingerprint, "done"), set(covered)
        for record in filter(None, map(folder.run, folder.run_ids())):
            facts = record["model"], record["model_version"], record["data"]
            if (*facts, record["result"]["status"]) != wanted:
                continue
            run = Run(model, record["settings"])
            if run.identity(self._fingerprint, version) != record["run_id"]:
                return False  # A default has changed.
            if (key := short_hash(model_checks.case_of(run, self._dataset))) not in tried:
                tried.add(key)
                variables = folder.variables(record["run_id"])
                if not model_checks.gives_its_losses(record, variables, self._dataset):
                    return False
        return True
