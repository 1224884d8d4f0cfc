"""Reductions over axes, and their stored states."""
