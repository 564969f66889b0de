from .findings import diagnose as diagnose
from .stability import compare_stability as compare_stability
