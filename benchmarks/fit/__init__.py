"""How good `jgcn fit` is, and the trials that its portfolio is chosen from."""
