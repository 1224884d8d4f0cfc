"""A file for each family: its checks, and the steps around the kernels that both backends share."""
