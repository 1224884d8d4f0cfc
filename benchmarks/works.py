"""Each kind of work, on about n elements: the call of fastidx, and the same work in its peers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastidx as fx

Call = Callable[[], Any]
MODULES = {
    "NumPy": "numpy",
    "PyTorch": "torch",
    "JAX": "jax",
    "bottleneck": "bottleneck",
    "numbagg": "numbagg",
}


class Work(NamedTuple):
    ours: Call
    traffic: int  # the least bytes that it must read and write
    peers: dict[str, Callable[[Any], Call]]  # each makes its call, given its module


def data(shape: Any, dtype: str = "f4", layout: str = "C") -> Any:
    rng, kind = np.random.default_rng(0), np.dtype(dtype).kind
    if kind in "iub":
        a = rng.integers(0, 2 if kind == "b" else 100, shape, np.uint8).astype(dtype, copy=False)
    else:
        a = rng.random(shape, np.float32).astype(dtype, copy=False)
    if layout == "spaced":
        return np.repeat(a, 2, -1)[..., ::2]
    if layout == "swapped":
        return a.astype(a.dtype.newbyteorder())
    return a[::-1] if layout == "reversed" else np.asarray(a, order=layout)


def indices(slots: int, count: Any, spread: str = "uniform", dtype: str = "i8") -> Any:
    rng = np.random.default_rng(slots)
    index = rng.integers(0, slots, count)
    if spread == "skewed":  # the k-th most frequent slot gets a share of about 1 / k
        index = np.exp(rng.random(count) * math.log(slots)).astype(np.int64) * 7919 % slots
    if spread == "equal":
        index[...] = slots // 2
    return (np.sort(index) if spread == "sorted" else index).astype(dtype)


def _jax(
    function: Callable[..., Any], *arrays: Any, updates: bool = False
) -> Callable[[Any], Call]:
    """Compiled, on arrays that JAX has already. With `updates` it may reuse the first."""

    def make(jax: Any) -> Call:
        jax.config.update("jax_enable_x64", True)
        compiled = jax.jit(function, donate_argnums=(0,) * updates)
        own = [jax.numpy.array(a) for a in arrays]

        def call() -> None:
            result = compiled(*own).block_until_ready()
            own[0] = result if updates else own[0]

        return call

    return make


def _torch(function: Callable[..., Any], *arrays: Any) -> Callable[[Any], Call]:
    return lambda torch: partial(function, torch, *map(torch.from_numpy, arrays))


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
) -> Work:
    """A float `slots` is a multiple of the number of entries."""
    count, row = max(n // width, 1), (width,) * (width > 1)
    size = max(int(slots * count), 1) if isinstance(slots, float) else slots
    out, values = data((size, *row), dtype), data((count, *row), dtype, layout)
    index = indices(size, count, spread, index_type)
    ufunc = {"sum": np.add, "max": np.maximum}.get(op)

    def in_torch(torch: Any, out: Any, index: Any, values: Any) -> Any:
        if op == "set" or (op == "sum" and row):
            return (out.index_copy_ if op == "set" else out.index_add_)(0, index, values)
        wide = index[:, None].expand_as(values) if row else index
        return out.scatter_reduce_(0, wide, values, "amax" if op == "max" else op)

    name = "add" if op == "sum" else op
    return Work(
        partial(fx.scatter, out, index, values, op, method=method),
        index.nbytes + (min(values.nbytes, 2 * out.nbytes) if op == "set" else values.nbytes),
        {
            "NumPy": lambda np: (
                partial(ufunc.at, out, index, values)
                if ufunc
                else partial(out.__setitem__, index, values)
            ),
            "PyTorch": _torch(in_torch, out, index, values),
            "JAX": _jax(
                lambda o, i, v: getattr(o.at[i], name)(v), out, index, values, updates=True
            ),
        },
    )


def along(n: int, width: int = 1000, axis: int = 1, writes: bool = False) -> Work:
    a = data((max(n // width, 1), width))
    index = indices(a.shape[axis], a.shape)
    if writes:
        return Work(
            partial(fx.scatter_along, a, index, 1, axis=axis),
            index.nbytes + a.nbytes,
            {
                "NumPy": lambda np: partial(np.put_along_axis, a, index, 1, axis),
                "PyTorch": _torch(lambda torch, a, i: a.scatter_(axis, i, 1.0), a, index),
            },
        )
    return Work(
        partial(fx.gather_along, a, index, axis),
        index.nbytes + 2 * a.nbytes,
        {
            "NumPy": lambda np: partial(np.take_along_axis, a, index, axis),
            "PyTorch": _torch(lambda torch, a, i: a.gather(axis, i), a, index),
        },
    )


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
            "PyTorch": _torch(lambda torch, a, i: a.index_select(axis, i), a, index),
            "JAX": _jax(lambda a, i: a.take(i, axis), a, index),
        },
    )


def masked(n: int, share: float = 0.5) -> Work:
    a, mask = data(n), data(n)[::-1] < share
    return Work(
        partial(fx.gather, a, mask),
        mask.nbytes + a.nbytes,
        {"NumPy": lambda np: partial(a.__getitem__, mask)},
    )


def reduce(
    n: int, op: str = "sum", width: int = 2000, axis: Any = 1, dtype: str = "f4", layout: str = "C"
) -> Work:
    a = data((max(n // width, 1), width), dtype, layout)
    a = 1 + a / n if op == "prod" else a
    skipping = op if op.startswith("nan") else "nan" + op
    keywords = {"ddof": 0} if op == "var" else {}
    peers = {
        "NumPy": lambda np: partial(getattr(np, op), a, axis),
        "PyTorch": _torch(
            lambda torch, a: getattr(torch, "amax" if op == "max" else op)(a, axis), a
        ),
        "JAX": lambda jax: _jax(partial(getattr(jax.numpy, op), axis=axis), a)(jax),
    }
    if dtype in ("f4", "f8"):
        peers |= dict.fromkeys(
            ("bottleneck", "numbagg"),
            lambda module: partial(getattr(module, skipping), a, axis=axis, **keywords),
        )
    return Work(partial(getattr(fx, op), a, axis), a.nbytes, peers)


def vecdot(n: int, width: int = 64) -> Work:
    a, b = (data((max(n // width, 1), width)) for _ in range(2))
    return Work(
        partial(fx.vecdot, a, b),
        2 * a.nbytes,
        {
            "NumPy": lambda np: partial(np.vecdot, a, b),
            "PyTorch": _torch(lambda torch, a, b: torch.linalg.vecdot(a, b), a, b),
        },
    )


def groups(n: int, op: str = "sum", size: float = 1000, spread: str = "uniform") -> Work:
    count = max(int(size * n), 1) if isinstance(size, float) else size
    values, labels = data(n, "f8"), indices(count, n, spread)
    keywords = {"num_labels": count} | ({"ddof": 0} if op == "var" else {})
    peers = {"numbagg": lambda m: partial(getattr(m, "group_nan" + op), values, labels, **keywords)}
    if op == "sum":
        peers["NumPy"] = lambda np: partial(np.bincount, labels, values, count)
        peers["JAX"] = lambda jax: _jax(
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
            "PyTorch": _torch(as_bags, rows, offsets, np.arange(len(rows))),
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


def rolling(n: int, op: str = "mean", size: int = 100, width: int = 1, axis: int = 0) -> Work:
    """`width` is the length of the other axis."""
    a = data((max(n // width, 1), width)[:: 1 - 2 * axis], "f8")
    size = min(size, a.shape[axis])

    def by_totals() -> Any:
        totals = np.moveaxis(np.cumsum(a, axis), axis, 0)
        return (totals[size:] - totals[:-size]) / size

    peers = {"bottleneck": lambda m: partial(getattr(m, "move_" + op), a, size, axis=axis)}
    if op != "max":
        peers["numbagg"] = lambda m: partial(getattr(m, "move_" + op), a, window=size, axis=axis)
    if op == "mean":
        peers["NumPy"] = lambda np: by_totals
    return Work(partial(fx.rolling, a, size, op, axis=axis), 2 * a.nbytes, peers)


def blur(n: int, size: int = 5) -> Work:
    image = data((max(math.isqrt(n), size),) * 2)
    return Work(
        partial(fx.rolling, image, (size, size)),
        2 * image.nbytes,
        {"NumPy": lambda np: partial(sliding_window_view(image, (size, size)).mean, (2, 3))},
    )


def fold(n: int, size: int = 8, step: int = 4, channels: int = 1) -> Work:
    side = max(int((n / channels) ** 0.5 * step / size), size)
    shape = (side, side, channels)
    windows = fx.windows(data(shape), size, step=step, axis=(0, 1)).copy()

    def by_places() -> Any:
        out = np.zeros(shape, windows.dtype)
        for i, j in np.ndindex(size, size):
            out[i::step, j::step][: len(windows), : len(windows)] += windows[..., i, j]
        return out

    def in_torch(torch: Any, columns: Any) -> Any:
        return torch.nn.functional.fold(columns, side, size, stride=step)

    columns = np.ascontiguousarray(windows.reshape(len(windows) ** 2, -1).T)
    return Work(
        partial(fx.fold, windows, shape, step=step, axis=(0, 1)),
        windows.nbytes + 4 * math.prod(shape),
        {"NumPy": lambda np: by_places, "PyTorch": _torch(in_torch, columns)},
    )


def bags(n: int, width: int = 64, length: int = 40) -> Work:
    table = data((max(n // width // 5, 1), width))
    index = indices(len(table), (max(n // width // length, 1), length))
    return Work(
        lambda: fx.sum(fx.view(table, index), 1),
        index.nbytes + index.size * width * 4,
        {
            "NumPy": lambda np: lambda: table[index].sum(1),
            "PyTorch": _torch(
                lambda torch, t, i: torch.nn.functional.embedding_bag(i, t, mode="sum"),
                table,
                index,
            ),
            "JAX": _jax(lambda t, i: t[i].sum(1), table, index),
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
            "PyTorch": _torch(
                lambda torch, o, x, s, t: o.index_add_(0, t, x.index_select(0, s)), *arrays
            ),
            "JAX": _jax(lambda o, x, s, t: o.at[t].add(x[s]), *arrays, updates=True),
        },
    )


def subset_product(n: int, inner: int = 64, columns: int = 256) -> Work:
    rows = max(n // columns, 4)
    a, b, out = data((rows, inner)), data((inner, columns)), data((rows, columns))
    index = np.unique(indices(rows, rows // 3))
    arrays = out, a, b, index
    return Work(
        lambda: fx.matmul(fx.view(a, index), b, out=fx.view(out, index)),
        len(index) * (inner + columns) * 4,
        {
            "NumPy": lambda np: lambda: out.__setitem__(index, a[index] @ b),
            "PyTorch": _torch(lambda torch, o, a, b, i: o.index_copy_(0, i, a[i] @ b), *arrays),
            "JAX": _jax(lambda o, a, b, i: o.at[i].set(a[i] @ b), *arrays, updates=True),
        },
    )
