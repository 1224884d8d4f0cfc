"""Sliding windows: as a view, reduced, and put back where they came from."""

import math
from typing import Any

from numpy import ndarray

from .._engine.dispatch import dispatch
from .._families.fold.fold import FOLD
from .._families.fold.strided import AS_STRIDED, WINDOWS
from .._families.reduce.ranges import ROLLING_RANGES
from .._families.reduce.windows import ROLLING
from .._inputs.kinds import PYTHON_SCALARS
from . import results
from .labels import require_aligned_labels
from .lines import as_by, as_times
from .parameters import documented


@results.same_type
@documented
def windows(
    a: object, size: object, *, step: object = 1, dilation: object = 1, axis: object = None
) -> Any:
    """A view of the sliding windows of an array, as NumPy's `sliding_window_view`, with a step.

    Parameters
    ----------
    a : array_like
        The array to slide over.
    size : int or tuple of ints
        The number of places in a window, along each axis.
    $step $dilation $window_axes

    Returns
    -------
    array
        A view of `a`. Each axis that was slid along now counts windows, and new axes at the end
        run within a window. It is read-only if the windows overlap.

    Examples
    --------
    >>> fx.windows(np.arange(7), 3, step=2)
    array([[0, 1, 2],
           [2, 3, 4],
           [4, 5, 6]])
    """
    return dispatch(WINDOWS, (None, a, None, None, None), (size, step, dilation, axis))


@results.same_type
def as_strided(
    a: object, shape: object, strides: object, *, offset: int = 0, writeable: bool = False
) -> Any:
    """A view with any shape and strides, as NumPy's `as_strided`, but checked.

    A view that would reach outside the memory that `a` spans is a ValueError.

    Parameters
    ----------
    a : array_like
        The array whose memory is viewed.
    shape : tuple of ints
        The shape of the view.
    strides : tuple of ints
        The distance in bytes from one element to the next, along each axis.
    offset : int, default 0
        Where the view starts, in bytes from the first element of `a`.
    writeable : bool, default False
        Whether the view may be written to.

    Returns
    -------
    array
        A view of the memory of `a`.

    Examples
    --------
    >>> fx.as_strided(np.arange(6, dtype=np.int16), (2, 2), (4, 2), offset=2)
    array([[1, 2],
           [3, 4]], dtype=int16)
    """
    return dispatch(AS_STRIDED, (None, a, None, None, None), (shape, strides, offset, writeable))


