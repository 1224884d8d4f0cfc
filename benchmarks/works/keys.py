"""Whole jobs on columns, from raw keys or values to the answer; and groups on Dask."""

import importlib
import math
from functools import partial
from typing import Any

import numpy as np

import fastidx as fx

from .common import Work, data, indices

STATISTICS = ("count", "mean", "std", "min", "max")


def _keys(n: int, distinct: float, kind: str, spread: str = "uniform") -> Any:
    """`distinct` is a number, or if it is a float, a share of the keys."""
    count = max(int(n * distinct), 1) if isinstance(distinct, float) else distinct
    picks = indices(count, n, spread)
    if kind == "dense":
        return picks
    pool = np.random.default_rng(1).integers(0, 2**62, count)
    if kind in "SUT":
        pool = np.strings.add("id", (pool % 10**10).astype("U10")).astype(kind)
    return pool[picks] if kind in "SUT" else pool.astype(kind)[picks]


def factorize(n: int, distinct: float = 1000, kind: str = "i8", spread: str = "uniform") -> Work:
    keys = _keys(n, distinct, kind, spread)
    peers = {
        "NumPy": lambda np: partial(np.unique, keys, return_inverse=True),
        "pandas": lambda pd: partial(pd.factorize, pd.Series(keys)),
        "Arrow": lambda pa: pa.array(keys).dictionary_encode,
    }
    return Work(partial(fx.factorize, keys, sort=False), keys.nbytes + 8 * n, peers)


def statistics(n: int, distinct: float = 0.02) -> Work:
    """Five statistics for each key, in the order of the keys."""
    keys, values = _keys(n, distinct, "i8"), data(n, "f8")

    def by_numpy() -> Any:
        codes = np.unique(keys, return_inverse=True)[1]
        count = np.bincount(codes)
        mean, ends = np.bincount(codes, values) / count, np.full((2, len(count)), [[2], [-2.0]])
        np.minimum.at(ends[0], codes, values)
        np.maximum.at(ends[1], codes, values)
        return count, mean, np.sqrt(np.bincount(codes, (values - mean[codes]) ** 2) / count), *ends

    def by_pandas(pd: Any) -> Any:
        frame = pd.DataFrame({"key": keys, "value": values})
        return lambda: frame.groupby("key").value.agg(list(STATISTICS))

    def by_polars(pl: Any) -> Any:
        frame = pl.DataFrame({"key": keys, "value": values})
        columns = [getattr(pl.col("value"), op)().alias(op) for op in STATISTICS]
        return lambda: frame.group_by("key").agg(columns).sort("key")

    return Work(
        lambda: fx.group_reduce(values, fx.factorize(keys), STATISTICS, ddof=1),
        keys.nbytes + values.nbytes,
        {"NumPy": lambda np: by_numpy, "pandas": by_pandas, "polars": by_polars},
    )


def trades(n: int) -> Work:
    """The README's job: each ticker's median price, and its moving mean at each trade."""
    rng = np.random.default_rng(0)
    tickers, prices = rng.choice([f"T{k}" for k in range(1000)], n), rng.lognormal(size=n)

    def ours() -> Any:
        by = fx.factorize(tickers)
        return fx.group_reduce(prices, by, "median"), fx.rolling(prices, 20, "mean", by=by)

    def by_pandas(pd: Any) -> Any:
        frame = pd.DataFrame({"ticker": tickers, "price": prices})
        return lambda: ((by := frame.groupby("ticker").price).median(), by.rolling(20, 1).mean())

    def by_polars(pl: Any) -> Any:
        frame = pl.DataFrame({"ticker": tickers, "price": prices})
        smooth = pl.col("price").rolling_mean(20, min_samples=1).over("ticker")
        return lambda: (frame.group_by("ticker").median().sort("ticker"), frame.select(smooth))

    peers = {"pandas": by_pandas, "polars": by_polars}
    return Work(ours, tickers.nbytes + 2 * prices.nbytes, peers)


