"""What a fit's page and command conclude: the score to expect, and how it was arrived at."""

from collections.abc import Mapping
from typing import Any

from jgcn.common.wording import count, listed
from jgcn.prediction.conformal import too_few_labels
from jgcn.report.section import Notice
from jgcn.training.objectives import METRICS, Metric

_ENDINGS = {
    "running": "It was still going on when this was written.",
    "interrupted": "It was interrupted, and the same command resumes it.",
    "exhausted": "It ended there, with nothing left that promised a gain.",
    "max_trials": "It ended with the number of trials that was asked for.",
    "budget": "It used its budget, and a larger one would resume it.",
}
_KEPT_TOGETHER = {
    "copies": "Copies of a node stay in one fold.",
    "values": "Nodes that share a value of a column stay in one fold, since the nodes to be "
    "predicted have other values.",
    "communities": "The nodes to be predicted lie further from labels than labelled ones do, so "
    "whole communities are held out.",
    "time": "Validation runs forwards in time: training and each part's score see the graph only "
    "as it stood then.",
}
_FAR_BELOW = 3  # Standard errors, by which the test nodes may fall short of what is expected.
Summary = Mapping[str, Any]


def metric_of(summary: Summary) -> Metric:
    positive = summary["positive_class"]
    return METRICS[summary["metric"]].of_class([] if positive is None else [positive])


def score_text(summary: Summary, score: float | None) -> str:
    return "unknown" if score is None else METRICS[summary["metric"]].text(score)


def networks(summary: Summary) -> list[Mapping[str, Any]]:
    """Those that were trained, beyond the baselines."""
    beyond = (row for row in summary["leaderboard"] if row["epochs"] and not row["is_baseline"])
    return [row for row in beyond if row.get("is_network", True)]


def conclusion(summary: Summary) -> list[str | Notice]:
    title, found = metric_of(summary).title, list[str | Notice]()
    if summary["expected_score"] is not None:
        expected = _with_error(summary, summary["expected_score"], summary["standard_error"])
        found.append(f"Expect {title} of {expected} on {_nodes(summary)}.")
    found += map(Notice, warnings(summary))
    if names := summary["left_out"]:
        found.append(f"Left out, as filled in only once the label is known: {listed(names)}.")
    trials, ending = count(len(summary["leaderboard"]), "trial"), _ENDINGS[summary["ending"]]
    return [*found, f"The search made {trials} in {summary['seconds']:.0f} s. {ending}"]


def warnings(summary: Summary) -> list[str]:
    metric, expected, error = (
        metric_of(summary),
        summary["expected_score"],
        summary["standard_error"],
    )
    found = []
    if expected is None:
        reason = summary["no_estimate"] or "the held-out labels leave it undefined"
        found.append(
            f"there is no estimate of {metric.title} on {_nodes(summary)}, since {reason}."
        )
    elif metric.sign * (expected - summary["constant_score"]) <= error:
        found.append(
            "this predictor is no better than giving every node the same answer, as far as can be "
            "told."
        )
    if names := summary["telling"]:
        score, its_error = summary["without_telling"] or (None, None)
        without = (
            "is not known"
            if score is None
            else f"would be {_with_error(summary, score, its_error)}"
        )
        found.append(
            f"{listed(names)} gives the label away. It stays, since the nodes to be predicted have "
            f"it too, as far as can be seen. Without it, {metric.title} {without}."
        )
    test, is_of_test = summary.get("test_score"), summary["query_nodes"] == summary["test_nodes"]
    if (
        is_of_test
        and None not in (expected, test)
        and metric.sign * (expected - test) > _FAR_BELOW * error
    ):
        found.append(
            f"the test nodes score {score_text(summary, test)}, far worse than was expected of "
            "them, so they differ from the others in a way that only their labels show."
        )
    failed = [row for row in summary["leaderboard"] if row["error"] and not row["epochs"]]
    if not networks(summary) and failed:
        found.append(
            f"no graph network is in this predictor, since all that were tried failed. Of the "
            f"{len(failed)}, {failed[0]['model']} gave: {failed[0]['error'].rstrip('.')}."
        )
    elif summary["ending"] == "budget" and all(
        row["is_baseline"] for row in summary["leaderboard"] if row["epochs"]
    ):
        found.append(
            "the time did not suffice for a graph network, so this predictor has only baselines."
        )
    found = [f"Warning: {sentence}" for sentence in found] + list(summary["unseen_classes"])
    return [*found, too_few_labels(summary["coverage"])] if summary["too_few_labels"] else found


def method(summary: Summary) -> list[str]:
    held_out, folds = f"{summary['held_out_nodes']:,}", summary["folds"]
    nodes = f"{held_out} validation nodes"
    if folds > 1:
        nodes = f"{held_out} labelled nodes, each held out in one of {folds} folds"
    crossed = score_text(summary, summary["cross_fitted_score"])
    sentences = [f"The ensemble scores {crossed} on {nodes}."]
    if allowance := summary.get("epoch_allowance"):
        allowed = score_text(summary, allowance)
        sentences.append(f"They chose each member's epoch, and {allowed} is allowed for that.")
    elif "epoch_allowance" not in summary:
        sentences.append("Each is scored with epochs and weights that were chosen without it.")
    sentences += [_KEPT_TOGETHER[kind] for kind in summary["kept_together"]]
    if summary["is_weighted"]:
        sentences.append(
            "The nodes to be predicted differ from those, so the estimate and the calibration "
            "count each held-out node by how much it is like them."
        )
    return [" ".join([*sentences, "± is one standard error."]), _use_of_labels(summary)]


def _use_of_labels(summary: Summary) -> str:
    if not summary["use_valid_labels"]:
        return "The validation labels served to choose and to calibrate, and no more."
    uses = {
        "as a mean over the folds' models": summary["folds"] > 1,
        f"by training {summary['refits']} of its members again": summary["refits"],
        "by spreading known labels over the graph": summary["reads_labels"],
    }
    if not (ways := [way for way, applies in uses.items() if applies]):
        return "There was no time to train again with the validation labels."
    return (
        f"The final predictor draws on the held-out labels too, {' and '.join(ways)}. So it may do "
        "somewhat better."
    )


def _nodes(summary: Summary) -> str:
    nodes, unlabelled = summary["query_nodes"], summary["unlabelled_nodes"]
    if not nodes:
        return "nodes like the labelled ones"
    kind = "unlabelled" if nodes == unlabelled else "test and unlabelled" if unlabelled else "test"
    return f"the {count(nodes, f'{kind} node')}"


def _with_error(summary: Summary, score: float, error: float | None) -> str:
    unit = " %" if metric_of(summary).higher_is_better else ""
    return f"{score_text(summary, score)} ± {score_text(summary, error)}{unit}"
