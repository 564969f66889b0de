"""The sizes of a model's kernels and of their gradients."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jgcn.models.inspection import layer_kernels
from jgcn.theory._checks import require_positive
from jgcn.theory._scaling import frobenius, spectral_norm
from jgcn.theory.layers import map_layers


def lambda_w(params: Mapping[str, Any], model: Any = None) -> jax.Array:
    """‖W_ℓ‖₂ of each graph layer's kernel, as [layers]. The paper's λ_W is their maximum.

    The stem and the head are left out, so the result is empty for APPNP and SGC. Pass the `model`
    if it declares `parameter_roles`.
    """
    kernels = layer_kernels(params.get("params", params), model)
    return map_layers(spectral_norm, kernels) if kernels else jnp.zeros(0)


def gradient_norms(gradients: Mapping[str, Any], model: Any = None) -> jax.Array:
    """‖∂loss/∂W_ℓ‖_F for the kernels of `lambda_w`, as [layers], from the parameters' gradient."""
    kernels = layer_kernels(gradients.get("params", gradients), model)
    return map_layers(frobenius, kernels) if kernels else jnp.zeros(0)


def gordon_bound(n_in: ArrayLike, n_out: ArrayLike, variance: ArrayLike | None = None) -> jax.Array:
    """E‖W‖₂ ≤ √variance·(√n_in + √n_out), for W of shape [n_in, n_out] with i.i.d. normal entries.

    The default variance, 1/n_in, gives the paper's 1 + √(n_out/n_in). Our models' default
    initialisation is uniform with variance 1/(3·n_in), for which this is the limit at large sizes.

    >>> print(gordon_bound(64, 64))
    2.0
    """
    require_positive(n_in=n_in, n_out=n_out)
    if variance is None:
        return 1 + jnp.sqrt(jnp.divide(n_out, n_in))
    require_positive(variance=variance)
    return jnp.sqrt(variance) * (jnp.sqrt(n_in) + jnp.sqrt(n_out))
