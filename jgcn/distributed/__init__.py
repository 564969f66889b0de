"""Devices, hosts, the placement of data on them, and targets that are only compiled for."""
