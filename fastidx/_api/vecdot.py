"""Dot products along an axis."""

from typing import Any

from .._core.arrays import (
    as_axis,
    as_data,
    common_shape,
    hand_over,
    move_last,
)
from .._core.backend import backend
from .._core.dtypes import promote, require_number
from .._core.ops import describe
from .._core.reducing import chosen_type, optional_out, result_array
from .._core.routing import routed
from .._core.work import Values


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
