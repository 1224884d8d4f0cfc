"""Copies: through an index, under a mask, or to another type."""
