"""A run's identity, the result folder, checkpoints, and tables of runs."""
