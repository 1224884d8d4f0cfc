"""Exact sums. Their peers round at every step, so a ratio is what exactness costs."""

from functools import partial
from typing import Any

import numpy as np

import fastidx as fx

from .common import Work, with_torch

PATTERNS = ("normal", "ties", "cancelling", "wide", "subnormal", "overflowing")


def addends(sums: int, length: int, pattern: str, dtype: str) -> Any:
    """A row of values for each sum. The patterns but the first are hard to sum exactly."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    a = rng.standard_normal((sums, length), np.float32 if info.bits < 64 else float).astype(dtype)
    if pattern in ("ties", "cancelling", "wide"):
        a = np.ldexp(a, rng.integers(info.minexp + 4, info.maxexp - 4, a.shape, np.int32))
    if pattern in ("ties", "cancelling"):
        a[:, length - length // 2 :] = -a[:, : length // 2]
    if pattern == "ties":
        a[:, 0], a[:, length - length // 2] = 1, info.eps / 2
    if pattern == "subnormal":
        a *= info.smallest_normal / 8
    if pattern == "overflowing":
        a = np.copysign(info.max / (1 + np.abs(a) / 8), a)
    return a


def exact_sum(
    n: int,
    op: str = "sum",
    length: int = 0,
    axis: int = 1,
    pattern: str = "normal",
    dtype: str = "f8",
    method: str = "exact",
) -> Work:
    """`length` is that of each sum, or 0 for one of all the values."""
    a = addends(max(n // length, 1) if length else 1, length or n, pattern, dtype)
    a = a if axis else np.ascontiguousarray(a.T)
    peers = {
        "NumPy": lambda np: partial(getattr(np, op), a, axis),
        "PyTorch": with_torch(lambda torch, a: getattr(a, op)(axis), a),
    }
    return Work(partial(getattr(fx, op), a, axis, method=method), a.nbytes, peers)


def exact_groups(
    n: int, op: str = "sum", size: float = 1000, pattern: str = "normal", method: str = "exact"
) -> Work:
    """A `size` below 1 is a share of n."""
    size = max(int(size if size > 1 else size * n), 1)
    order = np.random.default_rng(1).permutation(max(n // size, 1) * size)
    values = addends(size, len(order) // size, pattern, "f8").ravel()[order]
    labels = order // (len(order) // size)

    def by_torch(torch: Any, labels: Any, values: Any) -> Any:
        return values.new_zeros(size).scatter_add_(0, labels, values)

    peers = {
        "NumPy": lambda np: partial(np.bincount, labels, values, size),
        "groupies": lambda m: partial(m.aggregate_nb, labels, values, size=size),
        "PyTorch": with_torch(by_torch, labels, values),
    }
    ours = partial(fx.group_reduce, values, labels, op, size=size, method=method)
    return Work(ours, 16 * len(order), peers if op == "sum" else {})
