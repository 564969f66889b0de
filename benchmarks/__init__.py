"""Speed and memory, beside PyG, tuned PyTorch and textbook JAX. See `docs/measurements.md`."""
