"""The benchmark cases: each is a call of fastidx, and what a NumPy user would write instead."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastidx as fx


class Case(NamedTuple):
    name: str
    ours: Callable[[], Any]
    numpy: Callable[[], Any]


rng = np.random.default_rng(0)


def data(shape: Any, dtype: Any = "f4") -> Any:
    dtype = np.dtype(dtype)
    if dtype.kind in "iub":
        return rng.integers(0, 2 if dtype.kind == "b" else 100, shape, np.uint8).astype(dtype)
    return rng.random(shape, np.float32).astype(dtype)


def indices(slots: int, count: Any, kind: str = "uniform") -> Any:
    index = rng.integers(0, slots, count)
    if kind == "hot":
        index[rng.random(count) < 0.9] = slots // 2
    return np.sort(index) if kind == "sorted" else index


def scatter(n: int) -> Iterator[Case]:
    for width in (1, 3, 8, 20, 64, 1000):
        for slots in (10, n // width // 100, n // width, 8 * n // width):
            for kind in ("uniform", "sorted", "hot") if width == 1 else ("uniform",):
                shape = (width,) if width > 1 else ()
                out, values = data((slots, *shape)), data((n // width, *shape))
                index, name = (
                    indices(slots, n // width, kind),
                    f"rows of {width}, {slots} slots, {kind}",
                )
                yield Case(
                    f"sum, {name}",
                    partial(fx.scatter, out, index, values, "sum"),
                    partial(np.add.at, out, index, values),
                )
                yield Case(
                    f"set, {name}",
                    partial(fx.scatter, out, index, values),
                    partial(out.__setitem__, index, values),
                )
    for dtype in ("u1", "i8", "f2", "c16"):
        out, index, values = data(1000, dtype), indices(1000, n), data(n, dtype)
        yield Case(
            f"sum, {dtype}",
            partial(fx.scatter, out, index, values, "sum"),
            partial(np.add.at, out, index, values),
        )
    for shape, axis in (((n // 8, 8), 1), ((1000, n // 1000), 0), ((1000, n // 1000), 1)):
        out, index = data(shape), indices(shape[axis], shape)
        yield Case(
            f"set along {shape}, axis {axis}",
            partial(fx.scatter_along, out, index, 1, axis=axis),
            partial(np.put_along_axis, out, index, 1, axis),
        )


def gather(n: int) -> Iterator[Case]:
    for shape, axis, order in (
        ((1000,), 0, "C"),
        ((n,), 0, "C"),
        ((n // 3, 3), 0, "C"),
        ((n // 8, 8), 1, "C"),
        ((n // 64, 64), 0, "F"),
        ((1000, n // 1000), 0, "C"),
        ((1000, n // 1000), 1, "C"),
        ((100, n // 400, 4), 1, "C"),
    ):
        a = np.asarray(data(shape), order=order)
        index = indices(shape[axis], n * shape[axis] // a.size)
        yield Case(
            f"{shape} {order}, axis {axis}",
            partial(fx.gather, a, index, axis),
            partial(np.take, a, index, axis),
        )
    a, mask = data(n), data(n, bool)
    yield Case("mask", partial(fx.gather, a, mask), partial(a.__getitem__, mask))


def reduce(n: int) -> Iterator[Case]:
    shapes: list[tuple[Any, int]] = [((n,), 0), ((n // 1000, 20, 50), 1), ((n // 12, 4, 3), 1)]
    shapes += [((n // k, k), axis) for k in (3, 10, 40, 2000, n // 4) for axis in (0, 1)]
    kinds = "sum:f4 sum:u1 sum:c16 max:u1 max:f4 argmax:f4 argmax:u1 var:f8 nanmean:f4 prod:f8"
    for op, dtype in (kind.split(":") for kind in [*kinds.split(), "count_nonzero:f4"]):
        for shape, axis in shapes:
            a = 1 + data(shape, dtype) / n if op == "prod" else data(shape, dtype)
            yield Case(
                f"{op} {dtype} {shape}, axis {axis}",
                partial(getattr(fx, op), a, axis),
                partial(getattr(np, op), a, axis),
            )
    for k in (3, 64, 10**5):
        a, b = data((n // k, k)), data((n // k, k))
        yield Case(f"vecdot of {k}", partial(fx.vecdot, a, b), partial(np.vecdot, a, b))


def groups(n: int) -> Iterator[Case]:
    values = data(n, "f8")
    for size in (3, 10**4, n // 2):
        for kind in ("uniform", "sorted", "hot"):
            labels = indices(size, n, kind)
            yield Case(
                f"sum, {size} groups, {kind}",
                partial(fx.group_reduce, values, labels, size=size),
                partial(np.bincount, labels, values, size),
            )
    for width in (1, 3, 64):
        for length in (3, 50, 10**4):
            rows = data((n // width, width)).squeeze()
            offsets = np.unique(np.r_[0, indices(len(rows), len(rows) // length), len(rows)])
            yield Case(
                f"segments of {length} rows of {width}",
                partial(fx.segment_reduce, rows, offsets),
                partial(np.add.reduceat, rows, offsets[:-1]),
            )


def _by_cumsum(a: Any, size: int, axis: int) -> Any:
    totals = np.moveaxis(np.cumsum(a, axis), axis, 0)
    return totals[size:] - totals[:-size]


def rolling(n: int) -> Iterator[Case]:
    for shape, axis, sizes in (
        ((n,), 0, (10, 1000, 100_000)),
        ((n // 3, 3), 0, (100,)),
        ((3, n // 3), 1, (100,)),
        ((2000, n // 2000), 0, (10, 1000)),
        ((n // 20, 20), 1, (5,)),
    ):
        a = data(shape, "f8")
        for size in sizes:
            yield Case(
                f"sum of {size}, {shape}, axis {axis}",
                partial(fx.rolling, a, size, "sum", axis=axis),
                partial(_by_cumsum, a, size, axis),
            )
    image = data((2000, n // 2000))
    yield Case(
        "mean of 5 x 5",
        partial(fx.rolling, image, (5, 5)),
        partial(sliding_window_view(image, (5, 5)).mean, (2, 3)),
    )


def _by_taps(windows: Any, shape: Any, step: int) -> Any:
    out = np.zeros(shape, windows.dtype)
    rows, columns = windows.shape[:2]
    for i, j in np.ndindex(windows.shape[-2:]):
        out[i::step, j::step][:rows, :columns] += windows[..., i, j]
    return out


def fold(n: int) -> Iterator[Case]:
    for size, step, channels in ((3, 1, ()), (8, 4, ()), (16, 16, ()), (8, 2, (3,)), (3, 2, (64,))):
        side = int((n / np.prod(channels)) ** 0.5 * step / size)
        shape = (side, side, *channels)
        windows = fx.windows(data(shape), size, step=step, axis=(0, 1)).copy()
        yield Case(
            f"{size} x {size} at step {step} into {shape}",
            partial(fx.fold, windows, shape, step=step, axis=(0, 1)),
            partial(_by_taps, windows, shape, step),
        )


FAMILIES = {f.__name__: f for f in (scatter, gather, reduce, groups, rolling, fold)}
