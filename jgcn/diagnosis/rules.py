"""From evidence to a verdict: a pure function. `docs/reference/verdicts.md` has it in words.

Scores are compared as skill, which is 0 at chance and 1 when perfect, so that one set of thresholds
serves every metric and every number of classes.
"""

import enum
import math

from jgcn.diagnosis.evidence import Evidence, Seeds
from jgcn.results.noise import share_noise

GOOD, OVER_SMOOTHED, UNDER_TRAINED = "fits and generalises", "over-smoothed", "under-trained"
OVER_FITTING, IGNORES_GRAPH, UNCLEAR = "over-fitting", "ignores the graph", "unclear"

FIT = 0.9  # The training skill that counts as a fit.
HALF = 0.5  # Of a skill or a lead: less than this share is "most of it lost".
BEHIND = 0.1  # The share of a reference's lead over chance that may be missed.
LATE_PROGRESS = 0.1  # A loss that falls at a steady rate has 0.25.
VANISHING, DEAD, EXPLODING = 1e-7, 1e-10, 1e2  # Adam's steps shrink as gradients near 1e-8.
LOSS_PEAK = 10.0
SMOOTH = 5e-3  # Roughness: an angle of about 6° between neighbours.
MIXES = 0.9  # Roughness too: a model that ignores the graph has 1.
FAINT, ERASED = 1e-2, 1e-6  # Spreads. The second is about ten times float32's rounding.


class Cause(enum.Enum):
    """The rules, in the order in which they are tried."""

    DIVERGED = "diverged"
    NO_RUNS = "no finished run"
    STOPPED_EARLY = "longer training validates better"
    SOUND = "validates as well as the reference"
    AS_GOOD = "no worse than the best known"
    SEEDS_DIFFER = "only some seeds fit"
    NEIGHBOURS_MISLEAD = "the features alone do better"
    CLASSES_LOST = "propagation loses the classes"
    TOO_SHALLOW = "too few hops to generalise"
    TOO_SHALLOW_TO_FIT = "too few hops to fit"
    IGNORES_EDGES = "it scores about the same without edges"
    VALIDATION_IMPROVING = "validation loss still falling"
    MEMORISES = "most of the fit is lost on validation"
    BEHIND_REFERENCE = "fits, but validates below the reference"
    FITS_LATER = "longer training fits"
    EXPLODING_GRADIENTS = "exploding gradients"
    VANISHING_GRADIENTS = "vanishing gradients"
    CLASSES_FAINT = "propagation leaves too faint a signal"
    STILL_IMPROVING = "training loss still falling"
    UNDER_FITS = "it cannot fit its training nodes"
    UNEXPLAINED = "no rule applies"

    @property
    def verdict(self) -> str:
        return _VERDICTS.get(self, UNDER_TRAINED)


_VERDICTS = {
    Cause.SOUND: GOOD,
    Cause.AS_GOOD: GOOD,
    Cause.TOO_SHALLOW: OVER_FITTING,
    Cause.NEIGHBOURS_MISLEAD: OVER_SMOOTHED,
    Cause.CLASSES_LOST: OVER_SMOOTHED,
    Cause.CLASSES_FAINT: OVER_SMOOTHED,
    Cause.MEMORISES: OVER_FITTING,
    Cause.BEHIND_REFERENCE: OVER_FITTING,
    Cause.IGNORES_EDGES: IGNORES_GRAPH,
    Cause.NO_RUNS: UNCLEAR,
    Cause.UNEXPLAINED: UNCLEAR,
}


# By what is predicted, the causes for which there is no evidence.
UNJUDGED = {
    "node": (),
    "link": (Cause.MEMORISES,),
    "graph": (Cause.NEIGHBOURS_MISLEAD, Cause.CLASSES_LOST, Cause.CLASSES_FAINT),
}


def judge(seeds: Seeds, e: Evidence | None, predicts: str = "node") -> Cause:
    """Returns the first rule that applies. There is no evidence if no run finished."""
    if mostly_diverged(seeds):
        return Cause.DIVERGED
    if e is None:
        return Cause.NO_RUNS
    train, valid = skill(e.train_score, e.train_chance), skill(e.valid_score, e.valid_chance)
    fitted, fits_later = fits(e), fits(e, e.longer_train_score or 0.0)
    learned, behind = _above_chance(e, e.valid_score), is_behind_best(e)
    keeps_up = learned and not behind
    # The training nodes are others than the validation nodes, so these scores cannot be paired.
    middle = (e.train_score + e.best_score) / 2
    beyond_best = e.train_score - e.best_score > math.sqrt(2) * _noise(e, middle)
    memorises = train >= HALF and valid < HALF * train
    improving = e.late_progress >= LATE_PROGRESS
    settled = fitted or e.longer_epochs is not None or not improving
    mixes = e.roughness is not None and e.roughness < MIXES
    smooth = e.roughness is not None and e.roughness < SMOOTH
    worst_seed = skill(e.worst_seed_train_score, e.train_chance)

    rules = {
        Cause.STOPPED_EARLY: longer_validates_better(e),
        Cause.SOUND: keeps_up and train >= HALF and settled and not memorises,
        Cause.AS_GOOD: keeps_up,
        Cause.SEEDS_DIFFER: fits(e, e.best_seed_train_score) and worst_seed < HALF,
        Cause.NEIGHBOURS_MISLEAD: mixes and _features_alone_do_better(e),
        Cause.CLASSES_LOST: smooth and not fits_later and _propagation_explains(e),
        Cause.TOO_SHALLOW: beyond_best and _only_deeper_does_better(e),
        Cause.TOO_SHALLOW_TO_FIT: _only_deeper_does_better(e),
        Cause.IGNORES_EDGES: learned and _ignores_the_graph(e),
        Cause.VALIDATION_IMPROVING: fitted and learned and e.valid_still_falling,
        Cause.MEMORISES: memorises,
        Cause.BEHIND_REFERENCE: behind and (fitted or beyond_best),
        Cause.FITS_LATER: fits_later,
        Cause.EXPLODING_GRADIENTS: not fitted and _exploding(e),
        Cause.VANISHING_GRADIENTS: not fitted and _vanishing(e),
        Cause.CLASSES_FAINT: not fitted and smooth and e.probe_spread < FAINT,
        Cause.STILL_IMPROVING: not fitted and improving,
        Cause.UNDER_FITS: behind,
    }
    found = (cause for cause in rules if rules[cause] and cause not in UNJUDGED[predicts])
    return next(found, Cause.UNEXPLAINED)


