"""Dot products and matrix products."""
