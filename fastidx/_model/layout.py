"""Where the elements of a NumPy or CuPy array lie: addresses, strides and overlap."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from .operands import View
from .specs import Array, Shape


def is_writeable(a: Array) -> bool:
    return not isinstance(a, np.ndarray) or a.flags.writeable


def address(a: Any) -> int:
    return int(a.ctypes.data if isinstance(a, np.ndarray) else a.data.ptr)


def laid_out_as(shape: Shape, strides: Shape, itemsize: int, start: int) -> Array:
    """A NumPy array at these addresses, for arithmetic on strides. It must never be read."""
    layout = {"shape": shape, "strides": strides, "typestr": f"|V{itemsize}", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=layout | {"data": (start, False)}))


def is_aligned(a: Array) -> bool:
    if isinstance(a, np.ndarray):
        return a.flags.aligned
    steps = (stride for n, stride in zip(a.shape, a.strides, strict=True) if n > 1)
    return not a.size or math.gcd(address(a), *steps) % a.dtype.alignment == 0


def span(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    """The first byte of an array and the one after its last, counted from its first element."""
    if 0 in shape:
        return 0, 0
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + itemsize


def _device_bytes(a: Any) -> tuple[int, int]:
    low, high = (0, a.nbytes) if a.flags.c_contiguous else span(a.shape, a.strides, a.itemsize)
    return a.data.ptr + low, a.data.ptr + high


def overlap(a: Array, b: Array) -> bool:
    """Whether the two share a byte; True also where that is too hard to tell."""
    if not (a.size and b.size) or isinstance(a, np.ndarray) != isinstance(b, np.ndarray):
        return False
    if not isinstance(a, np.ndarray):
        first, second = _device_bytes(a), _device_bytes(b)
        if first[0] >= second[1] or second[0] >= first[1]:
            return False
        a, b = (laid_out_as(x.shape, x.strides, x.itemsize, address(x)) for x in (a, b))
    try:
        return np.shares_memory(a, b, max_work=10_000)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(a: Array) -> bool:
    if a.flags.forc or a.size == 0 or a.itemsize == 0:
        return False
    reach = a.itemsize
    for stride, length in sorted(
        (abs(s), n) for s, n in zip(a.strides, a.shape, strict=True) if n > 1
    ):
        if stride < reach:
            break
        reach += stride * (length - 1)
    else:
        return False
    # Two elements that overlap can be shifted until one leads the first axis that they differ in.
    while a.ndim:
        if overlap(a[:1], a[1:]):
            return True
        a = a[0, ...]
    return False


def unbroadcast(a: Array) -> Array:
    """`a` with its broadcast axes cut to length 1."""
    if all(a.strides):
        return a
    return a[(*(slice(None) if stride else slice(1) for stride in a.strides), ...)]


def unravel(positions: Array, lengths: Shape) -> list[Array]:
    """`np.unravel_index`, without its check, for which CuPy would wait for the device."""
    places = []
    for length in lengths[:0:-1]:
        places.append(positions % max(length, 1))
        positions = positions // max(length, 1)
    return [positions, *places[::-1]]


def row_numbers(view: View) -> tuple[Array, int, int]:
    """Where a view's entries lie in its array, as `rows`, `stride` and `start`.

    An entry is `start + rows * stride` bytes from the first element. A dropped one has the row -1.
    """
    a, places = view.array, unbroadcast(view.places)
    lengths, strides = (t[view.axis : view.axis + view.axes] for t in (a.shape, a.strides))
    if all(strides[k] == strides[k + 1] * lengths[k + 1] for k in range(view.axes - 1)):
        return places, strides[-1] if strides else 0, 0
    start = span(lengths, strides, 0)[0]
    each = unravel(np.maximum(places, 0), lengths)
    offsets = sum(place * stride for place, stride in zip(each, strides, strict=True)) - start
    return np.where(places < 0, -1, offsets), 1, start


def view_strides(view: View, steps: Shape) -> Shape:
    """The strides of the array under a view, with `steps` for the axes of its index."""
    strides: Shape = view.array.strides
    return strides[: view.axis] + steps + strides[view.axis + view.axes :]
