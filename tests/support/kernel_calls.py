"""A call of each kernel beyond the basic ones, for the tests of threads, limits and signals."""

import numpy as np

import fastidx as fx


def accumulated(values, labels, size, op, **keywords):
    acc = fx.Accumulator(op, size, **keywords)
    acc.update(values, labels)
    return acc.result()


def calls_by_name(n):
    """Each takes `out`, which may be None; those that have no such argument ignore it."""
    rng, side = np.random.default_rng(0), max(int(n**0.5), 3)
    line, labels = rng.standard_normal(n), rng.integers(0, size := n // 4 + 1, n)
    image, times, few = rng.random((side, side), np.float32), np.arange(n) * 3, labels % 5
    pixels, words = (image * 255).astype("u1"), (labels % 999).astype("U3")
    hard = np.ldexp(line, rng.integers(900, 1000, n))
    hard[:3], labels[:3] = (1e308, 1e308, -1e308), 0  # which takes the second pass
    floats, starts = (
        np.resize(np.float32([1e38, 1, 1e-38, -1e38, -1]), (side, side)),
        times[::9] // 4,
    )
    trailing, exact = {"align": "trailing"}, {"method": "exact"}
    return {
        "median": lambda out: fx.median(line, out=out),
        "quantiles": lambda out: fx.nanquantile(image, [0.1, 0.9], 0, out=out),
        "mode": lambda out: fx.reduce(labels, "mode", out=out),
        "group median": lambda out: fx.group_reduce(line, labels, "median", size=size, out=out),
        "rolling median": lambda out: fx.rolling(line, min(n, 31), "median", out=out),
        "long rolling median": lambda out: fx.rolling(line, n // 3, "median", out=out),
        "median filter": lambda out: fx.rolling(pixels, (3, 3), "median", out=out),
        "large median filter": lambda out: fx.rolling(
            pixels, (min(side // 3, 60),) * 2, "median", out=out
        ),
        "filter": lambda out: fx.rolling(pixels, (3, 3), align="center", border="wrap", out=out),
        "scan": lambda out: fx.scan(line, out=out),
        "scan of columns": lambda out: fx.scan(image, "var", axis=0, out=out),
        "scan by key": lambda out: fx.scan(line, "ewm", alpha=0.5, by=labels, out=out),
        "rolling by key": lambda out: fx.rolling(line, 5, "std", by=few, **trailing, out=out),
        "rolling by time": lambda out: fx.rolling(line, 50, on=times, **trailing, out=out),
        "stops": lambda out: fx.segment_reduce(line, starts, "max", stops=starts + 1, out=out),
        "several": lambda out: fx.group_reduce(line, labels, ("var", "max"), size=size)[0],
        "weighted": lambda out: fx.group_reduce(line, labels, "var", weights=times, out=out),
        "factorize": lambda out: fx.factorize(labels * 7919).codes,
        "factorize strings": lambda out: fx.factorize(words).codes,
        "histogram": lambda out: fx.histogram(line, size, (-9, 9))[0],
        "batch": lambda out: accumulated(line, labels, size, "var"),
        "exact sum": lambda out: fx.sum(hard, **exact, out=out),
        "exact columns": lambda out: fx.mean(floats, 0, **exact, out=out),
        "exact groups": lambda out: fx.group_reduce(hard, labels, size=size, **exact, out=out),
        "exact scatter": lambda out: fx.scatter(
            np.zeros(size) if out is None else out, labels, hard, "sum", **exact
        ),
        "exact batch": lambda out: accumulated(hard, labels % 9999, 9999, "mean", **exact),
    }
