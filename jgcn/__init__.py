"""Deep graph convolutional networks in JAX."""
