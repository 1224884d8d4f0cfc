"""The work of a factor study: ranks, the top few, shifts, and ops of two arrays."""

from functools import partial
from typing import Any

import numpy as np

import fastidx as fx

from .common import Work, data, indices, with_torch


def _over(expression: Any, **columns: Any) -> Any:
    """polars' way to take each key on its own."""
    return lambda pl: partial(pl.DataFrame(columns).select, expression(pl).over("key"))


def rank_rows(n: int, length: int = 2000) -> Work:
    a = data((max(n // length, 1), length), "f8")
    peers: dict[str, Any] = {
        "SciPy": lambda scipy: partial(scipy.stats.rankdata, a, axis=1),
        "bottleneck": lambda bn: partial(bn.nanrankdata, a, 1),
    }
    return Work(partial(fx.rank, a, axis=1), 2 * a.nbytes, peers)


def rank_by_key(n: int, keys: int = 2000) -> Work:
    by, x = indices(keys, n), data(n, "f8")
    peers = {"polars": _over(lambda pl: pl.col("x").rank(), key=by, x=x)}
    return Work(partial(fx.rank, x, by=by), 24 * n, peers)


def top_rows(n: int, k: int = 10, length: int = 4000) -> Work:
    a = data((max(n // length, 1), length))
    peers = {
        "NumPy": lambda np: partial(np.argpartition, a, -k, 1),
        "PyTorch": with_torch(lambda torch, a: a.topk(k), a),
    }
    return Work(partial(fx.top_k, a, k, axis=1), a.nbytes, peers)


def shift_by_key(n: int, keys: int = 2000) -> Work:
    by, x = indices(keys, n), data(n, "f8")
    peers = {
        "pandas": lambda pd: lambda: pd.Series(x).groupby(by).shift(),
        "polars": _over(lambda pl: pl.col("x").shift(), key=by, x=x),
    }
    return Work(partial(fx.shift, x, by=by), 24 * n, peers)


def rolling_shape(n: int, op: str = "rank", size: int = 100) -> Work:
    """`op` is "rank" or "skew"."""
    x = data(n, "f8")
    peers: dict[str, Any] = {"pandas": lambda pd: getattr(pd.Series(x).rolling(size), op)}
    if op == "rank":
        peers["bottleneck"] = lambda bn: partial(bn.move_rank, x, size)
    else:
        peers["polars"] = lambda pl: partial(pl.Series(x).rolling_skew, size)
    return Work(partial(fx.rolling, x, size, op, align="trailing", min_count=size), 16 * n, peers)


def rolling_correlation(n: int, size: int = 60, lines: int = 100) -> Work:
    x, y = data((2, lines, max(n // lines, size)))
    ours = partial(fx.rolling, x, size, "corr", other=y, axis=1, align="trailing", min_count=size)
    peers = {"numbagg": lambda numbagg: partial(numbagg.move_corr, x, y, window=size)}
    return Work(ours, 3 * x.nbytes, peers)


def beta_by_key(n: int, size: int = 60, keys: int = 2000) -> Work:
    by, (x, y) = indices(keys, n), data((2, n), "f8")

    def beta(pl: Any) -> Any:
        return pl.rolling_cov("x", "y", window_size=size) / pl.col("y").rolling_var(size)

    ours = partial(fx.rolling, x, size, "slope", other=y, by=by, min_count=size)
    return Work(ours, 32 * n, {"polars": _over(beta, key=by, x=x, y=y)})


def trends(n: int, times: int = 500) -> Work:
    """NumPy's way is a product with the centred times, in single precision."""
    cube, years = data((times, max(n // times, 1))), np.arange(times, dtype="f4")
    centred = years - years.mean()
    peers = {"NumPy": lambda np: lambda: centred @ cube / (centred @ centred)}
    return Work(partial(fx.reduce, cube, "slope", 0, other=years[:, None]), cube.nbytes, peers)


def known_keys(n: int, keys: int = 100_000) -> Work:
    known = np.random.default_rng(0).permutation(keys) * 1_000_003
    ids = known[indices(keys, n)]
    peers: dict[str, Any] = {"pandas": lambda pd: lambda: pd.Index(known).get_indexer(ids)}
    return Work(partial(fx.factorize, ids, categories=known), 16 * n, peers)


def filter_in_disk(n: int, op: str = "max", radius: int = 5, width: int = 2000) -> Work:
    image, steps = data((max(n // width, 1), width), "u1"), np.arange(-radius, radius + 1)
    disk = np.hypot(steps, steps[:, None]) <= radius
    name = "maximum_filter" if op == "max" else "median_filter"
    peers: dict[str, Any] = {
        "SciPy": lambda scipy: partial(
            getattr(scipy.ndimage, name), image, footprint=disk, mode="nearest"
        )
    }
    if op == "max":
        peers["OpenCV"] = lambda cv2: partial(cv2.dilate, image, disk.view("u1"))
    keywords: dict[str, Any] = {"align": "center", "border": "edge", "dtype": "u1"}
    ours = partial(fx.rolling, image, disk.shape, op, footprint=disk, **keywords)
    return Work(ours, 2 * image.nbytes, peers)
