"""The evidence for a verdict, as sentences."""

from jgcn.diagnosis import rules
from jgcn.diagnosis.evidence import Evidence, Seeds
from jgcn.diagnosis.rules import Cause
from jgcn.training.objectives import METRICS


class OfData(str):
    """A sentence that holds whatever the model, and is shown once."""


class InTable(str):
    """A sentence whose figures the table of verdicts has."""


BECAUSE = {
    Cause.STOPPED_EARLY: "training ends too early",
    Cause.SEEDS_DIFFER: "only some seeds fit",
    Cause.NEIGHBOURS_MISLEAD: "mixing a node with its neighbours hides what its features say",
    Cause.CLASSES_LOST: "propagation loses the classes",
    Cause.TOO_SHALLOW: "what tells the classes apart lies further away",
    Cause.TOO_SHALLOW_TO_FIT: "what tells the classes apart lies further away",
    Cause.IGNORES_EDGES: "it makes little use of the edges",
    Cause.VALIDATION_IMPROVING: "training ends too early",
    Cause.MEMORISES: "it memorises its training nodes",
    Cause.BEHIND_REFERENCE: "what it learns of its training nodes holds less well on others",
    Cause.FITS_LATER: "it is slow to fit",
    Cause.EXPLODING_GRADIENTS: "its gradients explode",
    Cause.VANISHING_GRADIENTS: "its gradients vanish",
    Cause.CLASSES_FAINT: "propagation leaves too faint a signal",
    Cause.STILL_IMPROVING: "it is slow to fit",
    Cause.UNDER_FITS: "it cannot fit even its training nodes",
}


_UNJUDGED = {
    "link": "Not judged: whether a model memorises, since the edges of training are in the graph "
    "and those of validation are not; and whether direction or types would help.",
    "graph": "Not judged: over-smoothing, since pooling averages a graph's nodes anyway; and "
    "whether direction or types would help.",
}


def for_task(said: list[str], predicts: str) -> list[str]:
    """In the words of that task, and with what is not judged."""
    if predicts == "node":
        return said
    words = "training nodes", f"training {predicts}s"
    return [*(type(own)(own.replace(*words)) for own in said), OfData(_UNJUDGED[predicts])]


def reasons(cause: Cause, seeds: Seeds, e: Evidence | None, metric: str = "accuracy") -> list[str]:
    """What it costs, the scores, and then the facts that bear on the cause."""
    said = []
    if seeds.diverged:
        said.append(f"{seeds.diverged} of {seeds.planned} runs diverged: the loss was not finite.")
    if absent := seeds.planned - seeds.done - seeds.diverged:
        said.append(f"{absent} of {seeds.planned} runs failed or are missing.")
    if e is None or cause is Cause.DIVERGED:
        return said
    said.append(_cost(cause, e))
    said.append(
        InTable(
            f"It reaches {e.train_score:.1%} on training nodes and {e.valid_score:.1%} on "
            f"validation, where chance is {e.valid_chance:.1%} and {e.reference} has "
            f"{e.reference_score:.1%}."
        )
    )
    if not METRICS[metric].higher_is_better:
        said.append(
            InTable(
                f"Those are shares of a constant guess's {METRICS[metric].title} that are removed."
            )
        )
    said += _particulars(cause, e)
    if not rules.fits(e):
        said.append(_longer_run(e))
    if cause.verdict != rules.GOOD:
        said += _propagation(cause, e)
    if rules.relations_help(e):
        said.append(
            OfData(
                f"The edges' {e.relations} would help more than depth: a linear probe validates at "
                f"{e.relations_probe_score:.1%} with relations={e.relations}, and at no more than "
                f"{e.merged_probe_score:.1%} at any depth without."
            )
        )
    if rules.falls_short(e, max(e.valid_score, e.reference_score), e.deeper_probe_score):
        said.append(
            OfData(
                f"More depth may help beyond {e.depth}: a deeper probe validates at "
                f"{e.deeper_probe_score:.1%}."
            )
        )
    return said


