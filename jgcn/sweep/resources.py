"""What a `Runner` keeps between calls: the data on each group of devices, and the programs."""

import functools
import logging
import threading
from typing import Any

import jax

from jgcn.data import Dataset, relations
from jgcn.data.catalogue import Shape
from jgcn.distributed import memory, placement
from jgcn.distributed.devices import DeviceGroup, Hardware
from jgcn.models import registry
from jgcn.results import records, tensorboard
from jgcn.results.run import Run
from jgcn.results.versions import Taken
from jgcn.sweep import precomputing
from jgcn.sweep.batch import Batch
from jgcn.sweep.estimates import Estimates
from jgcn.sweep.execution import Execution
from jgcn.sweep.programs import Programs, operators_of
from jgcn.training import hop_data
from jgcn.training.clusters import Clusters
from jgcn.training.device_data import DeviceData
from jgcn.training.objectives.base import objective_for

_logger = logging.getLogger(__name__)


def shape_of(dataset: Dataset) -> Shape:
    sizes = dataset.graph.num_nodes, dataset.graph.num_edges, dataset.features.shape[1]
    edges, splits = dataset.edges, max(len(dataset.splits), 1)
    return Shape(
        *(*sizes, dataset.num_classes, dataset.task, splits),
        typed_operators=max(len(edges.type_names), 1) * (1 + edges.is_directed),
        edge_features=sum(len(step.get("categories", "1")) for step in edges.plan),
        is_split_by_time=dataset.is_split_by_time,
        labelled=tuple(max(map(len, part)) for part in zip(*dataset.splits, strict=True)),
    )


class Resources:
    """Threads may share it.

    Attributes:
        timed: the back end that "auto" has found fastest, and each one's seconds.
        checks: of what the built-in models compute.
    """

    def __init__(
        self, dataset: Dataset, execution: Execution, stores_outputs: bool = False
    ) -> None:
        self.dataset, self.execution, self.shape = dataset, execution, shape_of(dataset)
        self.stores_outputs = stores_outputs
        self.objective, self.fingerprint = objective_for(dataset.task), dataset.fingerprint
        if execution.tensorboard:
            tensorboard.check_installed()
        self._observe = None
        if execution.track:
            from jgcn.sweep import tracking

            tracking.check(execution.track, dataset)
            self._observe = tracking.observer(execution.track)
        self.timed: records.Record | None = None
        self.checks = Taken()
        self._programs: dict[Any, Programs] = {}
        self._data: dict[Any, DeviceData] = {}
        self._hops: dict[Any, DeviceData] = {}
        self._clusters: dict[Any, Clusters] = {}
        self._estimates: dict[DeviceGroup, Estimates] = {}
        self._lock = threading.Lock()

    @functools.cached_property
    def record(self) -> records.Record:
        return records.dataset_record(self.dataset)

    @functools.cached_property
    def edge_fingerprint(self) -> str:
        """Part of the id of a run that reads more of the edges than P."""
        return relations.fingerprint(self.dataset.edges)

    @functools.cached_property
    def metric(self) -> str:
        """Of the runs that name none."""
        return self.objective.metric_for(self.dataset)

    @property
    def implementation(self) -> str:
        return self.timed["implementation"] if self.timed else self.execution.implementation

    def estimates(self, hardware: Hardware) -> Estimates:
        """On a CPU, where features may be sparse, and for a readout they take the data itself."""
        group, data = hardware.groups_by_host[0][0], None
        if group.is_single_cpu or self.dataset.examples:
            group = DeviceGroup((jax.local_devices()[0],))
            data = functools.partial(self.data, group=group)
        return self._estimates.setdefault(group, Estimates(self.shape, self.execution, group, data))

    def programs(self, model: str, version: str) -> Programs:
        """A model that was defined again, or edited, gets new ones."""
        new = Programs(self.shape, self.execution, self._observe)
        return self._programs.setdefault((registry.model_class(model), version), new)

    def data(self, run: Run, group: DeviceGroup) -> DeviceData:
        """Sparse features pay on a CPU alone, and a model must say that it takes them."""
        sparse = group.is_single_cpu and registry.takes_sparse_input(
            registry.model_class(run.model)
        )
        key = group, run.settings["precision"], self.implementation, sparse, operators_of(run)
        with self._lock:
            if key not in self._data:
                self._data[key] = placement.place(self.dataset, *key)
            return self._data[key]

    def training_data(self, batch: Batch, group: DeviceGroup) -> DeviceData:
        """With the hops or the clusters that the batch trains on, which other batches share."""
        run = batch.runs[0]
        data, precision = self.data(run, group), run.settings["precision"]
        with self._lock:
            if batch.hops:
                return data._replace(hops=self._hops_to(batch.hops, group, precision))
            if batch.partitions == 1:
                return data
            how = operators_of(run), batch.partitions
            if (key := (group, precision, type(data.features), *how)) not in self._clusters:
                _logger.info("Cutting the graph into %d partitions.", batch.partitions)
                self._clusters[key] = placement.place_clusters(self.dataset, group, data, *how)
            return data._replace(clusters=self._clusters[key])

    def release(self) -> None:
        """Lets go of the data on the devices. The next batch puts there what it needs."""
        with self._lock:
            self._data, self._hops = {}, {}

    def _hops_to(self, depth: int, group: DeviceGroup, precision: str) -> DeviceData:
        key = group, precision
        if key not in self._hops or self._hops[key].features.table.shape[1] <= depth:
            self._hops.pop(key, None)
            is_mapped = precomputing.outgrows_memory(self.shape, depth, precision, self.execution)
            size = memory.format_bytes(hop_data.table_bytes(self.shape, depth, precision))
            _logger.info("Precomputing %d hops, of %s%s.", depth, size, " on disk" * is_mapped)
            self._hops[key] = placement.place_hops(self.dataset, *key, depth, is_mapped)
        return self._hops[key]
