"""The evidence for a verdict, and what to try next, as sentences."""

from collections.abc import Sequence

from jgcn.data.options import UNEVEN_SCALE
from jgcn.diagnosis import rules
from jgcn.diagnosis.evidence import Evidence, Seeds
from jgcn.diagnosis.rules import Cause
from jgcn.training.objectives import METRICS

_SHORTCUT = "a model with a path around the layers (resgcn, gcnii, dgcn)"
_LESS_SMOOTHING = (
    "Use fewer layers, or a model that keeps its early hops (appnp, gcnii, dgcn, jknet). More "
    "epochs are unlikely to help."
)
_LONGER = "Raise --epochs, and --patience if it is set."

ADVICE = {
    Cause.DIVERGED: "Lower --learning_rate, or normalise: --normalize_features, --family=ogb.",
    Cause.NO_RUNS: "Run the sweep to its end, and mend any error that runs.csv shows.",
    Cause.STOPPED_EARLY: _LONGER,
    Cause.SEEDS_DIFFER: f"Try batch norm (--family=ogb), a larger --width, or {_SHORTCUT}.",
    Cause.SOUND: "Nothing needs mending. Of depths that validate alike, the smallest is cheapest.",
    Cause.CLASSES_LOST: _LESS_SMOOTHING,
    Cause.VALIDATION_IMPROVING: _LONGER,
    Cause.MEMORISES: "Raise --weight_decay or --dropout, lower --width, or label more nodes. If no "
    "model beats chance, check that the labels belong to their nodes.",
    Cause.BEHIND_REFERENCE: "Raise --weight_decay, --dropout or --drop_edge_rate, use fewer "
    "layers, or a model that keeps propagation apart from its weights (appnp, dgcn).",
    Cause.FITS_LATER: f"{_LONGER} Then diagnose again: a fit need not generalise.",
    Cause.EXPLODING_GRADIENTS: "Lower --learning_rate, or normalise: --normalize_features, "
    "--family=ogb, --pair_norm=pn.",
    Cause.VANISHING_GRADIENTS: f"Try batch norm (--family=ogb), {_SHORTCUT}, or fewer layers.",
    Cause.CLASSES_FAINT: _LESS_SMOOTHING,
    Cause.STILL_IMPROVING: "Raise --learning_rate or --epochs.",
    Cause.UNEXPLAINED: "Try a larger --width, less --dropout and --weight_decay, and another "
    "--learning_rate. Compare with mlp, and use more validation nodes if there are few.",
}


def advice(cause: Cause, notes: Sequence[str], can_learn: bool = True) -> str:
    """Uneven features can pass for any fault, and no setting of the model mends them."""
    if not can_learn and cause is not Cause.SOUND:
        return "It has no parameters. Try another depth or propagation_weight, or another model."
    uneven = any(note.startswith(UNEVEN_SCALE) for note in notes)
    if uneven and cause is not Cause.NO_RUNS:
        return (
            "The features are of very uneven scale, which can hide what the small ones say. Add "
            "--scale_features=standard, and diagnose again."
        )
    return ADVICE[cause]


def reasons(cause: Cause, seeds: Seeds, e: Evidence | None, metric: str = "accuracy") -> list[str]:
    """The scores, then the facts that bear on the cause."""
    said = []
    if seeds.diverged:
        said.append(f"{seeds.diverged} of {seeds.planned} runs diverged: the loss was not finite.")
    if absent := seeds.planned - seeds.done - seeds.diverged:
        said.append(f"{absent} of {seeds.planned} runs failed or are missing.")
    if e is None or cause is Cause.DIVERGED:
        return said
    said.append(
        f"It reaches {e.train_score:.1%} on training nodes and {e.valid_score:.1%} on validation, "
        f"where chance is {e.valid_chance:.1%} and {e.reference} has {e.reference_score:.1%}."
    )
    if not METRICS[metric].higher_is_better:
        said.append(
            f"Those are shares of a blind guess's {METRICS[metric].title} that are removed."
        )
    said += _particulars(cause, e)
    if not rules.fits(e):
        said.append(_longer_run(e))
    if cause.verdict != rules.GOOD:
        said += _propagation(cause, e)
    if rules.falls_short(e, max(e.valid_score, e.reference_score), e.deeper_probe_score):
        said.append(f"More depth may help: a deeper probe validates at {e.deeper_probe_score:.1%}.")
    return said


def _particulars(cause: Cause, e: Evidence) -> list[str]:
    if cause is Cause.SEEDS_DIFFER:
        low, high = e.worst_seed_train_score, e.best_seed_train_score
        return [f"The seeds' training scores run from {low:.1%} to {high:.1%}."]
    if cause is Cause.VALIDATION_IMPROVING:
        return ["The validation loss was still falling when training ended."]
    if cause is Cause.STILL_IMPROVING:
        return [f"{e.late_progress:.0%} of the loss's fall came in the last quarter of training."]
    said = []
    if cause is Cause.EXPLODING_GRADIENTS:
        said.append(f"The training loss peaked at {e.loss_peak:.3g} times that of a blind guess.")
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
    said = [
        f"A linear probe validates at {e.probe_score:.1%} on propagation alone to this depth, and "
        f"at {e.shallower_probe_score:.1%} with fewer steps."
    ]
    if cause.verdict == rules.OVER_SMOOTHED:
        said.append(
            f"The propagated rows differ by {e.probe_spread:.0e} of their length, and neighbours' "
            "outputs respond to the features alike."
        )
    elif rules.propagation_blurs(e) and (e.roughness or 0) >= rules.SMOOTH:
        said.append("But this model's outputs still tell neighbours apart.")
    return said
