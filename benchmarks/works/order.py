"""Medians and quantiles: over axes, by group, and of windows."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastidx as fx

from .common import Work, data, indices, with_gaps


def _patterned(n: int, dtype: str, pattern: str) -> Any:
    """The patterns are those that make a plain quickselect slow."""
    a = data(n, dtype)
    if pattern in ("constant", "periodic"):
        return np.resize(a[: 1 if pattern == "constant" else 64], n)
    if pattern == "organ pipe":
        return np.concatenate([np.sort(a[::2]), np.sort(a[1::2])[::-1]])
    return np.sort(a) if pattern == "sorted" else a


def median(
    n: int, length: int = 0, axis: int = 1, dtype: str = "f4", pattern: str = "random"
) -> Work:
    """Of slices of this length, or else of all."""
    length = min(length or n, n)
    a = _patterned(n // length * length, dtype, pattern).reshape((-1, length)[:: 2 * axis - 1])
    peers: dict[str, Any] = {
        "NumPy": lambda np: partial(np.median, a, axis),
        "bottleneck": lambda bn: partial(bn.median, a, axis),
    }
    if length == n:
        peers["polars"] = lambda pl: pl.Series(a.ravel()).median
    return Work(partial(fx.median, a, axis), a.nbytes, peers)


def quantiles(n: int, length: int = 365, count: int = 3) -> Work:
    """Along the first axis, with gaps. NumPy takes minutes for this."""
    a, q = with_gaps(data((length, max(n // length, 1))), 0.05), np.linspace(0.1, 0.9, count)
    peers: dict[str, Any] = {
        "numbagg": lambda numbagg: partial(numbagg.nanquantile, a, q, axis=0),
        "PyTorch": lambda torch: partial(torch.tensor(a).nanquantile, torch.tensor(q).float(), 0),
    }
    return Work(partial(fx.nanquantile, a, q, 0), a.nbytes, peers)


def group_median(n: int, size: float = 1000, spread: str = "uniform") -> Work:
    """`size` is a number, or if it is a float, a share of the values."""
    size = max(int(n * size), 1) if isinstance(size, float) else size
    labels, values = indices(size, n, spread), data(n, "f8")

    def by_numpy() -> Any:
        rising = np.argsort(values)
        ordered, counts = (
            values[rising[np.argsort(labels[rising], stable=True)]],
            np.bincount(labels),
        )
        starts, counts = (np.cumsum(counts) - counts)[counts > 0], counts[counts > 0]
        return (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2

    def by_polars(pl: Any) -> Any:
        frame = pl.DataFrame({"key": labels, "value": values})
        return lambda: frame.group_by("key").median().sort("key")

    peers = {
        "NumPy": lambda np: by_numpy,
        "pandas": lambda pd: lambda: pd.Series(values).groupby(labels).median(),
        "polars": by_polars,
    }
    return Work(partial(fx.group_reduce, values, labels, "median", size=size), 16 * n, peers)


def rolling_median(n: int, size: int = 101, dtype: str = "f8", pattern: str = "random") -> Work:
    a, size = _patterned(n, dtype, pattern), min(size, n)
    peers: dict[str, Any] = {
        "bottleneck": lambda bn: partial(bn.move_median, a, size),
        "polars": lambda pl: partial(pl.Series(a).rolling_median, size),
    }
    if size < 10:
        peers["NumPy"] = lambda np: partial(np.median, sliding_window_view(a, size), 1)
    return Work(partial(fx.rolling, a, size, "median"), 2 * a.nbytes, peers)


def median_filter(n: int, size: int | tuple[int, int] = 3, dtype: str = "f4") -> Work:
    sides = (size, size) if isinstance(size, int) else size
    image = data((max(math.isqrt(n), *sides),) * 2, dtype)
    peers: dict[str, Any] = {}
    if isinstance(size, int) and (dtype == "u1" or (size <= 5 and dtype in ("u2", "f4"))):
        peers["OpenCV"] = lambda cv2: partial(cv2.medianBlur, image, size)
    keywords = {"align": "center", "border": "edge", "dtype": dtype}
    return Work(partial(fx.rolling, image, sides, "median", **keywords), 2 * image.nbytes, peers)
