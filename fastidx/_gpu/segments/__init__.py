"""Reductions of segments, plans and sorted scatters."""
