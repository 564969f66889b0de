"""A sweep from Python: a DataFrame comes back, and no file is written."""

import jgcn

data = jgcn.load_dataset("csbm")
runs = jgcn.run_sweep(data, "dgcn", depths=[2, 8], learning_rate=[1e-5, 1e-2], epochs=40)

means = runs.groupby(["depth", "learning_rate"])[["valid_score", "test_score"]].mean()
print(means)
assert means.loc[means["valid_score"].idxmax(), "test_score"] > 0.85
