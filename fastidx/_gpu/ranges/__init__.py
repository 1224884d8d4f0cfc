"""Reductions over ranges that may overlap: those with `stops`, and windows by key or by time."""
