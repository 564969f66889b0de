"""A sweep concludes that depth helps when it does, and seldom when it does not."""

import numpy as np
import pytest

import jgcn
from experiments import depth_sweep
from jgcn.report import conclusion
from jgcn.results.collection import Results
from jgcn.results.noise import Validation, compare
from jgcn.training import weighted_metrics
from tests.report import made_up

NODES = 400


def simulated(rng, seeds, seed_spread=0.0, own_view=0.3):
    """Returns a function that draws a configuration's runs on nodes of varying difficulty."""
    difficulty = rng.normal(0.8, 1, NODES)

    def runs(gain=0.0, epochs=1):
        view, found = own_view * rng.normal(size=NODES), {}
        for seed in range(seeds):
            margins = difficulty + gain + view + seed_spread * rng.normal()
            right = margins + 0.3 * rng.normal(size=(epochs, NODES)) > 0
            blocks = np.arange(NODES) % 5
            chosen = np.array([right[:, blocks != k].mean(1).argmax() for k in range(5)])
            crossed = right[chosen[blocks], np.arange(NODES)]
            given = np.eye(2)[1 * crossed], np.ones(NODES, int), np.arange(NODES)
            resampled = weighted_metrics.resampled("accuracy", *given)
            found[seed] = Validation(right.mean(1).max(), NODES, resampled)
        return found

    return runs


@pytest.mark.parametrize(
    ("seeds", "deeper", "seed_spread", "own_view", "epochs"),
    [
        (1, 1, 0, 0.3, 1),
        (3, 8, 0, 0.3, 1),
        (3, 3, 0.2, 0.1, 1),  # Seeds differ more than nodes do.
        (6, 2, 0, 0, 50),  # Deep runs have luckier best epochs.
    ],
)
def test_without_a_real_difference_at_most_one_in_twenty_is_clear(
    seeds, deeper, seed_spread, own_view, epochs
):
    rng, clear = np.random.default_rng(0), []
    for _ in range(200):
        runs = simulated(rng, seeds, seed_spread, own_view)
        rows = [runs(epochs=epochs) for _ in range(deeper)]
        best = max(rows, key=lambda row: sum(run.score for run in row.values()))
        clear.append(compare("accuracy", best, runs(), deeper).is_clear)
    assert np.mean(clear) <= 0.05


def test_a_whole_sweep_without_a_real_difference_seldom_passes_either_test():
    rng, helps = np.random.default_rng(0), []

    def best(cells):
        return max(cells, key=lambda cell: sum(run.score for run in cell.values()))

    for _ in range(200):
        runs = simulated(rng, seeds=3)
        models = [[runs() for _ in range(3)] for _ in range(3)]  # By depth.
        pairs = [(best(cells), cells[0]) for cells in models]
        pairs.append(tuple(map(best, zip(*pairs, strict=True))))
        helps.append(any(compare("accuracy", *pair, comparisons=6).is_clear for pair in pairs))
    assert np.mean(helps) <= 0.05


def test_pairing_finds_a_gain_that_independent_scores_would_hide(tmp_path):
    runs, stored = simulated(np.random.default_rng(0), 5, own_view=0.1), []
    for depth, gain in ((2, 0), (4, 0), (8, 0.13)):
        for seed, run in runs(gain).items():
            stored.append(made_up.run("gcn", depth, seed, valid=run.score))
            stored[-1][3]["validation/resampled"] = run.resampled
    folder = made_up.folder(tmp_path, stored)
    (name,) = folder.names("data")
    folder.write_json(name, folder.read_json(name) | {"split_sizes": [[60, NODES, 20]]})
    results = Results.load([folder.path])
    assert np.ptp(results.summary["valid_score_mean"]) < 2 * (2 * 0.2 * 0.8 / NODES) ** 0.5
    assert "Depth helps" in conclusion.paragraphs(results)[0]


@pytest.mark.slow
def test_real_sweeps_on_labels_of_noise_seldom_conclude_that_depth_helps(tmp_path):
    rng, helps = np.random.default_rng(0), []
    edges, x = rng.integers(400, size=(2, 1200)), rng.normal(size=(400, 16))
    for index in range(40):
        data = jgcn.data.from_arrays(*edges, x, rng.permutation(400) % 2, split="random:0.5/0.5/0")
        jgcn.run_sweep(data, "gcn,dgcn", [2, 4, 8], width=16, epochs=100, out=tmp_path / str(index))
        helps.append("Depth helps" in jgcn.load_report(tmp_path / str(index)).conclusion)
    assert np.mean(helps) <= 0.05


@pytest.mark.slow
def test_coras_gain_is_found(tmp_path, data_dir):
    flags = ["--flagfile=cora.flags", f"--data_dir={data_dir}", f"--out={tmp_path}"]
    assert depth_sweep.COMMAND.run(flags) == 0
    assert "Depth helps" in jgcn.load_report(tmp_path).conclusion
