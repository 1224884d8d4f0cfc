"""Scatters, and so also reductions by group."""
