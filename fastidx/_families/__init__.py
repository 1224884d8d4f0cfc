"""A folder for each family: its checks, the steps around its kernels, and its gradient."""