def histogram(n: int, bins: int = 1000, dtype: str = "f8", edges: str = "even") -> Work:
    x = data(n, dtype)
    span = (0, 100 if x.dtype.kind in "iu" else 1)
    given = bins if edges == "even" else np.geomspace(1e-4, span[1], bins + 1)
    peers: dict[str, Any] = {"NumPy": lambda np: partial(np.histogram, x, given, span)}
    if edges == "even":
        peers["fast-histogram"] = lambda fast: partial(fast.histogram1d, x, bins, span)
    ours = partial(fx.histogram, x, given, span if edges == "even" else None)
    return Work(ours, x.nbytes, peers)


def histogram_2d(n: int, bins: int = 512) -> Work:
    """With weights."""
    (x, y, w), span = data((3, n), "f8"), [(0, 1)] * 2
    peers = dict.fromkeys(
        ("NumPy", "fast-histogram"),
        lambda module: partial(module.histogram2d, x, y, bins, span, weights=w),
    )
    return Work(partial(fx.histogram, (x, y), bins, span, weights=w), 3 * x.nbytes, peers)


def regional_means(n: int) -> Work:
    """Of each map in a stack, weighted by area, with missing values."""
    cube = data((max(n // (72 * 144), 1), 72, 144))
    cube[cube < 0.05] = np.nan
    region = np.arange(72)[:, None] // 12 * 8 + np.arange(144) // 18
    area = np.cos(np.linspace(-1.5, 1.5, 72, dtype="f4"))[:, None] * np.ones(144, "f4")

    def by(total: Any) -> Any:
        return lambda: total(cube * area) / total((cube == cube) * area)

    members = (region.reshape(-1, 1) == np.arange(48)).astype("f4")
    return Work(
        partial(fx.group_reduce, cube, region, "nanmean", axis=1, size=48, weights=area),
        cube.nbytes,
        {
            "NumPy": lambda np: by(lambda a: np.nan_to_num(a).reshape(len(a), -1) @ members),
            "flox": lambda flox: by(lambda a: flox.groupby_reduce(a, region, func="nansum")[0]),
        },
    )


def summary(n: int, axis: Any = None) -> Work:
    """Four statistics of one array."""
    a, ops = data((max(n // 2000, 1), 2000)), STATISTICS[1:]
    peers = {"NumPy": lambda np: lambda: [getattr(np, op)(a, axis) for op in ops]}
    return Work(partial(fx.reduce, a, ops, axis), a.nbytes, peers)


def resample(n: int, period: str = "day") -> Work:
    """Hourly maps in Dask's chunks of ten days, to days or to the months of the year."""
    da = importlib.import_module("dask.array")
    side = min(64, math.isqrt(n // 24) or 1)
    cube = data((max(n // side**2 // 24, 1) * 24, side, side))
    lazy, hours = da.from_array(cube, (240, -1, -1), name=False), np.arange(len(cube))
    labels = hours // 24 if period == "day" else hours // 730 % 12
    return Work(
        lambda: fx.group_reduce(lazy, labels, "nanmean").compute(),
        cube.nbytes,
        {
            "NumPy": lambda np: (
                lambda: [np.nanmean(cube[labels == k], 0) for k in np.unique(labels)]
            ),
            "flox": lambda flox: (
                lambda: flox.groupby_reduce(lazy.T, labels, func="nanmean")[0].compute()
            ),
        },
    )


def lazy_groups(n: int) -> Work:
    """Sums by lazy labels, in 16 chunks."""
    da, size = importlib.import_module("dask.array"), n // 16 + 1
    labels, values = indices(size, n), data(n, "f8")
    by, lazy = (da.from_array(a, size, name=False) for a in (labels, values))
    return Work(
        lambda: fx.group_reduce(lazy, by, size=size).compute(),
        16 * n,
        {"Dask": lambda _: da.bincount(by, lazy, size).compute},
    )
