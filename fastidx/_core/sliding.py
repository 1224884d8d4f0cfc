"""The geometry of sliding windows, shared by `windows`, `rolling` and `fold`."""

import sys
from typing import Any

import numpy as np

from .arrays import as_axes, as_integers
from .work import Shape, Slide


def per_axis(who: str, name: str, value: Any, count: int) -> tuple[int, ...]:
    """A positive number for each windowed axis; a single one serves them all."""
    numbers = as_integers(who, name, value)
    if min(numbers, default=1) < 1:
        raise ValueError(f"{who}: {name} is {value}, but must be at least 1")
    if type(value) is int or (type(value) is not tuple and np.ndim(value) == 0):
        return numbers * count
    if len(numbers) != count:
        raise ValueError(
            f"{who}: {name} is {value}, but needs one number for each of {count} windowed axes"
        )
    return numbers


def as_pads(who: str, pad: Any, count: int) -> list[tuple[int, int]]:
    """A (before, after) pair for each windowed axis, from any form that `np.pad` takes."""
    if type(pad) is int and 0 <= pad < sys.maxsize:
        return [(pad, pad)] * count
    widths = np.asarray(pad)
    if widths.dtype.kind not in "iu":
        raise TypeError(f"{who}: pad must hold integers, not {pad!r}")
    if (
        widths.ndim > 2
        or any(n not in (1, m) for n, m in zip(widths.shape[::-1], (2, count), strict=False))
        or (widths < 0).any()
    ):
        raise ValueError(
            f"{who}: pad is {pad}, but must be a width of 0 or more, a (before, after) pair, "
            f"or a pair for each of {count} windowed axes"
        )
    return [(before, after) for before, after in np.broadcast_to(widths, (count, 2)).tolist()]


def window_sizes(
    who: str, ndim: int, size: Any, axis: Any, repeats: bool = False
) -> tuple[Shape, Shape]:
    """The windowed axes and the size along each."""
    axes = as_axes(who, axis, ndim, repeats)
    if axis is None and len(as_integers(who, "size", size)) != ndim:
        raise ValueError(
            f"{who}: with axis=None, size needs a number for each of the {ndim} axes, "
            f"but is {size}; "
            "pass axis= to slide along some of them"
        )
    return axes, per_axis(who, "size", size, len(axes))


def sliding(
    who: str,
    shape: Shape,
    size: Any,
    step: Any,
    dilation: Any,
    axis: Any,
    pad: Any = 0,
    repeats: bool = False,
) -> list[Slide]:
    """With `repeats` an axis may be windowed twice, as in NumPy, if it is not stepped along."""
    axes, sizes = window_sizes(who, len(shape), size, axis, repeats)
    steps, dilations = (
        per_axis(who, name, value, len(axes))
        for name, value in (("step", step), ("dilation", dilation))
    )
    lengths, slides = list(shape), []
    for d, n, hop, gap, (before, after) in zip(
        axes, sizes, steps, dilations, as_pads(who, pad, len(axes)), strict=True
    ):
        if hop > 1 and axes.count(d) > 1:
            raise ValueError(f"{who}: axis {d} is named twice, so its step must be 1")
        length, reach = before + lengths[d] + after, (n - 1) * gap + 1
        if reach > length:
            padded = f" ({length} with its padding)" if before or after else ""
            raise ValueError(
                f"{who}: a window spans {reach} places, "
                f"but axis {d} has length {lengths[d]}{padded}"
            )
        if length > sys.maxsize // 4:
            raise ValueError(f"{who}: axis {d} would have length {length}, which is too large")
        lengths[d] = (length - reach) // hop + 1
        slides.append(Slide(d, n, min(hop, length), min(gap, length), before, lengths[d]))
    return slides
