"""The names that options may take. Free of heavy imports, so that flags are checked at once."""

IMPLEMENTATIONS = ("auto", "csr", "segment_sum", "deterministic")
FAMILIES = ("plain", "ogb", "original")
PAIR_NORMS = ("none", "pn", "pn_si", "pn_scs")
PRECISIONS = ("float32", "float64", "bfloat16")
SELECTIONS = ("valid_score", "valid_loss", "last")
STOP_RULES = ("selected", "either", "window", "window_l2")
METRICS = ("accuracy", "macro_f1", "roc_auc", "average_precision")
CLASS_WEIGHTS = ("none", "balanced")
BATCHINGS = ("auto", "none", "seeds", "depths")
