"""Benchmarks; docs/performance.md has the commands."""
