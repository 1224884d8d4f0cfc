"""Scans, and reductions over ranges that may overlap."""
