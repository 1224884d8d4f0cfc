"""Gradient rules, and what makes the arrays of PyTorch, JAX and Dask work with fastidx."""
