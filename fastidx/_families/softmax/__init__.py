"""Softmax by group and by segment."""
