"""PyTorch, JAX and Dask. Each adapter works from checked calls, and is loaded on first use."""
