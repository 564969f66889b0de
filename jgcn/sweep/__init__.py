"""From a grid of runs to a plan, and the `Runner` that trains it."""
