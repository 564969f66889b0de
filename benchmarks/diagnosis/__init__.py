"""Measures the diagnosis itself."""
