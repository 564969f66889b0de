"""How a layer is computed: the sparse product, its back ends, fusion, and skipped rows."""

from jgcn.ops.propagation import active_implementation as active_implementation
from jgcn.ops.propagation import propagate as propagate
