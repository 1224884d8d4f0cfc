"""True views of an array: sliding windows, and any strides that stay inside it."""

import sys
from typing import Any

import numpy as np

from .._core.arrays import as_array, as_integer, as_integers, is_writeable, overlaps_itself, span
from .._core.backend import backend
from .._core.dtypes import require_movable
from .._core.routing import routed
from .._core.sliding import sliding
from .._core.work import Array, Shape


def strided_view(a: Array, shape: Shape, strides: Shape, offset: int = 0) -> Array:
    """A view that is writable if `a` is and it does not overlap itself."""
    view = backend(a).restride(a, shape, strides, offset, is_writeable(a))
    if isinstance(view, np.ndarray) and overlaps_itself(view):
        view.flags.writeable = False
    return view


@routed("a")
def windows(a: Any, size: Any, *, step: Any = 1, dilation: Any = 1, axis: Any = None) -> Any:
    """A view of the sliding windows of `a`, with the window axes last.

    `size`, `step`, `dilation` and `axis` are numbers or tuples. `axis=None` means every axis, and
    then needs a size for each. The view is read-only where windows overlap.

    >>> fx.windows(np.arange(7), 3, step=2)
    array([[0, 1, 2],
           [2, 3, 4],
           [4, 5, 6]])
    """
    array = as_array("windows", "a", a)
    shape, strides = list(array.shape), list(array.strides)
    for slide in sliding("windows", array.shape, size, step, dilation, axis, repeats=True):
        stride = array.strides[slide.axis]
        shape[slide.axis] = slide.windows
        # A step that is never taken may be too large for a stride.
        strides[slide.axis] = stride * slide.step if slide.windows > 1 else stride
        shape.append(slide.size)
        strides.append(stride * slide.dilation if slide.size > 1 else stride)
    return strided_view(array, tuple(shape), tuple(strides))


@routed("a")
def as_strided(
    a: Any, shape: Any, strides: Any, *, offset: int = 0, writeable: bool = False
) -> Any:
    """A view with the given shape and strides, which must stay within the memory that `a` spans.

    `strides` and `offset` are in bytes, and `offset` counts from the first element of `a`.

    >>> fx.as_strided(np.arange(6, dtype=np.int16), (2, 2), (4, 2), offset=2)
    array([[1, 2],
           [3, 4]], dtype=int16)
    """
    who = "as_strided"
    array = as_array(who, "a", a)
    require_movable(who, "a", array.dtype)
    shape, strides = as_integers(who, "shape", shape), as_integers(who, "strides", strides)
    offset = as_integer(who, "offset", offset)
    if len(shape) != len(strides) or min(shape, default=0) < 0:
        raise ValueError(
            f"{who}: shape {shape} needs a stride for each axis, and no negative length; "
            f"strides is {strides}"
        )
    if max(map(abs, (*shape, *strides, offset))) > sys.maxsize:
        raise ValueError(f"{who}: shape, strides and offset must fit in 64 bits")
    if writeable and not is_writeable(array):
        raise ValueError(f"{who}: a is read-only, so a view of it cannot be writeable")
    if 0 in shape:
        return backend(array).restride(array, shape, strides, 0, writeable)
    low, high = span(shape, strides, array.itemsize)
    first, last = span(array.shape, array.strides, array.itemsize)
    if offset + low < first or offset + high > last:
        raise ValueError(
            f"{who}: the view would cover bytes {offset + low} to {offset + high}, "
            f"but a spans only {first} to {last}"
        )
    return backend(array).restride(array, shape, strides, offset, writeable)
