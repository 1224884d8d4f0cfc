"""Scatter and gather."""

from functools import partial
from typing import Any

import numpy as np

import fastidx as fx

from .common import Work, data, indices, with_jax, with_torch


def scatter(
    n: int,
    op: str = "sum",
    slots: float = 1000,
    width: int = 1,
    dtype: str = "f4",
    index_type: str = "i8",
    spread: str = "uniform",
    layout: str = "C",
    method: str = "deterministic",
    axis: int = 0,
) -> Work:
    """A float `slots` is a multiple of the number of entries. `width` is the other axis."""
    count, row = max(n // width, 1), (width,) * (width > 1)
    size = max(int(slots * count), 1) if isinstance(slots, float) else slots
    order = 1 - 2 * axis
    out, values = data((size, *row)[::order], dtype), data((count, *row)[::order], dtype, layout)
    index = indices(size, count, spread, index_type)
    ufunc, before = {"sum": np.add, "max": np.maximum}.get(op), (slice(None),) * axis

    def in_torch(torch: Any, out: Any, index: Any, values: Any) -> Any:
        if op == "set" or (op == "sum" and row):
            return (out.index_copy_ if op == "set" else out.index_add_)(axis, index, values)
        wide = index.unsqueeze(1 - axis).expand_as(values) if row else index
        return out.scatter_reduce_(axis, wide, values, "amax" if op == "max" else op)

    def in_jax(out: Any, index: Any, values: Any) -> Any:
        return getattr(out.at[*before, index], "add" if op == "sum" else op)(values)

    def by_groupies(groupies: Any) -> Any:
        return partial(groupies.aggregate_nb, index, values, op, size=size)

    return Work(
        partial(fx.scatter, out, index, values, op, axis=axis, method=method),
        index.nbytes + (min(values.nbytes, 2 * out.nbytes) if op == "set" else values.nbytes),
        {
            "NumPy": lambda np: partial(
                *((ufunc.at, out) if ufunc else (out.__setitem__,)),
                (*before, index) if axis else index,
                values,
            ),
            "PyTorch": with_torch(in_torch, out, index, values),
            "JAX": with_jax(in_jax, out, index, values, updates=True),
            **({} if row or op == "set" else {"groupies": by_groupies}),
        },
    )


def along(
    n: int, width: int = 1000, axis: int = 1, op: str = "get", dtype: str = "f4", layout: str = "C"
) -> Work:
    """`op` is "get" for a gather, "fill" for a scatter of one value, "set" or "sum"."""
    a = data((max(n // width, 1), width), dtype, layout)
    index = np.asarray(indices(a.shape[axis], a.shape), order="F" if layout == "F" else "C")
    traffic = index.nbytes + a.nbytes * (1 if op == "fill" else 2)
    if op == "get":
        peers = {
            "NumPy": lambda np: partial(np.take_along_axis, a, index, axis),
            "PyTorch": with_torch(lambda torch, a, i: a.gather(axis, i), a, index),
        }
        return Work(partial(fx.gather_along, a, index, axis), traffic, peers)
    if op == "fill":
        peers = {
            "NumPy": lambda np: partial(np.put_along_axis, a, index, 1, axis),
            "PyTorch": with_torch(lambda torch, a, i: a.scatter_(axis, i, 1), a, index),
        }
        return Work(partial(fx.scatter_along, a, index, 1, axis=axis), traffic, peers)
    values, places = data(a.shape, dtype, layout), list(np.ogrid[: len(a), :width])
    places[axis] = index
    method = "scatter_" if op == "set" else "scatter_add_"
    peers = {
        "NumPy": lambda np: partial(
            *((a.__setitem__,) if op == "set" else (np.add.at, a)), tuple(places), values
        ),
        "PyTorch": with_torch(lambda _, a, i, v: getattr(a, method)(axis, i, v), a, index, values),
    }
    return Work(partial(fx.scatter_along, a, index, values, op, axis=axis), traffic, peers)


def points(n: int, axes: int = 2, bounds: str = "raise", op: str = "sum") -> Work:
    """An index for each axis of a grid. `op` is "get" for a gather."""
    side = max(round((n / 8) ** (1 / axes)), 1)
    grid, values = data((side,) * axes, "f8"), data(n, "f8")
    index = tuple(indices(side + (bounds != "raise"), (axes, n)))

    def in_numpy() -> Any:
        inside = np.all([own < side for own in index], 0) if bounds == "drop" else slice(None)
        flat = np.ravel_multi_index(index, grid.shape, "clip" if bounds == "drop" else bounds)
        if op == "get":
            return np.where(inside, grid.take(flat), 0) if bounds == "drop" else grid.take(flat)
        return np.add.at(grid.ravel(), flat[inside], values[inside])

    ours = partial(fx.scatter, grid, index, values, op, bounds=bounds)
    if op == "get":
        ours = partial(fx.gather, grid, index, bounds=bounds)
    return Work(ours, (axes + 1) * values.nbytes, {"NumPy": lambda np: in_numpy})


def gather(
    n: int,
    slots: float = 0.1,
    width: int = 1,
    axis: int = 0,
    dtype: str = "f4",
    index_type: str = "i8",
    spread: str = "uniform",
    layout: str = "C",
) -> Work:
    """`width` is the length of the other axis."""
    count = max(n // width, 1)
    size = max(int(slots * count), 1) if isinstance(slots, float) else slots
    a = data((size, width)[:: 1 - 2 * axis] if width > 1 else size, dtype, layout)
    index, axis = indices(size, count, spread, index_type), axis * (width > 1)
    return Work(
        partial(fx.gather, a, index, axis),
        index.nbytes + count * width * a.itemsize,
        {
            "NumPy": lambda np: partial(np.take, a, index, axis),
            "PyTorch": with_torch(lambda torch, a, i: a.index_select(axis, i), a, index),
            "JAX": with_jax(lambda a, i: a.take(i, axis), a, index),
        },
    )


def lookup(n: int, dtype: str = "u1", index_type: str = "u1") -> Work:
    """A small table, and a narrow index."""
    table, index = data(256, dtype), indices(256, (max(n // 2000, 1), 2000), dtype=index_type)
    return Work(
        partial(fx.gather, table, index),
        index.nbytes + index.size * table.itemsize,
        {
            "NumPy": lambda np: partial(np.take, table, index),
            "OpenCV": lambda cv2: partial(cv2.LUT, index, table),
        },
    )


def masked(n: int, share: float = 0.5, width: int = 1, dtype: str = "f4") -> Work:
    a = data((max(n // width, 1), width), dtype).squeeze()
    mask = data(len(a))[::-1] < share
    return Work(
        partial(fx.gather, a, mask),
        mask.nbytes + a.nbytes,
        {"NumPy": lambda np: partial(np.compress, mask, a, 0)},
    )
