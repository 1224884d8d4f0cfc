"""The checks and the work that all the functions of reduce.py share."""

import math
from typing import Any, TypeAlias

import numpy as np

from .. import _cpu
from .._core.arrays import (
    as_array,
    as_axes,
    as_data,
    as_values,
    broadcastable,
    converted,
    hand_over,
)
from .._core.backend import backend
from .._core.dtypes import require_castable
from .._core.ops import OPS, default_type, describe, empty_result
from .._core.reducing import optional_out, prepare
from .._core.routing import routed
from .._core.work import Array, DType, Reduction, Rows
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


def reduce_over_axes(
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


def _least(a: Array) -> Any:
    return reduce_over_axes("min", a, None, None, None, False, True)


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
    if may_find_nothing and result.size and _least(result) < 0:
        raise ValueError(
            f"{op}: a slice has no values"
            if where is not True
            else f"{op}: All-NaN slice encountered"
        )
    if may_find_nothing and dtype is not None:
        result = converted(result, np.dtype(dtype))
    return hand_over(result, target, out)
