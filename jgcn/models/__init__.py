"""The models, as Flax Linen modules, and the parts that a user's own model can share."""

from typing import TYPE_CHECKING

from jgcn.lazy import lazy_exports

if TYPE_CHECKING:
    from jgcn.models.appnp import APPNP as APPNP
    from jgcn.models.dagnn import DAGNN as DAGNN
    from jgcn.models.dgcn import DGCN as DGCN
    from jgcn.models.dgcn import LinearDGCN as LinearDGCN
    from jgcn.models.dropout import Dropout as Dropout
    from jgcn.models.gcn import GCN as GCN
    from jgcn.models.gcnii import GCNII as GCNII
    from jgcn.models.inspection import hidden_states as hidden_states
    from jgcn.models.inspection import layer_kernels as layer_kernels
    from jgcn.models.jknet import JKNet as JKNet
    from jgcn.models.mlp import MLP as MLP
    from jgcn.models.registry import register_model as register_model
    from jgcn.models.resgcn import ResGCN as ResGCN
    from jgcn.models.sgc import SGC as SGC
    from jgcn.models.stack import layer_stack as layer_stack

_HOMES = {
    "APPNP": "appnp",
    "DAGNN": "dagnn",
    "DGCN": "dgcn",
    "GCN": "gcn",
    "GCNII": "gcnii",
    "JKNet": "jknet",
    "LinearDGCN": "dgcn",
    "MLP": "mlp",
    "ResGCN": "resgcn",
    "SGC": "sgc",
    "Dropout": "dropout",
    "layer_stack": "stack",
    "hidden_states": "inspection",
    "layer_kernels": "inspection",
    "register_model": "registry",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
