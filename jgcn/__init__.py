"""Deep graph convolutional networks in JAX. Importing this touches no device and no setting."""

from typing import TYPE_CHECKING

from jgcn.lazy import lazy_exports

if TYPE_CHECKING:
    from jgcn import data as data
    from jgcn import diagnosis as diagnosis
    from jgcn import models as models
    from jgcn import theory as theory
    from jgcn.data import Dataset as Dataset
    from jgcn.data import load_dataset as load_dataset
    from jgcn.errors import InputError as InputError
    from jgcn.graph import Graph as Graph
    from jgcn.models import APPNP as APPNP
    from jgcn.models import DAGNN as DAGNN
    from jgcn.models import DGCN as DGCN
    from jgcn.models import GCN as GCN
    from jgcn.models import GCNII as GCNII
    from jgcn.models import MLP as MLP
    from jgcn.models import SGC as SGC
    from jgcn.models import Dropout as Dropout
    from jgcn.models import JKNet as JKNet
    from jgcn.models import LinearDGCN as LinearDGCN
    from jgcn.models import ResGCN as ResGCN
    from jgcn.models import layer_stack as layer_stack
    from jgcn.models import register_model as register_model
    from jgcn.propagation import active_implementation as active_implementation
    from jgcn.propagation import propagate as propagate
    from jgcn.sparse import SparseMatrix as SparseMatrix
    from jgcn.sweep.api import TrainedRun as TrainedRun
    from jgcn.sweep.api import load_run as load_run
    from jgcn.sweep.api import run_sweep as run_sweep
    from jgcn.sweep.api import train as train

_HOMES = {
    "Graph": "graph",
    "SparseMatrix": "sparse",
    "propagate": "propagation",
    "active_implementation": "propagation",
    "APPNP": "models",
    "DAGNN": "models",
    "DGCN": "models",
    "GCN": "models",
    "GCNII": "models",
    "JKNet": "models",
    "LinearDGCN": "models",
    "MLP": "models",
    "ResGCN": "models",
    "SGC": "models",
    "Dropout": "models",
    "layer_stack": "models",
    "register_model": "models",
    "Dataset": "data",
    "load_dataset": "data",
    "InputError": "errors",
    "data": "data",
    "diagnosis": "diagnosis",
    "models": "models",
    "theory": "theory",
    "TrainedRun": "sweep.api",
    "load_run": "sweep.api",
    "run_sweep": "sweep.api",
    "train": "sweep.api",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
