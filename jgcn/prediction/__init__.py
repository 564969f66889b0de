"""Loading trained runs, and applying them to a graph."""
