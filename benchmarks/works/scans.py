"""Scans, and windows by key and by time."""

from functools import partial
from typing import Any

import numpy as np

import fastidx as fx

from .common import Work, data, indices, with_gaps, with_torch


def scan(
    n: int, op: str = "sum", width: int = 1, axis: int = 0, dtype: str = "f8", layout: str = "C"
) -> Work:
    """`width` is the length of the other axis."""
    a = data((max(n // width, 1), width)[:: 1 - 2 * axis], dtype, layout)
    ufunc = np.add if op == "sum" else np.maximum
    peers = {"NumPy": lambda np: partial(ufunc.accumulate, a, axis)}
    if op == "sum" and layout == "C":
        peers["PyTorch"] = with_torch(lambda torch, a: a.cumsum(axis), a)
    return Work(partial(fx.scan, a, op, axis=axis), 2 * a.nbytes, peers)


def forward_fill(n: int, share: float = 0.3, dtype: str = "f8") -> Work:
    a = with_gaps(data(n, dtype), share)
    peers: dict[str, Any] = {
        "NumPy": lambda np: lambda: a[np.maximum.accumulate(np.arange(n) * (a == a))],
        "bottleneck": lambda bn: partial(bn.push, a),
        "numbagg": lambda numbagg: partial(numbagg.ffill, a),
    }
    return Work(partial(fx.scan, a, "nanlast"), 2 * a.nbytes, peers)


def by_key(n: int, op: str = "sum", keys: int = 1000, spread: str = "uniform") -> Work:
    """`op` is a scan's "sum" or "nanewm", or the "std" or "median" of 20 places."""
    by, values = indices(keys, n, spread), data(n, "f8")
    if op in ("sum", "nanewm"):
        ours = partial(fx.scan, values, op, by=by, alpha=0.1 if op == "nanewm" else None)
    else:
        ours = partial(fx.rolling, values, 20, op, by=by, align="trailing", min_count=20)

    def by_polars(pl: Any) -> Any:
        frame, x = pl.DataFrame({"key": by, "value": values}), pl.col("value")
        scans = {"sum": x.cum_sum(), "nanewm": x.ewm_mean(alpha=0.1)}
        windows = {"std": x.rolling_std(20, ddof=0), "median": x.rolling_median(20)}
        return partial(frame.select, (scans | windows)[op].over("key"))

    peers = {"polars": by_polars}
    if op == "sum":
        peers["pandas"] = lambda pd: lambda: pd.Series(values).groupby(by).cumsum()
        peers["groupies"] = lambda m: partial(m.aggregate_nb, by, values, "cumsum", size=keys)
    return Work(ours, 24 * n, peers)


def by_time(n: int, op: str = "mean", seconds: int = 60) -> Work:
    """There are about a hundred values a second."""
    times, values = np.cumsum(indices(20, n) + 1).astype("M8[ms]"), data(n, "f8")
    span = f"{seconds}s"
    peers: dict[str, Any] = {
        "pandas": lambda pd: getattr(pd.Series(values, times).rolling(span), op),
        "polars": lambda pl: partial(
            getattr(pl.Series(values), f"rolling_{op}_by"), pl.Series(times), span
        ),
    }
    size = np.timedelta64(seconds, "s")
    return Work(partial(fx.rolling, values, size, op, on=times, align="trailing"), 24 * n, peers)
