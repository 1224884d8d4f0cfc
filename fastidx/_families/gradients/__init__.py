"""Gradients, for NumPy, CuPy, PyTorch and JAX alike.

The rules are made of fastidx's own primitives and elementwise arithmetic, without a branch on any
value. So a framework can trace them, and differentiate them again.
"""
