"""Why a depth does well or badly on a graph. See `docs/diagnose.md` and `docs/stability.md`."""

from typing import TYPE_CHECKING

from jgcn.lazy import lazy_exports

if TYPE_CHECKING:
    from jgcn.diagnosis.gathering import diagnose as diagnose
    from jgcn.diagnosis.stability import compare_stability as compare_stability

_HOMES = {"diagnose": "gathering", "compare_stability": "stability"}
__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
