"""Rolling windows, filters of images, and folds."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastidx as fx

from .common import Call, Work, data, with_torch


def _by_shifts(a: Any, op: str, size: int, step: int, axes: tuple[int, ...]) -> Any:
    """NumPy's best for short windows: along each axis in turn, a ufunc over shifted slices."""
    ufunc, dtype = (np.maximum, a.dtype) if op == "max" else (np.add, np.result_type(a, "f4"))
    for axis in axes:
        places = np.moveaxis(sliding_window_view(a, size, axis), -1, 0)
        places = places[(slice(None),) * (axis + 1) + (slice(None, None, step),)]
        a = places[0].astype(dtype)
        for place in places[1:]:
            ufunc(a, place, out=a)
    return a / size ** len(axes) if op == "mean" else a


def rolling(
    n: int,
    op: str = "mean",
    size: int = 100,
    width: int = 1,
    axis: int = 0,
    step: int = 1,
    dtype: str = "f8",
    layout: str = "C",
) -> Work:
    """`width` is the length of the other axis."""
    a = data((max(n // width, 1), width)[:: 1 - 2 * axis], dtype, layout)
    size = min(size, a.shape[axis])

    def in_numpy() -> Any:
        if op in ("mean", "max") and size <= 8:
            return _by_shifts(a, op, size, step, (axis,))
        if op == "mean" and size > 4 * step:
            totals = np.moveaxis(np.cumsum(a, axis), axis, 0)
            return (totals[size::step] - totals[:-size:step]) / size
        windows = np.moveaxis(sliding_window_view(a, size, axis), axis, 0)[::step]
        return getattr(windows, op)(-1)

    peers = {"bottleneck": lambda m: partial(getattr(m, "move_" + op), a, size, axis=axis)}
    if op != "max":
        peers["numbagg"] = lambda m: partial(getattr(m, "move_" + op), a, window=size, axis=axis)
    if op == "mean" or size <= 8 * step:
        peers["NumPy"] = lambda np: in_numpy
    if op in ("mean", "max") and step == 1:
        name = "uniform_filter1d" if op == "mean" else "maximum_filter1d"
        peers["SciPy"] = lambda m: partial(getattr(m.ndimage, name), a, size, axis)
    if op in ("mean", "max") and step == 1 and width == 1:
        peers["TA-Lib"] = lambda m: partial(m.SMA if op == "mean" else m.MAX, a.ravel(), size)
        peers["polars"] = lambda pl: partial(getattr(pl.Series(a.ravel()), "rolling_" + op), size)
    ours = partial(fx.rolling, a, size, op, step=step, axis=axis)
    return Work(ours, a.nbytes + a.nbytes // step, peers)


def filter_images(
    n: int,
    op: str = "mean",
    size: int = 3,
    step: int = 1,
    dtype: str = "f4",
    side: int = 0,
    channels: int = 1,
    border: str | None = None,
    layout: str = "C",
) -> Work:
    """Square windows over a stack of square frames; or over one frame, if `side` is 0."""
    side = max((side or math.isqrt(n // channels)) // step * step, size)
    stack = data((max(n // (side * side * channels), 1), side, side, channels), dtype, layout)
    pad = size // 2 if border else 0

    def in_numpy() -> Any:
        padded = np.pad(stack, [(0, 0), (pad, pad), (pad, pad), (0, 0)], border) if pad else stack
        return _by_shifts(padded, op, size, step, (1, 2)).astype(stack.dtype, copy=False)

    def in_torch(torch: Any, stack: Any) -> Any:
        pool = getattr(torch.nn.functional, "max_pool2d" if op == "max" else "avg_pool2d")
        return pool(stack.permute(0, 3, 1, 2), size, step, pad)

    def in_opencv(cv2: Any) -> Call:
        if step > 1:
            one = partial(cv2.resize, dsize=(side // step,) * 2, interpolation=cv2.INTER_AREA)
        elif op == "max":
            one = partial(cv2.dilate, kernel=np.ones((size, size), np.uint8))
        else:
            one = partial(cv2.blur, ksize=(size, size))
        return lambda: [one(frame) for frame in stack]

    peers = {"NumPy": lambda np: in_numpy, "PyTorch": with_torch(in_torch, stack)}
    if step == 1 or (step == size and op == "mean"):
        peers["OpenCV"] = in_opencv
    keywords = {"step": step, "axis": (1, 2), "pad": pad, "border": border, "dtype": dtype}
    ours = partial(fx.rolling, stack, (size, size), op, **keywords)
    return Work(ours, stack.nbytes + stack.nbytes // step**2, peers)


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
        {"NumPy": lambda np: by_places, "PyTorch": with_torch(in_torch, columns)},
    )
