"""Ranks, the top few and shifts: each value beside the others of its line, or of its group."""
