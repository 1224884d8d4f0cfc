"""Indices on the device: their checks, and the cells that they point to."""
