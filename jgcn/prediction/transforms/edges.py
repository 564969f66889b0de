"""Each type's features in few columns, the structural features, and summaries of the edges."""

from jgcn.prediction.edge_summaries import EdgeSummaries
from jgcn.prediction.transform import Chain, Scaling, SideBySide
from jgcn.prediction.transforms.by_type import ByType
from jgcn.prediction.transforms.compact import COMPONENTS, Compact, Structure


class WithEdges(SideBySide):
    reads_edges = True


TRANSFORM = WithEdges(
    ByType(Compact(components=32, widest=COMPONENTS, has_structure=False)),
    Chain(Structure(), Scaling("standard", "structure")),
    Chain(EdgeSummaries(), Scaling("quantile", "edge ranks"), Scaling("standard", "edge scales")),
)