@results.array_per_op
@documented
def rolling(
    a: object,
    size: object,
    op: str | tuple[str, ...] = "mean",
    *,
    step: object = 1,
    axis: object = None,
    align: str | None = None,
    pad: object = 0,
    border: str | None = None,
    footprint: object = None,
    other: object = None,
    where: object = True,
    min_count: int | None = None,
    fill: object = None,
    ddof: float = 0,
    dtype: object = None,
    out: object = None,
    by: object = None,
    on: object = None,
    q: object = None,
    interpolation: str = "linear",
) -> Any:
    """Reduce each sliding window: a moving average, a box or median filter, or pooling.

    The time hardly depends on the size of the window. No value outside a window affects its result,
    so a huge value or a NaN leaves no trace once the window has passed it.

    Parameters
    ----------
    a : array_like
        The values.
    size : int, tuple of ints, float or timedelta
        The number of places in a window, along each axis. With `on`, a length or a duration.
    op : str or tuple of str, default "mean"
        One of "sum", "prod", "mean", "var", "std", "skew", "kurtosis", "cov", "corr", "slope",
        "min", "max", "argmin", "argmax", "count", "median", "quantile", "rank", "any" and "all".
        All but the last two have a form that skips NaN, such as "nanmean". Positions count from the
        start of the window. "rank" is the average rank of the place that the window is aligned
        with. A tuple of ops gives a tuple of results.
    $step $window_axes
    align : {"valid", "trailing", "center", "leading"}, optional
        "valid" takes whole windows only, so the result is shorter than `a`. The others give each
        place a window that ends at it, is centred on it, or starts at it. The default is "valid",
        and with `by` or `on` "trailing".
    pad : int, pair of ints or a pair for each axis, default 0
        Instead of `align`: how many empty places to add before and after, as in `np.pad`.
    border : {None, "edge", "reflect", "symmetric", "wrap"}, optional
        Fill the places beyond the ends, as that mode of `np.pad` would. By default they hold
        nothing, so windows at the ends have fewer values. It needs an `align` or a `pad`.
    footprint : array_like of bool, optional
        Of the shape of a window: which of its places take part, such as those of a disk. It cannot
        go with `by` or `on`.
    $other $kept_where
    min_count : int, optional
        A window with fewer values than this (by default 1) gives NaN, or `fill`. Integers cannot
        hold NaN, so without `fill` this turns integer sums, products and extremes into float64.
    fill : scalar, optional
        The result of a window with too few values, and of a place that `by` gives no label. By
        default it is NaN or NaT; for a type that has neither, such a place is a ValueError.
    $ddof
    dtype : dtype, optional
        The type of the result. A mean or a median of integers may have an integer type, and is
        then rounded half to even.
    $outs
    by : 1-D array_like of ints, Labels or Plan, optional
        A group for each place of the axis. Each group is rolled as if it stood alone, and the
        result stays in the order of the input. It cannot go with `align="valid"`.
    on : 1-D array_like of numbers or dates, optional
        A time for each place of the axis, which must not decrease within a group. The window of
        place k then holds the places up to k with `on > on[k] - size`.
    $q $interpolation

    Returns
    -------
    array or tuple of arrays
        A result for each window, in place of the axes that were slid along.

    Examples
    --------
    >>> fx.rolling([1e17, 1, 1, 1], 2, "sum")
    array([1.e+17, 2.e+00, 2.e+00])
    >>> fx.rolling([1, 2, 3, 4], 2, "nanmean", align="trailing", min_count=2)
    array([nan, 1.5, 2.5, 3.5])
    >>> fx.rolling(np.uint8([10, 20, 60]), 3, align="center", border="edge", dtype=np.uint8)
    array([13, 30, 47], dtype=uint8)
    >>> fx.rolling([1, 2, 4, 8], 10, "sum", on=[0, 5, 12, 30])
    array([1, 3, 6, 8])
    """
    if by is None and on is None:
        options = (op, size, step, axis, align, pad, min_count, ddof, dtype, border, fill, q)
        return dispatch(ROLLING, (out, a, other, None, where), (*options, interpolation, footprint))
    if type(a) is not ndarray or on is not None or other is not None or where is not True:
        require_aligned_labels(ROLLING_RANGES, (None, a, other, (by, on), where), axis)
    index, groups = (None, None) if by is None else as_by("rolling", by, plain=on is not None)
    has_nat = False
    if on is not None:
        on, length, has_nat = as_times("rolling", on, "size", size)
        size = math.ceil(length) if has_nat else length  # dates differ by whole units
        index = (on,) if by is None else (index, on)
    options = (op, size, step, axis, align, pad, min_count, ddof, dtype, border, fill, q)
    ranges = (interpolation, footprint, by is not None, groups, on is not None, has_nat)
    return dispatch(ROLLING_RANGES, (out, a, other, index, where), options + ranges)


@results.array
@documented
def fold(
    windows: object,
    shape: object,
    op: str = "sum",
    *,
    step: object = 1,
    dilation: object = 1,
    axis: object = None,
    pad: object = 0,
    weights: object = None,
    fill: object = None,
    dtype: object = None,
    out: object = None,
) -> Any:
    """Put windows back where they came from, and combine them where they overlap.

    This is overlap-add, or col2im, for any number of axes. With "sum" it is the adjoint of
    `fx.windows`.

    Parameters
    ----------
    windows : array_like
        The windows, laid out as `fx.windows` gives them: the last axes run within a window.
    shape : int or tuple of ints
        The shape of the whole result.
    op : {"sum", "mean", "min", "max", "set"}, default "sum"
        How overlapping values combine. "set" keeps those of the last window, in C order.
    $step $dilation
    axis : int or tuple of ints, optional
        The axes of the result that the windows slide along. By default, all of them.
    pad : int, pair of ints or a pair for each axis, default 0
        How far the windows reach beyond each end, as in `np.pad`. What falls there is discarded.
    weights : array_like, optional
        For "sum" and "mean": weights that broadcast against `windows`. A mean with weights that
        taper towards a window's edges blends overlapping tiles.
    fill : scalar, optional
        The result where no window reaches. By default it is 0 for "sum" and "set", and NaN or NaT
        for the others; for a type that has neither, such a place is a ValueError.
    $dtype $out

    Returns
    -------
    array
        Of the given shape, and of the type that the op gives in `fx.reduce`.

    Examples
    --------
    >>> fx.fold(fx.windows([1, 2, 3, 4], 2), 4)
    array([1, 4, 6, 4])
    >>> fx.fold(fx.windows([1, 2, 3, 4], 2), 4, "mean")
    array([1., 2., 3., 4.])
    """
    options = (shape, op, step, dilation, axis, pad, dtype, fill, type(weights) in PYTHON_SCALARS)
    return dispatch(FOLD, (out, windows, weights, None, None), options)
