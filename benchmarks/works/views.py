"""Rows that are read through an indexed view."""

from functools import partial
from typing import Any

import numpy as np

import fastidx as fx

from .common import Call, Work, data, indices, with_jax, with_torch


def bags(n: int, width: int = 64, length: int = 40) -> Work:
    table = data((max(n // width // 5, 1), width))
    index = indices(len(table), (max(n // width // length, 1), length))
    return Work(
        lambda: fx.sum(fx.view(table, index), 1),
        index.nbytes + index.size * width * 4,
        {
            "NumPy": lambda np: lambda: table[index].sum(1),
            "PyTorch": with_torch(
                lambda torch, t, i: torch.nn.functional.embedding_bag(i, t, mode="sum"),
                table,
                index,
            ),
            "JAX": with_jax(lambda t, i: t[i].sum(1), table, index),
        },
    )


def messages(n: int, width: int = 64) -> Work:
    edges = max(n // width, 10)
    x, out = (data((edges // 10, width)) for _ in range(2))
    source, target = indices(len(x), (2, edges))
    arrays = out, x, source, target
    return Work(
        lambda: fx.scatter(out, target, fx.view(x, source), "sum"),
        edges * (16 + 4 * width),
        {
            "NumPy": lambda np: lambda: np.add.at(out, target, x[source]),
            "PyTorch": with_torch(
                lambda torch, o, x, s, t: o.index_add_(0, t, x.index_select(0, s)), *arrays
            ),
            "JAX": with_jax(lambda o, x, s, t: o.at[t].add(x[s]), *arrays, updates=True),
        },
    )


def sparse_product(n: int, width: int = 16, length: int = 10, dtype: str = "f4") -> Work:
    """A square CSR matrix with rows of skewed lengths, times a dense one of `width` columns."""
    stored = max(n // width, length)
    rows = stored // length
    offsets = np.searchsorted(np.sort(indices(rows, stored, "skewed")), np.arange(rows + 1))
    offsets, columns = offsets.astype("i4"), indices(rows, stored, dtype="i4")
    weights, x = data(stored, dtype), data((rows, width), dtype)
    starts = np.minimum(offsets[:-1], stored - 1)

    def in_torch(torch: Any) -> Call:
        matrix = torch.sparse_csr_tensor(
            *map(torch.from_numpy, (offsets, columns, weights)), (rows, rows)
        )
        return partial(matrix.matmul, torch.from_numpy(x))

    def in_scipy(scipy: Any) -> Call:
        return partial(scipy.sparse.csr_array((weights, columns, offsets), (rows, rows)).dot, x)

    return Work(
        partial(fx.segment_reduce, fx.view(x, columns), offsets, weights=weights[:, None]),
        columns.nbytes + weights.nbytes + 2 * x.nbytes,
        {
            "NumPy": lambda np: lambda: np.add.reduceat(x[columns] * weights[:, None], starts),
            "PyTorch": in_torch,
            "SciPy": in_scipy,
        },
    )


def subset_product(n: int, inner: int = 64, columns: int = 256) -> Work:
    rows = max(n // max(inner, columns), 4)
    a, b, out = data((rows, inner)), data((inner, columns)), data((rows, columns))
    index = np.unique(indices(rows, rows // 3))
    arrays = out, a, b, index
    return Work(
        lambda: fx.matmul(fx.view(a, index), b, out=fx.view(out, index)),
        len(index) * (inner + columns) * 4,
        {
            "NumPy": lambda np: lambda: out.__setitem__(index, a[index] @ b),
            "PyTorch": with_torch(lambda torch, o, a, b, i: o.index_copy_(0, i, a[i] @ b), *arrays),
            "JAX": with_jax(lambda o, a, b, i: o.at[i].set(a[i] @ b), *arrays, updates=True),
        },
    )
