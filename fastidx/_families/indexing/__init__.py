"""Gather, scatter and indexed views."""
