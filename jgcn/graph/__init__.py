"""`Graph` and `SparseMatrix`, the immutable pytrees that models compute with."""

from jgcn.graph.graph import Graph as Graph
from jgcn.graph.sparse import SparseMatrix as SparseMatrix
