"""The C++ kernels for CPUs. Each has a twin in plain JAX, which every other platform runs."""
