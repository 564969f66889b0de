"""The contestants. Each runs in a process of its own, and the peers never import jgcn."""
