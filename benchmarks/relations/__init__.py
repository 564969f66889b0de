"""Graphs with direction, types, edge columns and time."""
