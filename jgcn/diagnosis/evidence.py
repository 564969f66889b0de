"""All that the rules may know of one model at one depth. Nothing in it comes from a test node."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evidence:
    """Scores are means over the finished seeds. None marks what was not measured.

    Attributes:
        depth: L.
        train_score: the highest of any epoch.
        worst_seed_train_score: the same, of the seed that fits worst.
        best_seed_train_score: and of the one that fits best.
        valid_score: at the selected epoch.
        train_chance: the score of the best guess that ignores the nodes.
        valid_chance: likewise.
        valid_nodes: how many there are.
        late_progress: the share of the training loss's whole fall that came in the last quarter of
            the epochs. It is the longer run's, if there is one.
        valid_still_falling: whether most seeds' lowest validation loss is in their last tenth.
        loss_peak: the highest training loss, over that of a uniform guess.
        gradient_before: the root mean square gradient of the first weights that the features meet,
            at initialisation; the median over seeds.
        gradient_after: the same at the selected epoch.
        roughness: the mean cosine distance between neighbours in how their outputs respond to
            noise on the features; the larger of its values before and after training.
        probe_score: the validation score of a linear classifier on PᴸX.
        shallower_probe_score: the best such score with fewer steps, 0 included.
        deeper_probe_score: the best with more steps.
        features_probe_score: with no step, on the features alone.
        graph_probe_score: the best with any other number of steps.
        probe_spread: how far the rows of PᴸX lie from their middle, over their length.
        reference_score: the best validation score of a probe with at most L steps, or of this model
            at a smaller depth.
        reference: which that is, in words.
        best_score: the best validation score of the sweep, or of a probe within its depths.
        best: which that is, in words.
        best_depth: the depth at which this variant validates best.
        best_depth_score: its validation score there.
        longer_epochs: the epochs of the longer run, which repeats one seed.
        longer_train_score: its highest training score.
        longer_valid_score: its validation score.
        longer_valid_gain: that, less the same seed's validation score in the shorter run.
        best_noise: how much of the best's lead over this model can be noise, from `noise.compare`.
        best_depth_noise: the same of the best depth's lead,
        reference_noise: of the reference's,
        deeper_noise: of that of the better of the deeper probe and a greater best depth,
        features_noise: of the lead of the features' probe over the other probes and the best depth,
        longer_noise: and of `longer_valid_gain`.
        edgeless_score: the validation score of the trained model on the graph without its edges.
        graph_gain: how much better it validates with them.
        best_graph_gain: the greatest of any row that validates better, or of the probes.
        relations: "direction" or "types", if P merges those.
        relations_probe_score: the validation score of a linear probe that keeps them apart.
        merged_probe_score: the best of a like probe that does not, and of those on PᵏX at any k.
        relations_noise: how much of the lead of the one over the other can be noise.
    """

    depth: int
    train_score: float
    worst_seed_train_score: float
    best_seed_train_score: float
    valid_score: float
    train_chance: float
    valid_chance: float
    valid_nodes: int
    late_progress: float
    valid_still_falling: bool
    loss_peak: float
    gradient_before: float | None = None
    gradient_after: float | None = None
    roughness: float | None = None
    probe_score: float
    shallower_probe_score: float
    deeper_probe_score: float
    features_probe_score: float
    graph_probe_score: float
    probe_spread: float
    reference_score: float
    reference: str
    best_score: float
    best: str
    best_depth: int
    best_depth_score: float
    best_noise: float
    best_depth_noise: float
    reference_noise: float
    deeper_noise: float
    features_noise: float
    longer_epochs: int | None = None
    longer_train_score: float | None = None
    longer_valid_score: float | None = None
    longer_valid_gain: float | None = None
    longer_noise: float | None = None
    edgeless_score: float | None = None
    graph_gain: float | None = None
    best_graph_gain: float | None = None
    relations: str | None = None
    relations_probe_score: float | None = None
    merged_probe_score: float | None = None
    relations_noise: float | None = None


@dataclasses.dataclass(frozen=True)
class Seeds:
    """How a configuration's runs ended. The rest failed, or have not been trained."""

    planned: int
    done: int
    diverged: int
