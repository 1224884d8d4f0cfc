"""Views of an array's own memory: sliding windows, or any strides."""

import sys
from typing import NamedTuple

import numpy as np

from ..._engine.backends import backend_of
from ..._engine.primitive import Primitive
from ..._model.arguments import as_integer, as_integers
from ..._model.calls import Call, Restride, Windows
from ..._model.dtypes import require_movable
from ..._model.layout import is_writeable, overlaps_itself, span
from ..._model.specs import Array, AxisLike, Lengths, Shape, ShapeDtype, Specs
from ..._model.windows import counted_shape, window_sizes, window_specs


def strided_view(a: Array, shape: Shape, strides: Shape, offset: int = 0) -> Array:
    """A view that is writable if `a` is and it does not overlap itself."""
    view = backend_of(a).restride(a, shape, strides, offset, is_writeable(a))
    if isinstance(view, np.ndarray) and overlaps_itself(view):
        view.flags.writeable = False
    return view


class WindowViewOptions(NamedTuple):
    size: Lengths
    step: Lengths
    dilation: Lengths
    axis: AxisLike


def _check_windows(who: str, x: Specs, options: WindowViewOptions) -> Call[Windows]:
    size, step, dilation, axis = options
    shape = x.data.shape
    axes, sizes = window_sizes(who, len(shape), size, axis, repeats=True)
    specs = window_specs(who, shape, axes, sizes, step, dilation)
    result = ShapeDtype(counted_shape(shape, specs) + sizes, x.data.dtype)
    return Call(who, result, Windows(shape, specs))


def _windows(work: Windows, _: None, a: Array, *unused: None) -> Array:
    shape, strides = list(work.shape), list(a.strides)
    for spec in work.windows:
        stride = a.strides[spec.axis]
        shape[spec.axis] = spec.windows
        # A step that is never taken may be too large for a stride.
        strides[spec.axis] = stride * spec.step if spec.windows > 1 else stride
        shape.append(spec.size)
        strides.append(stride * spec.dilation)
    return strided_view(a, tuple(shape), tuple(strides))


class StrideOptions(NamedTuple):
    shape: Lengths
    strides: Lengths
    offset: int
    writeable: bool


def _check_strides(who: str, x: Specs, options: StrideOptions) -> Call[Restride]:
    shape, strides, offset, writeable = options
    require_movable(who, "a", x.data.dtype)
    shape, strides = as_integers(who, "shape", shape), as_integers(who, "strides", strides)
    offset = as_integer(who, "offset", offset)
    if len(shape) != len(strides) or min(shape, default=0) < 0:
        raise ValueError(
            f"{who}: shape {shape} needs a stride for each axis, and no negative length; "
            f"strides is {strides}"
        )
    if any(n > sys.maxsize or n < -sys.maxsize for n in (*shape, *strides, offset)):
        raise ValueError(f"{who}: shape, strides and offset must fit in 64 bits")
    return Call(
        who, ShapeDtype(shape, x.data.dtype), Restride(shape, strides, offset, bool(writeable))
    )


def _restride(work: Restride, _: None, a: Array, *unused: None) -> Array:
    shape, strides, offset, writeable = work
    if writeable and not is_writeable(a):
        raise ValueError("as_strided: a is read-only, so a view of it cannot be writeable")
    if 0 in shape:
        return backend_of(a).restride(a, shape, strides, 0, writeable)
    low, high = span(shape, strides, a.itemsize)
    first, last = span(a.shape, a.strides, a.itemsize)
    if offset + low < first or offset + high > last:
        raise ValueError(
            f"as_strided: the view would cover bytes {offset + low} to {offset + high}, "
            f"but a spans only {first} to {last}"
        )
    return backend_of(a).restride(a, shape, strides, offset, writeable)


WINDOWS = Primitive(
    "windows",
    "- a - - -",
    WindowViewOptions,
    _check_windows,
    lambda *_: _windows,
    lengths="size",
    allocates=False,
)
AS_STRIDED = Primitive(
    "as_strided",
    "- a - - -",
    StrideOptions,
    _check_strides,
    lambda *_: _restride,
    lengths="shape strides offset",
    allocates=False,
    reads_strides=True,
)
