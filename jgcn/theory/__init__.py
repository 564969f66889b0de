"""The theory of Cong, Ramezani and Mahdavi (NeurIPS 2021), as functions."""

from jgcn.theory.spectrum import lambda_l
from jgcn.theory.subspace import Subspace, dirichlet_energy, smooth_subspace, subspace_distance

__all__ = ["Subspace", "dirichlet_energy", "lambda_l", "smooth_subspace", "subspace_distance"]
