"""Reductions over axes, groups and segments."""

import math
from functools import partial
from typing import Any

import numpy as np

import fastidx as fx

from .common import Work, data, indices, with_jax, with_torch


def reduce(
    n: int, op: str = "sum", width: int = 2000, axis: Any = 1, dtype: str = "f4", layout: str = "C"
) -> Work:
    a = data((max(n // width, 1), width), dtype, layout)
    a = 1 + a / n if op == "prod" else a
    skipping = op if op.startswith("nan") else "nan" + op
    keywords = {"ddof": 0} if op in ("var", "std") else {}
    peers = {
        "NumPy": lambda np: partial(getattr(np, op), a, axis),
        "PyTorch": with_torch(
            lambda torch, a: getattr(torch, "amax" if op == "max" else op)(a, axis), a
        ),
        "JAX": lambda jax: with_jax(partial(getattr(jax.numpy, op), axis=axis), a)(jax),
    }
    if dtype in ("f4", "f8"):
        peers |= dict.fromkeys(
            ("bottleneck", "numbagg"),
            lambda module: partial(getattr(module, skipping), a, axis=axis, **keywords),
        )
    if op == "std" and axis is None:
        peers["OpenCV"] = lambda cv2: partial(cv2.meanStdDev, a)
    if op == "sum" and dtype == "u1":
        peers["OpenCV"] = lambda cv2: partial(cv2.reduce, a, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S)
    return Work(partial(getattr(fx, op), a, axis), a.nbytes, peers)


def reduce_stack(
    n: int, op: str = "sum", axis: Any = 1, dtype: str = "f4", layout: str = "C", last: int = 50
) -> Work:
    """An array of three axes."""
    side = max(math.isqrt(n // last), 1)
    a = data((side, side, last), dtype, layout)
    peers = {
        "NumPy": lambda np: partial(getattr(np, op), a, axis),
        "PyTorch": with_torch(
            lambda torch, a: getattr(torch, "amax" if op == "max" else op)(a, axis), a
        ),
    }
    return Work(partial(getattr(fx, op), a, axis), a.nbytes, peers)


def count(n: int, dtype: str = "u1", spread: str = "uniform") -> Work:
    """How often each value of a narrow type occurs."""
    size = 256 ** np.dtype(dtype).itemsize
    a = indices(size, (max(n // 2000, 1), 2000), spread, dtype)
    return Work(
        partial(fx.group_reduce, 1, a, "count", size=size),
        a.nbytes,
        {
            "NumPy": lambda np: partial(np.bincount, a.ravel(), minlength=size),
            "OpenCV": lambda cv2: partial(cv2.calcHist, [a], [0], None, [size], [0, size]),
        },
    )


def vecdot(n: int, width: int = 64) -> Work:
    a, b = (data((max(n // width, 1), width)) for _ in range(2))
    return Work(
        partial(fx.vecdot, a, b),
        2 * a.nbytes,
        {
            "NumPy": lambda np: partial(np.vecdot, a, b),
            "PyTorch": with_torch(lambda torch, a, b: torch.linalg.vecdot(a, b), a, b),
        },
    )


def groups(n: int, op: str = "sum", size: float = 1000, spread: str = "uniform") -> Work:
    count = max(int(size * n), 1) if isinstance(size, float) else size
    values, labels = data(n, "f8"), indices(count, n, spread)
    keywords = {"num_labels": count} | ({"ddof": 0} if op == "var" else {})
    peers = {"numbagg": lambda m: partial(getattr(m, "group_nan" + op), values, labels, **keywords)}
    peers["groupies"] = lambda m: partial(m.aggregate_nb, labels, values, op, size=count)
    if op == "sum":
        peers["NumPy"] = lambda np: partial(np.bincount, labels, values, count)
        peers["JAX"] = lambda jax: with_jax(
            partial(jax.ops.segment_sum, num_segments=count), values, labels
        )(jax)
    return Work(partial(fx.group_reduce, values, labels, op, size=count), 2 * values.nbytes, peers)


def segments(n: int, length: int = 10, width: int = 64) -> Work:
    rows = data((max(n // width, 2), width)).squeeze()
    offsets = np.unique(np.r_[0, indices(len(rows), len(rows) // length), len(rows)])

    def as_bags(torch: Any, rows: Any, offsets: Any, entries: Any) -> Any:
        table = rows.reshape(len(rows), -1)
        return torch.nn.functional.embedding_bag(entries, table, offsets[:-1], mode="sum")

    return Work(
        partial(fx.segment_reduce, rows, offsets),
        rows.nbytes + rows.nbytes // length,
        {
            "NumPy": lambda np: partial(np.add.reduceat, rows, offsets[:-1]),
            "PyTorch": with_torch(as_bags, rows, offsets, np.arange(len(rows))),
        },
    )


def softmax(n: int, size: float = 0.1) -> Work:
    count = max(int(size * n), 1)
    values, labels = data(n), indices(count, n)

    def in_numpy() -> Any:
        peaks = np.full(count, -np.inf, np.float32)
        np.maximum.at(peaks, labels, values)
        terms = np.exp(values - peaks[labels])
        return terms / np.bincount(labels, terms, count)[labels]

    ours = partial(fx.group_softmax, values, labels, size=count)
    return Work(ours, labels.nbytes + 2 * values.nbytes, {"NumPy": lambda np: in_numpy})
