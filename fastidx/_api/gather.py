"""Gather: copies of the rows or elements that an index names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _cpu
from .._core.arrays import allocate, apart_from, as_array, as_out, for_moving, hand_over
from .._core.backend import backend
from .._core.dtypes import fill_value, rank, require_movable
from .._core.indices import along_axis, at_axis, raise_bad_index
from .._core.routing import routed
from .._core.work import Array, Indexing


def take(
    who: str,
    a: Array,
    indexing: Indexing,
    fill: Any,
    target: Array | None,
    axis_numbers: Sequence[int] | None = None,
) -> Array:
    """The one way into the gather kernel; `target` has been checked but for its shape."""
    require_movable(who, "a", a.dtype)
    if target is not None and target.shape != indexing.shape:
        raise ValueError(
            f"{who}: out has shape {target.shape}, but the result has shape {indexing.shape}"
        )
    # Types that only NumPy can convert are converted after the gather, so that `a` is not copied.
    direct = target is not None and (
        target.dtype == a.dtype or None not in (rank(a.dtype), rank(target.dtype))
    )
    if target is not None:
        for_moving(who, "a", np.empty(0, a.dtype), target)
    result = target if target is not None and direct else allocate(who, indexing.shape, a.dtype, a)
    filler = np.zeros((), result.dtype) if fill is None else fill_value(who, fill, result.dtype)
    try:
        backend(a).gather(result, apart_from(target, a), indexing, filler, result is not target)
    except _cpu.BadIndex:
        raise_bad_index(who, "a", a.shape, indexing, axis_numbers)
    return result


def gather(
    a: Any,
    index: Any,
    axis: int | None = 0,
    *,
    bounds: str = "raise",
    fill: Any = None,
    out: Any = None,
) -> Any:
    """Copy `a[:, ..., :, index]`, with the index at `axis`.

    An index of any shape and integer type replaces that axis. A tuple of k index arrays, broadcast
    together, replaces the k axes from `axis` on, and a boolean index is a mask. With `axis=None`
    the index holds flat C-order positions. `bounds` is "raise", "wrap", "clip" or "drop", which
    gives `fill` (by default the type's zero) for an index outside the axis.

    >>> a = np.arange(6).reshape(3, 2)
    >>> fx.gather(a, [2, 0])
    array([[4, 5],
           [0, 1]])
    >>> fx.gather(a, ([0, 2, -1], [1, 1, 0]), bounds="drop", fill=-9)
    array([ 1,  5, -9])
    """
    if type(a) is np.ndarray and out is fill is None and type(bounds) is str and bounds == "raise":
        result = _cpu.quick_gather(a, index, axis, False)
        if result is not None:
            return result
    return _gather(a, index, axis, bounds, fill, out)


@routed("a out", "index", "gather")
def _gather(a: Any, index: Any, axis: int | None, bounds: str, fill: Any, out: Any) -> Any:
    array = as_array("gather", "a", a)
    target = None if out is None else as_out("gather", out)
    indexing = at_axis("gather", array.shape, index, axis, bounds, target)
    return hand_over(take("gather", array, indexing, fill, target), target, out)


def gather_along(
    a: Any,
    index: Any,
    axis: int | None = -1,
    *,
    bounds: str = "raise",
    fill: Any = None,
    out: Any = None,
) -> Any:
    """Pick elements along `axis` with an index of their own for each line, as `np.take_along_axis`.

    The index has as many axes as `a`, and broadcasts against it on the others. `bounds`, `fill`
    and `out` are those of `gather`.

    >>> fx.gather_along([[10, 20, 30], [40, 50, 60]], [[2], [0]])
    array([[30],
           [40]])
    """
    if type(a) is np.ndarray and out is fill is None and type(bounds) is str and bounds == "raise":
        result = _cpu.quick_gather(a, index, axis, True)
        if result is not None:
            return result
    return _gather_along(a, index, axis, bounds, fill, out)


@routed("a out", "index")
def _gather_along(a: Any, index: Any, axis: int | None, bounds: str, fill: Any, out: Any) -> Any:
    array = as_array("gather_along", "a", a)
    target = None if out is None else as_out("gather_along", out)
    indexing = along_axis("gather_along", array.shape, index, axis, bounds, target)
    return hand_over(take("gather_along", array, indexing, fill, target), target, out)
