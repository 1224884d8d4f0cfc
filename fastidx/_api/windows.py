"""Sliding windows: as a view, reduced, and put back where they came from."""

from typing import Any

import numpy as np

from .._core.adapters import framework_of
from .._core.conversion import PYTHON_SCALARS, as_array
from .._core.dispatch import dispatch
from .._model.dtypes import INT64, is_time
from .._model.ops import OPS, ORDER_OPS
from .._model.ranges import ticks_of
from .._primitives.order import RANK_WINDOWS
from .._primitives.overlapping import ROLLING_RANGES
from .._primitives.rolling import ROLLING
from .._primitives.several import reduce_each
from .._primitives.windows import AS_STRIDED, FOLD, WINDOWS
from .scan import as_by

_OF_WINDOWS = dict.fromkeys(OPS, ROLLING) | dict.fromkeys(ORDER_OPS, RANK_WINDOWS)


def windows(a: Any, size: Any, *, step: Any = 1, dilation: Any = 1, axis: Any = None) -> Any:
    """A view of the sliding windows of `a`, with the window axes last.

    `size`, `step`, `dilation` and `axis` are numbers or tuples. `axis=None` means every axis, and
    then needs a size for each. The view is read-only where windows overlap.

    >>> fx.windows(np.arange(7), 3, step=2)
    array([[0, 1, 2],
           [2, 3, 4],
           [4, 5, 6]])
    """
    return dispatch(WINDOWS, (None, a, None, None, None), (size, step, dilation, axis))


def as_strided(
    a: Any, shape: Any, strides: Any, *, offset: int = 0, writeable: bool = False
) -> Any:
    """A view with the given shape and strides, which must stay within the memory that `a` spans.

    `strides` and `offset` are in bytes, and `offset` counts from the first element of `a`.

    >>> fx.as_strided(np.arange(6, dtype=np.int16), (2, 2), (4, 2), offset=2)
    array([[1, 2],
           [3, 4]], dtype=int16)
    """
    return dispatch(AS_STRIDED, (None, a, None, None, None), (shape, strides, offset, writeable))


def _ranged(by: Any, on: Any, size: Any) -> tuple[Any, dict[str, Any]]:
    """The index of windows by key or by time, and the options that describe it."""
    labels, groups = (None, None) if by is None else as_by("rolling", by, plain=on is not None)
    named = {
        "grouped": by is not None,
        "groups": groups,
        "measured": on is not None,
        "has_nat": False,
    }
    if on is None:
        return labels, named
    if not framework_of(on):
        if getattr(getattr(on, "dtype", None), "tz", None) is not None:
            on = np.asarray(on, dtype=f"M8[{on.dtype.unit}]")  # in UTC
        on = as_array("rolling", "on", on)
        if is_time(on.dtype):
            named |= {"size": ticks_of("rolling", size, on.dtype), "has_nat": True}
            on = on.view(INT64.newbyteorder(on.dtype.byteorder))
    return (on,) if by is None else (labels, on), named


def rolling(
    a: Any,
    size: Any,
    op: str | tuple[str, ...] = "mean",
    *,
    step: Any = 1,
    axis: Any = None,
    align: str = "valid",
    pad: Any = 0,
    border: str | None = None,
    min_count: int | None = None,
    ddof: float = 0,
    dtype: Any = None,
    out: Any = None,
    by: Any = None,
    on: Any = None,
    q: Any = None,
    interpolation: str = "linear",
) -> Any:
    """Reduce each of `windows(a, size, step=step, axis=axis)`, in time linear in input and output.

    `op` is "sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax" (the position in
    the window), "count", "median", "quantile" (with `q`, and `interpolation` as its method), their
    "nan" forms, "any" or "all", or a tuple of them. No value outside a window affects its result.

    `pad`, in the forms of `np.pad`, adds places that hold nothing. `align` instead names the pads
    that keep the length at step 1, as in pandas: "trailing", "leading" or "center". With `border`
    the pads hold what `np.pad` would put there: "edge", "reflect", "symmetric" or "wrap".

    A window with fewer than `min_count` values (by default 1) gives NaN, and -1 in the arg ops;
    passing `min_count` makes other integer results float64. A mean of integers may have an integer
    `dtype`, and is then rounded half to even.

    With labels in `by`, each group is rolled as if it stood alone. With numbers or dates in `on`,
    `size` is a length or a duration, and place k's window holds the places up to k with
    `on > on[k] - size`. Both keep the length of their one axis, so they need an `align`.

    >>> fx.rolling([1e17, 1, 1, 1], 2, "sum")
    array([1.e+17, 2.e+00, 2.e+00])
    >>> fx.rolling([1, 2, 3, 4], 2, "nanmean", align="trailing", min_count=2)
    array([nan, 1.5, 2.5, 3.5])
    >>> fx.rolling(np.uint8([10, 20, 60]), 3, align="center", border="edge", dtype=np.uint8)
    array([13, 30, 47], dtype=uint8)
    >>> fx.rolling([1, 2, 4, 8], 10, "sum", on=[0, 5, 12, 30], align="trailing")
    array([1, 3, 6, 8])
    """
    is_ranged = by is not None or on is not None
    if type(op) is not str or op in ORDER_OPS or is_ranged or q is not None:
        named = {"size": size, "step": step, "axis": axis, "align": align, "pad": pad}
        named |= {"min_count": min_count, "ddof": ddof, "dtype": dtype, "border": border}
        named |= {"q": q, "interpolation": interpolation}
        if not is_ranged:
            return reduce_each("rolling", _OF_WINDOWS, op, (out, a, None, None, None), named)
        index, own = _ranged(by, on, size)
        return reduce_each("rolling", ROLLING_RANGES, op, (out, a, None, index, None), named | own)
    options = (size, op, step, axis, align, pad, min_count, ddof, dtype, border)
    return dispatch(ROLLING, (out, a, None, None, None), options)


def fold(
    windows: Any,
    shape: Any,
    op: str = "sum",
    *,
    step: Any = 1,
    dilation: Any = 1,
    axis: Any = None,
    pad: Any = 0,
    weights: Any = None,
    fill: Any = None,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """The adjoint of `windows`: overlap-add, or col2im, for any number of axes.

    `shape` is that of the whole result, and the last axes of `windows` are the window axes. `op` is
    "sum", "mean", "min", "max" or "set", which keeps the last window in C order. What falls on the
    places that `pad` adds is discarded, and places that no window covers hold `fill`, by default 0.
    `weights` broadcast against `windows`, and go with "sum" and "mean": a mean with a taper blends
    overlapping tiles.

    >>> fx.fold(fx.windows([1, 2, 3, 4], 2), 4)
    array([1, 4, 6, 4])
    >>> fx.fold(fx.windows([1, 2, 3, 4], 2), 4, "mean")
    array([1., 2., 3., 4.])
    """
    options = (shape, op, step, dilation, axis, pad, dtype, fill, type(weights) in PYTHON_SCALARS)
    return dispatch(FOLD, (out, windows, weights, None, None), options)
