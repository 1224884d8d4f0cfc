"""Reductions over axes.

They share NumPy's keywords: `axis` (a number, a tuple or None), `dtype`, which names the result's
type and never narrows the accumulator, `out`, `keepdims` and `where`.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from .. import _cpu
from .._core.arrays import (
    as_array,
    as_axes,
    as_axis,
    as_data,
    as_values,
    broadcastable,
    common_shape,
    converted,
    hand_over,
    move_last,
)
from .._core.backend import backend
from .._core.dtypes import promote, require_castable, require_number
from .._core.ops import OPS, default_type, describe, empty_result
from .._core.reducing import chosen_type, optional_out, prepare, result_array
from .._core.routing import routed
from .._core.work import Array, DType, Reduction, Rows, Values
from .view import QUICK

Axis: TypeAlias = int | tuple[int, ...] | None


@_cpu.Recipes
def _plain_recipe(op: str, dtype: DType) -> tuple[Reduction, DType] | None:
    """How to reduce an array that is not empty, or None if the call needs a closer look."""
    if op.startswith("nanarg"):
        return None
    try:
        result = default_type(op, dtype)
        reduction = describe(op, op, dtype, result)
    except TypeError:
        return None
    return _with_fill(op, reduction, result), result


def _with_fill(op: str, reduction: Reduction, dtype: DType) -> Reduction:
    """The extremes are the only ops whose own result for no values is not the one wanted."""
    return (
        reduction._replace(fill=empty_result(op, op, dtype))
        if OPS[op].gives == "same"
        else reduction
    )


def _as_initial(op: str, initial: Any, reduction: Reduction, dtype: DType) -> Array:
    value = as_values(op, "initial", initial, dtype, None)
    if isinstance(value, Rows) or value.ndim:
        raise ValueError(f"{op}: initial must be a scalar, but has shape {value.shape}")
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{op}: initial is on a GPU; pass a Python or NumPy scalar")
    require_castable(op, "initial", value.dtype, dtype)
    with np.errstate(over="ignore"):
        return value.astype(value.dtype if reduction.via is None else reduction.via)


def _quickly(
    op: str,
    a: Any,
    axis: Axis,
    dtype: Any,
    out: Any,
    keepdims: bool,
    where: Any,
    initial: Any = None,
    weights: Any = None,
    ddof: Any = 0,
) -> Any:
    # Apart from _reduce, whose closures would be set up on every small call.
    plain = type(a) in QUICK and dtype is out is initial is weights is None and where is True
    if plain and keepdims is False and type(ddof) is int and ddof == 0:
        quick = _cpu.quick_reduce(a, axis, op, _plain_recipe)
        if quick is not None:
            return quick
    return _reduce(op, a, axis, dtype, out, keepdims, where, initial, weights, ddof)


@routed("a out where weights", who="op")
def _reduce(
    op: str,
    a: Any,
    axis: Axis,
    dtype: Any,
    out: Any,
    keepdims: bool,
    where: Any,
    initial: Any,
    weights: Any,
    ddof: Any,
) -> Any:
    target = optional_out(op, out)
    data = as_data(op, "a", a, target)
    shape = data.shape
    # As in NumPy, a scalar has an axis 0 or -1 to reduce.
    axes = (
        () if not shape and type(axis) is int and axis in (0, -1) else as_axes(op, axis, len(shape))
    )
    kept = tuple(1 if d in axes else n for d, n in enumerate(shape) if keepdims or d not in axes)
    gives, drops = OPS[op].gives, isinstance(data, Rows) and data.drops
    may_find_nothing = (
        gives == "position" and not drops and (op.startswith("nan") or where is not True)
    )
    values, reduction, result = prepare(
        op, op, data, shape, kept, dtype, target, weights, ddof, may_find_nothing
    )
    if where is not True:
        mask = as_array(op, "where", where)
        if mask.dtype.kind != "b":
            raise TypeError(f"{op}: where has type {mask.dtype}, but must hold booleans")
        values = values._replace(
            mask=broadcastable(op, "where", as_data(op, "where", mask, target), shape)
        )
    if initial is not None:
        reduction = reduction._replace(initial=_as_initial(op, initial, reduction, result.dtype))
    elif gives in ("same", "position") and not drops:
        hint = "; pass initial=" if gives == "same" else ""
        if math.prod(shape[d] for d in axes) == 0:
            raise ValueError(f"{op}: the reduced axes of a, of shape {shape}, are empty{hint}")
        if gives == "same" and where is not True:
            raise ValueError(f"{op}: where may leave a slice empty{hint}")
    kernels, reduction = backend(result), _with_fill(op, reduction, result.dtype)
    found = None
    if gives == "same" and where is not True and initial is None:  # which only a view allows
        found = _reduce("count", a, axes, bool, None, keepdims, where, None, None, 0)
    kernels.reduce(result, shape, axes, values, reduction)
    if found is not None and reduction.fill is not None:
        kernels.copy(result, reduction.fill, ~found)
    if may_find_nothing and result.size and min(result) < 0:
        raise ValueError(
            f"{op}: a slice has no values"
            if where is not True
            else f"{op}: All-NaN slice encountered"
        )
    if may_find_nothing and dtype is not None:
        result = converted(result, np.dtype(dtype))
    return hand_over(result, target, out)


@routed("a b out")
def vecdot(a: Any, b: Any, *, axis: int = -1, dtype: Any = None, out: Any = None) -> Any:
    """The sum of `conj(a) * b` along an axis, as `np.vecdot`; either may be an indexed view.

    >>> fx.vecdot([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    who = "vecdot"
    target = optional_out(who, out)
    x, y = (as_data(who, name, value, target) for name, value in (("a", a), ("b", b)))
    x, y = (move_last(data, as_axis(who, axis, data.ndim)) for data in (x, y))
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(
            f"{who}: along axis {axis}, a has length {x.shape[-1]} but b has {y.shape[-1]}"
        )
    shape = common_shape(who, f"with axis {axis} moved last, a and b", x.shape, y.shape)
    require_number(who, "a", x.dtype)
    require_number(who, "b", y.dtype)
    product = promote(x.dtype, y.dtype)
    computed = chosen_type(dtype, target, product)
    reduction = describe(who, "sum", product, computed)
    result = result_array(who, shape[:-1], computed, target, x)
    backend(result).reduce(
        result, shape, (len(shape) - 1,), Values(x, y, conjugate=True), reduction
    )
    return hand_over(result, target, out)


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
    return _quickly("sum", a, axis, dtype, out, keepdims, where, initial, weights)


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
    return _quickly("prod", a, axis, dtype, out, keepdims, where, initial)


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
    return _quickly("mean", a, axis, dtype, out, keepdims, where)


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
    return _quickly("var", a, axis, dtype, out, keepdims, where, ddof=ddof)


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
    return _quickly("std", a, axis, dtype, out, keepdims, where, ddof=ddof)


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
    return _quickly("min", a, axis, dtype, out, keepdims, where, initial)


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
    return _quickly("max", a, axis, dtype, out, keepdims, where, initial)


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
    return _quickly("argmin", a, axis, dtype, out, keepdims, where)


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
    return _quickly("argmax", a, axis, dtype, out, keepdims, where)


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
    return _quickly("any", a, axis, dtype, out, keepdims, where)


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
    return _quickly("all", a, axis, dtype, out, keepdims, where)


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
    return _quickly("count_nonzero", a, axis, dtype, out, keepdims, where)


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
    return _quickly("logsumexp", a, axis, dtype, out, keepdims, where)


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
    return _quickly("nansum", a, axis, dtype, out, keepdims, where, initial, weights)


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
    return _quickly("nanprod", a, axis, dtype, out, keepdims, where, initial)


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
    return _quickly("nanmean", a, axis, dtype, out, keepdims, where)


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
    return _quickly("nanvar", a, axis, dtype, out, keepdims, where, ddof=ddof)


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
    return _quickly("nanstd", a, axis, dtype, out, keepdims, where, ddof=ddof)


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
    return _quickly("nanmin", a, axis, dtype, out, keepdims, where, initial)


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
    return _quickly("nanmax", a, axis, dtype, out, keepdims, where, initial)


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
    return _quickly("nanargmin", a, axis, dtype, out, keepdims, where)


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
    return _quickly("nanargmax", a, axis, dtype, out, keepdims, where)
