"""What every reducing function does with its values, weights, `dtype` and `out`."""

from typing import Any, NamedTuple

import numpy as np

from .arrays import allocate, as_data, as_out, broadcastable
from .dtypes import BOOL, INTEGER, from_python, native, promote, require_number
from .ops import OPS, check_weighted, default_type, describe
from .work import Array, Data, DType, Reduction, Rows, Shape, Values


class Prepared(NamedTuple):
    values: Values
    reduction: Reduction
    result: Array  # to be written: `target` itself, or a new array


def optional_out(who: str, out: Any) -> Array | None:
    return None if out is None else as_out(who, out)


def result_array(
    who: str, shape: Shape, dtype: DType, target: Array | None, like: Data, private: bool = False
) -> Array:
    """`target` if a kernel can write this result straight into it, or else a new array."""
    if target is None:
        return allocate(who, shape, dtype, like)
    if target.shape != shape:
        raise ValueError(f"{who}: out has shape {target.shape}, but the result has shape {shape}")
    if require_number(who, "out", target.dtype) < require_number(who, "the result", dtype):
        raise TypeError(
            f"{who}: out has type {target.dtype}, which cannot hold a result of type {dtype}"
        )
    return (
        target
        if not private and native(target.dtype) == native(dtype)
        else allocate(who, shape, dtype, like)
    )


def chosen_type(dtype: Any, target: Array | None, default: DType) -> DType:
    return np.dtype(dtype) if dtype is not None else default if target is None else target.dtype


def as_ddof(who: str, ddof: Any) -> float:
    if not isinstance(ddof, int | float | np.integer | np.floating):
        raise TypeError(f"{who}: ddof must be a number, not {ddof!r}")
    return float(ddof)


def _is_weak(weights: Any) -> bool:
    return type(weights) in (bool, int, float, complex)


def weighted_type(who: str, weights: Any, dtype: DType) -> DType:
    """The type of the products of weights with values of type `dtype`."""
    # As in NumPy, a Python scalar takes the values' type if it is of their kind.
    weak = _is_weak(weights)
    if weak:
        weights = from_python(who, "weights", weights, default_type("sum", dtype))
    level = require_number(who, "weights", weights.dtype)
    own = require_number(who, "the data", dtype)
    if weak and level <= own and dtype != BOOL:
        return dtype
    return promote(
        dtype, np.dtype(np.complex64) if weak and level > own > INTEGER else weights.dtype
    )


def as_weights(
    who: str, weights: Any, dtype: DType, shape: Shape, out: Array | None
) -> tuple[Data, DType]:
    """The weights, and the type of their products with values of type `dtype`."""
    weak = _is_weak(weights)
    data = from_python(who, "weights", weights, default_type("sum", dtype)) if weak else weights
    data = as_data(who, "weights", data, out)
    product = weighted_type(who, weights if weak else data, dtype)
    return broadcastable(who, "weights", data, shape), product


def _all_true(data: Data) -> Data:
    ones = np.broadcast_to(np.True_, data.shape)
    return data._replace(array=ones, stride=0) if isinstance(data, Rows) and data.drops else ones


def prepare(
    who: str,
    op: str,
    data: Data,
    work_shape: Shape,
    result_shape: Shape,
    dtype: Any,
    target: Array | None,
    weights: Any = None,
    ddof: Any = 0,
    private: bool = False,
) -> Prepared:
    """With `private` the result is never `target`, since the call may yet fail after writing it."""
    source = data.dtype
    require_number(who, "the data", source)
    if weights is not None:
        check_weighted(who, op)
        weights, source = as_weights(who, weights, source, work_shape, target)
    own = default_type(op, source)
    computed = chosen_type(dtype, target, own)
    reduction = describe(who, op, source, computed)
    if private and OPS[op].gives == "position":
        computed = own  # which can hold the -1 that the caller looks for
    result = result_array(who, result_shape, computed, target, data, private)
    if reduction.kernel == "count":  # a sum of ones, for which the values need not be read
        data, reduction = _all_true(data), reduction._replace(kernel="sum", via=BOOL)
    if reduction.kernel.endswith("var"):
        reduction = reduction._replace(ddof=as_ddof(who, ddof))
    return Prepared(Values(data, weights), reduction, result)
