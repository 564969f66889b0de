"""The theory of Cong, Ramezani and Mahdavi (NeurIPS 2021) as functions.

`docs/reference/theory.md` gives the formulas.
"""

from jgcn.theory.bounds import (
    BoundConstants,
    bound_constants,
    generalization_bound,
    stability_bound,
)
from jgcn.theory.contraction import contraction_rate, subspace_bound
from jgcn.theory.convergence import convergence_bound, measure_convergence
from jgcn.theory.expressiveness import (
    accuracy_ceiling,
    color_refinement,
    distinct_embeddings,
    tree_count_bound,
)
from jgcn.theory.geometry import (
    class_distances,
    effective_rank,
    mean_average_distance,
    numerical_rank,
)
from jgcn.theory.layers import layer_expressiveness, layer_measures
from jgcn.theory.measures import MEASURES
from jgcn.theory.spectrum import lambda_l
from jgcn.theory.stability import measure_stability, theorem_stability
from jgcn.theory.subspace import dirichlet_energy, smooth_subspace, subspace_distance
from jgcn.theory.theorem_model import TheoremModel
from jgcn.theory.weights import gordon_bound, gradient_norms, lambda_w

__all__ = [
    "MEASURES",
    "BoundConstants",
    "TheoremModel",
    "accuracy_ceiling",
    "bound_constants",
    "class_distances",
    "color_refinement",
    "contraction_rate",
    "convergence_bound",
    "dirichlet_energy",
    "distinct_embeddings",
    "effective_rank",
    "generalization_bound",
    "gordon_bound",
    "gradient_norms",
    "lambda_l",
    "lambda_w",
    "layer_expressiveness",
    "layer_measures",
    "mean_average_distance",
    "measure_convergence",
    "measure_stability",
    "numerical_rank",
    "smooth_subspace",
    "stability_bound",
    "subspace_bound",
    "subspace_distance",
    "theorem_stability",
    "tree_count_bound",
]