def mostly_diverged(seeds: Seeds) -> bool:
    return seeds.diverged >= max(seeds.done, 1)


def skill(score: float, chance: float) -> float:
    """0 at chance and 1 when perfect. Where chance is perfect, there is nothing to learn."""
    return (score - chance) / (1 - chance) if chance < 1 else 0.0


def fits(e: Evidence, train_score: float | None = None) -> bool:
    return skill(e.train_score if train_score is None else train_score, e.train_chance) >= FIT


def propagation_blurs(e: Evidence) -> bool:
    """Whether PᴸX separates the classes clearly worse than fewer steps do."""
    shallower = e.shallower_probe_score
    return _above_chance(e, shallower) and falls_short(e, e.probe_score, shallower)


def is_behind_best(e: Evidence) -> bool:
    return e.best_score - e.valid_score > e.best_noise


def is_behind_best_depth(e: Evidence) -> bool:
    return e.best_depth_score - e.valid_score > e.best_depth_noise


def _features_alone_do_better(e: Evidence) -> bool:
    """Than any propagation of them, and than this variant at any depth."""
    return e.features_probe_score - max(e.graph_probe_score, e.best_depth_score) > e.features_noise


def _ignores_the_graph(e: Evidence) -> bool:
    """Whether it has what the features give, and lacks most of what the edges give to others."""
    if e.edgeless_score is None or e.graph_gain is None or e.best_graph_gain is None:
        return False
    explains = e.best_graph_gain - e.graph_gain > HALF * (e.best_score - e.valid_score)
    has_features = not falls_short(e, e.valid_score, e.features_probe_score)
    return abs(e.graph_gain) < HALF * e.best_graph_gain and explains and has_features


def _only_deeper_does_better(e: Evidence) -> bool:
    """Further hops must explain most of the shortfall, and not just tip it over the noise."""
    deeper = max(e.deeper_probe_score, e.best_depth_score if e.best_depth > e.depth else 0)
    explains = deeper - e.reference_score > HALF * (deeper - e.valid_score)
    keeps_up = not e.reference_score - e.valid_score > e.reference_noise
    return deeper - e.valid_score > e.deeper_noise and keeps_up and explains


def _noise(e: Evidence, score: float) -> float:
    """Regression, whose chance is 0, gets the most."""
    return share_noise(score if e.valid_chance else 0.5, e.valid_nodes)


def _above_chance(e: Evidence, score: float) -> bool:
    return score - e.valid_chance > _noise(e, e.valid_chance)


def falls_short(e: Evidence, score: float, reference: float) -> bool:
    allowed = max(BEHIND * (reference - e.valid_chance), _noise(e, (score + reference) / 2))
    return reference - score > allowed


def longer_validates_better(e: Evidence) -> bool:
    """Clearly, and by enough to explain most of what the model costs."""
    if e.longer_valid_score is None or e.longer_valid_gain is None:
        return False
    gains = e.longer_valid_gain > max(e.longer_noise or 0, HALF * (e.best_score - e.valid_score))
    return gains and _above_chance(e, e.longer_valid_score)


def _propagation_explains(e: Evidence) -> bool:
    """Whether PᴸX has lost the classes, or has lost as much of them as the model has."""
    if falls_short(e, e.probe_score, e.valid_score):
        return False  # The model finds more than the probe, so the probe is not its limit.
    if e.probe_spread < ERASED:
        return True
    lead, shallower_lead = (s - e.valid_chance for s in (e.probe_score, e.shallower_probe_score))
    reaches_probe = not falls_short(e, e.valid_score, e.probe_score)
    return propagation_blurs(e) and (lead < HALF * shallower_lead or reaches_probe)


def _exploding(e: Evidence) -> bool:
    gradients = [g for g in (e.gradient_before, e.gradient_after) if g is not None]
    peaks = e.loss_peak > LOSS_PEAK and not any(g < VANISHING for g in gradients[:1])
    return peaks or any(not g < EXPLODING for g in gradients)


def _vanishing(e: Evidence) -> bool:
    """A gradient that starts small and recovers is no cause."""
    if e.gradient_before is None or e.gradient_after is None:
        return False
    return e.gradient_after < (VANISHING if e.gradient_before < VANISHING else DEAD)


def relations_help(e: Evidence | None) -> bool:
    """Whether keeping direction or types apart brings a probe clearly more than any depth does."""
    if e is None or e.relations_probe_score is None or e.merged_probe_score is None:
        return False
    return e.relations_probe_score - e.merged_probe_score > (e.relations_noise or 0)
