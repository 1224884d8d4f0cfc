"""Fold: windows put back where they came from."""

from typing import Any

import numpy as np

from .._core.arrays import (
    allocate,
    apart_from,
    as_array,
    as_axes,
    as_integers,
    for_moving,
    hand_over,
)
from .._core.backend import backend
from .._core.dtypes import require_movable
from .._core.ops import check_choice
from .._core.reducing import chosen_type, optional_out, prepare, result_array
from .._core.routing import routed
from .._core.sliding import sliding
from .._core.work import Rows


@routed("windows out")
def fold(
    windows: Any,
    shape: Any,
    op: str = "sum",
    *,
    step: Any = 1,
    dilation: Any = 1,
    axis: Any = None,
    pad: Any = 0,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """The adjoint of `windows`: overlap-add, or col2im, for any number of axes.

    `shape` is that of the whole result, and the last axes of `windows` are the window axes. `op` is
    "sum", "mean", "min", "max" or "set", which keeps the last window in C order. What falls on the
    places that `pad` adds is discarded, and places that no window covers are 0.

    >>> fx.fold(fx.windows([1, 2, 3, 4], 2), 4)
    array([1, 4, 6, 4])
    >>> fx.fold(fx.windows([1, 2, 3, 4], 2), 4, "mean")
    array([1., 2., 3., 4.])
    """
    who = "fold"
    check_choice(who, "op", op, ("sum", "mean", "min", "max", "set"))
    target = optional_out(who, out)
    array = apart_from(target, as_array(who, "windows", windows))
    shape = as_integers(who, "shape", shape)
    if min(shape, default=0) < 0:
        raise ValueError(f"{who}: shape is {shape}, but lengths cannot be negative")
    axes = as_axes(who, axis, len(shape))
    if array.ndim != len(shape) + len(axes):
        raise ValueError(
            f"{who}: windows has shape {array.shape}, but needs {len(shape) + len(axes)} axes: "
            f"one for each of shape {shape}, and {len(axes)} for the windows"
        )
    sizes = array.shape[len(shape) :]
    slides = sliding(who, shape, sizes, step, dilation, axes, pad)
    counts = {s.axis: s.windows for s in slides}
    expected = tuple(counts.get(d, n) for d, n in enumerate(shape)) + sizes
    if array.shape != expected:
        raise ValueError(
            f"{who}: windows has shape {array.shape}, but those of shape {shape} have {expected}"
        )

    if op != "set":
        _, reduction, result = prepare(who, op, array, array.shape, shape, dtype, target)
        zero = np.zeros((), result.dtype)
        backend(array).fold(result, array, slides, reduction._replace(fill=zero), zero)
        return hand_over(result, target, out)
    dtype = chosen_type(dtype, target, array.dtype)
    require_movable(who, "the result", dtype)
    if target is not None and (target.dtype, target.shape) == (dtype, shape):
        result = target
    else:
        result = (
            allocate(who, shape, dtype, array)
            if target is None
            else result_array(who, shape, dtype, target, array)
        )
    source, moved = for_moving(who, "windows", array, result)
    assert not isinstance(source, Rows)
    backend(array).fold(moved, source, slides, None, np.zeros((), moved.dtype))
    return hand_over(result, target, out)
