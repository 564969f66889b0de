"""Millions of nodes and a thousand layers."""
