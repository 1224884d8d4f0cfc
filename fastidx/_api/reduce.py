"""Reductions over axes.

They share NumPy's keywords: `axis` (a number, a tuple or None), `dtype`, which names the result's
type and never narrows the accumulator, `out`, `keepdims` and `where`.
"""

from typing import Any

from .over_axes import Axis, reduce_over_axes


def sum(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
    weights: Any = None,
) -> Any:
    """The sum, accumulated in 64-bit integers or in double precision, without a copy.

    `weights` broadcast against `a` and multiply it inside the kernel.

    >>> fx.sum(np.full((2, 1000), 255, np.uint8), axis=1)
    array([255000, 255000], dtype=uint64)
    """
    return reduce_over_axes("sum", a, axis, dtype, out, keepdims, where, initial, weights)


def prod(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
) -> Any:
    """The product. A float product overflows or underflows only if its result does.

    >>> fx.prod([2.0**1000, 2.0**1000, 2.0**-1000, 2.0**-999])
    np.float64(2.0)
    """
    return reduce_over_axes("prod", a, axis, dtype, out, keepdims, where, initial)


def mean(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """The mean, accumulated as `sum` is; integers never wrap.

    >>> fx.mean(np.array([200, 200], np.uint8))
    np.float64(200.0)
    """
    return reduce_over_axes("mean", a, axis, dtype, out, keepdims, where)


def var(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    ddof: float = 0,
) -> Any:
    """The variance, in one pass over memory, and accurate however large the mean is.

    >>> fx.var([1e15, 1e15 + 2])
    np.float64(1.0)
    """
    return reduce_over_axes("var", a, axis, dtype, out, keepdims, where, ddof=ddof)


def std(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    ddof: float = 0,
) -> Any:
    """The standard deviation: the root of `var`.

    >>> fx.std([1, 3, 5], ddof=1)
    np.float64(2.0)
    """
    return reduce_over_axes("std", a, axis, dtype, out, keepdims, where, ddof=ddof)


def min(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
) -> Any:
    """The least value. NaN wins, and -0 is below +0.

    >>> fx.min([[3, 1], [2, 4]], axis=0)
    array([2, 1])
    """
    return reduce_over_axes("min", a, axis, dtype, out, keepdims, where, initial)


def max(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
) -> Any:
    """The greatest value. NaN wins, and +0 is above -0.

    >>> fx.max([[3, 1], [2, 4]], axis=0, initial=4)
    array([4, 4])
    """
    return reduce_over_axes("max", a, axis, dtype, out, keepdims, where, initial)


def argmin(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """The first position of the least value, flat in C order within the reduced axes.

    >>> fx.argmin([[3, 1], [1, 4]], axis=(0, 1))
    np.int64(1)
    """
    return reduce_over_axes("argmin", a, axis, dtype, out, keepdims, where)


def argmax(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """The first position of the greatest value, flat in C order within the reduced axes.

    >>> fx.argmax([1, np.nan, 7])
    np.int64(1)
    """
    return reduce_over_axes("argmax", a, axis, dtype, out, keepdims, where)


def any(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """Whether any value is not zero.

    >>> fx.any([[0, 0], [0, 2]], axis=1)
    array([False,  True])
    """
    return reduce_over_axes("any", a, axis, dtype, out, keepdims, where)


def all(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """Whether no value is zero.

    >>> fx.all([[1, 0], [1, 2]], axis=1)
    array([False,  True])
    """
    return reduce_over_axes("all", a, axis, dtype, out, keepdims, where)


def count_nonzero(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """The number of values that are not zero.

    >>> fx.count_nonzero([0.0, -0.0, 2.0, np.nan])
    np.int64(2)
    """
    return reduce_over_axes("count_nonzero", a, axis, dtype, out, keepdims, where)


def logsumexp(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """`log(sum(exp(a)))`, without overflow, in one pass.

    >>> fx.logsumexp([1000.0, -np.inf])
    np.float64(1000.0)
    """
    return reduce_over_axes("logsumexp", a, axis, dtype, out, keepdims, where)


def nansum(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
    weights: Any = None,
) -> Any:
    """`sum`, skipping NaN; with `weights`, the products that are NaN.

    >>> fx.nansum([1, np.nan, 2], weights=[10, 10, 1])
    np.float64(12.0)
    """
    return reduce_over_axes("nansum", a, axis, dtype, out, keepdims, where, initial, weights)


def nanprod(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
) -> Any:
    """`prod`, skipping NaN.

    >>> fx.nanprod([3, np.nan, 2])
    np.float64(6.0)
    """
    return reduce_over_axes("nanprod", a, axis, dtype, out, keepdims, where, initial)


def nanmean(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """`mean`, skipping NaN; NaN if nothing is left.

    >>> fx.nanmean([1, np.nan, 2])
    np.float64(1.5)
    """
    return reduce_over_axes("nanmean", a, axis, dtype, out, keepdims, where)


def nanvar(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    ddof: float = 0,
) -> Any:
    """`var`, skipping NaN; NaN unless more than `ddof` values are left.

    >>> fx.nanvar([1, np.nan, 5])
    np.float64(4.0)
    """
    return reduce_over_axes("nanvar", a, axis, dtype, out, keepdims, where, ddof=ddof)


def nanstd(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    ddof: float = 0,
) -> Any:
    """`std`, skipping NaN; NaN unless more than `ddof` values are left.

    >>> fx.nanstd([1, np.nan, 5])
    np.float64(2.0)
    """
    return reduce_over_axes("nanstd", a, axis, dtype, out, keepdims, where, ddof=ddof)


def nanmin(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
) -> Any:
    """`min`, skipping NaN; NaN if nothing is left.

    >>> fx.nanmin([3, np.nan, 2])
    np.float64(2.0)
    """
    return reduce_over_axes("nanmin", a, axis, dtype, out, keepdims, where, initial)


def nanmax(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
) -> Any:
    """`max`, skipping NaN; NaN if nothing is left.

    >>> fx.nanmax([3, np.nan, 2])
    np.float64(3.0)
    """
    return reduce_over_axes("nanmax", a, axis, dtype, out, keepdims, where, initial)


def nanargmin(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """`argmin`, skipping NaN; a ValueError if nothing is left.

    >>> fx.nanargmin([np.nan, np.inf])
    np.int64(1)
    """
    return reduce_over_axes("nanargmin", a, axis, dtype, out, keepdims, where)


def nanargmax(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """`argmax`, skipping NaN; a ValueError if nothing is left.

    >>> fx.nanargmax([np.nan, 1, 5, 5])
    np.int64(2)
    """
    return reduce_over_axes("nanargmax", a, axis, dtype, out, keepdims, where)
