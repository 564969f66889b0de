"""From a grid of runs to a plan, its execution, and the result folder."""
