# %% [markdown]
# # Does depth help on my graph?
# Each `# %%` starts a cell, for Jupytext, VS Code and Spyder. It runs as a script too.

# %% A graph with ids of our own.
import tempfile

import numpy as np

import jgcn

drawn = jgcn.load_dataset("csbm:nodes=600:features=16:phi=0.8")
data = jgcn.data.from_arrays(
    np.asarray(drawn.graph.senders),
    np.asarray(drawn.graph.receivers),
    drawn.features,
    np.array(["left", "right"])[drawn.labels],
    node_ids=[f"user-{number}" for number in range(600)],
)

# %% A sweep, and a diagnosis that tests its advice.
scratch = tempfile.TemporaryDirectory()  # Name a folder of your own to keep the results.
jgcn.run_sweep(data, "gcn", [4, 24], num_seeds=2, width=16, epochs=60, out=scratch.name)
jgcn.diagnosis.diagnose(data, scratch.name, longer_epochs=0, try_advice=True, time_budget=300)

report = jgcn.load_report(scratch.name)
print(report.conclusion)

# %% The verdicts are a DataFrame.
verdicts = report.tables["verdicts"].set_index("depth")
print(verdicts[["verdict", "cost", "remedy", "remedy_helped"]])
assert verdicts.loc[4, "verdict"] == "fits and generalises" and verdicts.loc[24, "remedy_helped"]

# %% The figures are matplotlib's. End a cell with one to see it.
figure = report.figures["score_by_depth"]
figure.axes[0].set_title("Our users")
figure.savefig(f"{scratch.name}/depth.svg")

# %% The best run's predictions, under our ids.
predictions = jgcn.predict(scratch.name, data).set_index("id")
print(predictions.head())
assert predictions.loc["user-0":"user-299", "class"].eq("left").mean() > 0.75

scratch.cleanup()