def _cost(cause: Cause, e: Evidence) -> str:
    def points(score: float) -> str:
        return f"{100 * (score - e.valid_score):.1f} points"

    because = f", because {BECAUSE[cause]}" if cause in BECAUSE else ""
    if rules.is_behind_best_depth(e):
        against = f"against depth {e.best_depth}"
        return f"This depth costs you {points(e.best_depth_score)} {against}{because}."
    if rules.is_behind_best(e):
        return f"This model costs you {points(e.best_score)} against {e.best}{because}."
    if cause is Cause.STOPPED_EARLY:
        return f"It leaves {100 * (e.longer_valid_gain or 0):.1f} points unused{because}."
    if cause.verdict != rules.GOOD:
        return (
            "It is no better than chance, and nothing that was tried is clearly better than it. "
            "Check that the labels belong to their nodes."
        )
    if e.valid_score >= e.best_score:
        return "It is the best that we know on this graph."
    return (
        f"It is no worse than the best that we know on this graph: {e.best} is "
        f"{points(e.best_score)} ahead, and up to "
        f"{100 * e.best_noise:.1f} can be noise."
    )


def _particulars(cause: Cause, e: Evidence) -> list[str]:
    improving = e.late_progress >= rules.LATE_PROGRESS
    if cause is Cause.SEEDS_DIFFER:
        low, high = e.worst_seed_train_score, e.best_seed_train_score
        return [f"The seeds' training scores run from {low:.1%} to {high:.1%}."]
    if cause is Cause.IGNORES_EDGES:
        own, best = (100 * (gain or 0) for gain in (e.graph_gain, e.best_graph_gain))
        return [f"The edges are worth {own:.1f} points to it, and up to {best:.1f} to others."]
    if cause is Cause.VALIDATION_IMPROVING:
        return ["The validation loss was still falling when training ended."]
    if cause is Cause.STILL_IMPROVING or (cause is Cause.AS_GOOD and improving):
        return [f"{e.late_progress:.0%} of the loss's fall came in the last quarter of training."]
    said = []
    if cause is Cause.EXPLODING_GRADIENTS:
        said.append(
            f"The training loss peaked at {e.loss_peak:.3g} times that of a constant guess."
        )
    about_gradients = cause in (Cause.VANISHING_GRADIENTS, Cause.EXPLODING_GRADIENTS)
    if about_gradients and e.gradient_before is not None:
        said.append(
            f"The first weights' gradient is {e.gradient_before:.1e} before training, and "
            f"{e.gradient_after:.1e} after."
        )
    return said


def _longer_run(e: Evidence) -> str:
    if e.longer_epochs is None:
        return "No longer run was completed."
    short = rules.fits(e, e.longer_train_score) and rules.falls_short(
        e, e.longer_valid_score or 0.0, e.reference_score
    )
    return (
        f"With {e.longer_epochs} epochs, one seed reaches {e.longer_train_score:.1%} on training "
        f"nodes and {e.longer_valid_score:.1%} on validation"
        f"{': it fits then, but over-fits' * short}."
    )


def _propagation(cause: Cause, e: Evidence) -> list[str]:
    if cause is Cause.NEIGHBOURS_MISLEAD:
        return [
            OfData(
                f"A linear probe validates at {e.features_probe_score:.1%} on the features "
                f"alone, and at no more than {e.graph_probe_score:.1%} after any propagation."
            )
        ]
    said: list[str] = [
        OfData(
            f"A linear probe validates at {e.probe_score:.1%} on propagation alone to depth "
            f"{e.depth}, and at {e.shallower_probe_score:.1%} with fewer steps."
        )
    ]
    if cause.verdict == rules.OVER_SMOOTHED:
        said.append(
            f"The propagated rows differ by {e.probe_spread:.0e} of their length, and neighbours' "
            "outputs respond to the features alike."
        )
    elif rules.propagation_blurs(e) and (e.roughness or 0) >= rules.SMOOTH:
        said.append("But this model's outputs still tell neighbours apart.")
    return said
