"""How a layer is computed: the sparse product, its back ends, fusion, and skipped rows."""

from jgcn.ops.attention import edge_softmax as edge_softmax
from jgcn.ops.propagation import active_implementation as active_implementation
from jgcn.ops.propagation import propagate as propagate
