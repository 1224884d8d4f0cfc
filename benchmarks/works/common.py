"""What every kind of work is made of: its inputs, and the calls of the peers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

Call = Callable[[], Any]
MODULES = {
    "NumPy": "numpy",
    "PyTorch": "torch",
    "JAX": "jax",
    "bottleneck": "bottleneck",
    "numbagg": "numbagg",
    "OpenCV": "cv2",
    "SciPy": "scipy",
    "pandas": "pandas",
    "polars": "polars",
    "DuckDB": "duckdb",
    "Arrow": "pyarrow",
    "fast-histogram": "fast_histogram",
    "Dask": "dask",
    "flox": "flox",
    "groupies": "numpy_groupies",
    "TA-Lib": "talib",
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
    if layout == "transposed":  # and with a step
        return np.repeat(a.T, 2, -1)[..., ::2].T
    if layout == "cropped":
        return np.pad(a, 1)[(slice(1, -1),) * a.ndim]
    if layout == "swapped":
        return a.astype(a.dtype.newbyteorder())
    return a[::-1] if layout == "reversed" else np.asarray(a, order=layout)


def with_gaps(a: Any, share: float) -> Any:
    return np.where(np.random.default_rng(1).random(a.shape, np.float32) < share, np.nan, a)


def indices(slots: int, count: Any, spread: str = "uniform", dtype: str = "i8") -> Any:
    rng = np.random.default_rng(slots)
    index = rng.integers(0, slots, count)
    if spread == "skewed":  # the k-th most frequent slot gets a share of about 1 / k
        index = np.exp(rng.random(count) * math.log(slots)).astype(np.int64) * 7919 % slots
    if spread == "equal":
        index[...] = slots // 2
    return (np.sort(index) if spread == "sorted" else index).astype(dtype)


def with_jax(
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


def with_torch(function: Callable[..., Any], *arrays: Any) -> Callable[[Any], Call]:
    return lambda torch: partial(function, torch, *map(torch.from_numpy, arrays))
