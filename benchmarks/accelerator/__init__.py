"""`python -m benchmarks accelerator`: checks and times one device, with no network and no data."""
