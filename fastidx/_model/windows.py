"""The geometry of sliding windows, shared by `windows`, `rolling` and `fold`."""

import sys
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from .arguments import as_axes, as_integer, as_integers, check_choice, is_several
from .lengths import known_true
from .specs import Array, Shape

_LONGEST = sys.maxsize // 4  # so that no place in a padded axis overflows in a kernel


class WindowSpec(NamedTuple):
    """Windows along one axis: window k takes the places `k * step + j * dilation - before`."""

    axis: int
    size: int
    step: int
    dilation: int
    before: int
    windows: int  # how many

    @property
    def places(self) -> int:
        """How many places lie from the start of the first window to the end of the last."""
        return (self.windows - 1) * self.step + (self.size - 1) * self.dilation + 1

    def without_spare_pads(self, length: int) -> "WindowSpec":
        """The same windows over an axis of this length, without the pads that all of them have."""
        before = min(self.before, (self.windows - 1) * self.step)
        size = max(min(self.size - self.before + before, length + before), 0)
        step = self.step if self.windows > 1 else max(size, 1)
        return self._replace(size=size, step=step, before=before)


class Border(IntEnum):
    """What the pads hold; as `Border` in _kernels/kernels.h. The names are those of `np.pad`."""

    NONE = 0
    EDGE = 1
    REFLECT = 2
    SYMMETRIC = 3
    WRAP = 4


_BORDERS = {border.name.lower(): border for border in Border if border}


def as_border(who: str, border: Any) -> Border:
    if border is None:
        return Border.NONE
    check_choice(who, "border", border, _BORDERS)
    return _BORDERS[border]


def border_places(first: int, end: int, length: int, border: Border) -> Array:
    """For places `first` to `end` of an axis, pads included, the place that each one repeats."""
    return folded_places(np.arange(first, end), length, border)


def folded_places(places: Array, length: Any, border: Border) -> Array:
    """Map places in the pads to those inside the axis whose values they repeat.

    `length` may be an array, with the length of the axis for each place.
    """
    if border is Border.EDGE:
        return places.clip(0, length - 1)
    if border is Border.WRAP:
        return places % length  # type: ignore[no-any-return]
    twice = border is Border.SYMMETRIC  # whether an end is repeated in its mirror image
    period = 2 * (length - 1 + twice) + (length + twice == 1)
    places = places % period
    mirrored: Array = np.where(places < length, places, period - twice - places)
    return mirrored


def covered_places(spec: WindowSpec, length: int, border: Border) -> Array:
    """`border_places` for every place that the windows cover."""
    return border_places(-spec.before, spec.places - spec.before, length, border)


def _per_axis(who: str, name: str, value: object, count: int) -> tuple[int, ...]:
    """A positive number for each windowed axis; a single one serves them all."""
    numbers = as_integers(who, name, value)
    if any(n < 1 for n in numbers):
        raise ValueError(f"{who}: {name} is {value}, but must be at least 1")
    if not is_several(value):
        return numbers * count
    if len(numbers) != count:
        raise ValueError(
            f"{who}: {name} is {value}, but needs one number for each of {count} windowed axes"
        )
    return numbers


def as_pads(who: str, pad: Any, count: int) -> list[Shape]:
    """A (before, after) pair for each windowed axis, from any form that `np.pad` takes."""
    nested = is_several(pad) and any(map(is_several, pad))
    try:
        rows = [
            tuple(as_integer(who, "pad", n) for n in (row if is_several(row) else (row,)))
            for row in (pad if nested else (pad,))
        ]
    except TypeError:
        raise TypeError(f"{who}: pad must hold integers, not {pad!r}") from None
    if len(rows) not in (1, count) or any(len(row) not in (1, 2) or min(row) < 0 for row in rows):
        raise ValueError(
            f"{who}: pad is {pad}, but must be a width of 0 or more, a (before, after) pair, "
            f"or a pair for each of {count} windowed axes"
        )
    return [(row[0], row[-1]) for row in (rows * count if len(rows) == 1 else rows)]


def window_sizes(
    who: str, ndim: int, size: object, axis: object, repeats: bool = False
) -> tuple[Shape, Shape]:
    """The windowed axes and the size along each. With `repeats` an axis may be named twice."""
    axes = as_axes(who, axis, ndim, repeats)
    if axis is None and len(as_integers(who, "size", size)) != ndim:
        raise ValueError(
            f"{who}: with axis=None, size needs a number for each of the {ndim} axes, "
            f"but is {size}; pass axis= to slide along some of them"
        )
    return axes, _per_axis(who, "size", size, len(axes))


def window_specs(
    who: str,
    shape: Shape,
    axes: Shape,
    sizes: Shape,
    step: object,
    dilation: object,
    pad: object = None,
) -> tuple[WindowSpec, ...]:
    """An empty axis that is padded, even by nothing, may have no window; any other needs one."""
    steps = _per_axis(who, "step", step, len(axes))
    dilations = _per_axis(who, "dilation", dilation, len(axes))
    pads = [(0, 0)] * len(axes) if pad is None else as_pads(who, pad, len(axes))
    lengths, specs = list(shape), []
    for d, size, hop, gap, (before, after) in zip(axes, sizes, steps, dilations, pads, strict=True):
        if hop > 1 and axes.count(d) > 1:
            raise ValueError(f"{who}: axis {d} is named twice, so its step must be 1")
        length, reach = before + lengths[d] + after, (size - 1) * gap + 1
        too_short = known_true(reach > length)
        if too_short and (pad is None or lengths[d] != 0):
            padded = f" ({length} with its padding)" if before or after else ""
            raise ValueError(
                f"{who}: a window spans {reach} places, "
                f"but axis {d} has length {lengths[d]}{padded}"
            )
        if known_true(length > _LONGEST) or reach > _LONGEST:
            raise ValueError(f"{who}: axis {d} would have length {length}, which is too large")
        lengths[d] = 0 if too_short else (length - reach) // hop + 1
        # A step that is never taken may be too large for a stride.
        hop = max(length, 1) if hop > 1 and known_true(hop > length) else hop
        specs.append(WindowSpec(d, size, hop, 1 if size == 1 else gap, before, lengths[d]))
    return tuple(specs)


def counted_shape(shape: Shape, specs: tuple[WindowSpec, ...]) -> Shape:
    """`shape`, with the number of windows along each windowed axis."""
    counts = {spec.axis: spec.windows for spec in specs}
    return tuple(counts.get(d, n) for d, n in enumerate(shape))


def part_of(spec: WindowSpec, first: int, end: int, length: int) -> tuple[slice, WindowSpec]:
    """The places of an axis that windows `first` to `end` cover, and those windows within them."""
    start = first * spec.step - spec.before
    low = min(max(start, 0), length)
    part = spec._replace(before=max(low - start, 0), windows=end - first)
    return slice(low, min(max(start + part.places, low), length)), part


def as_footprint(who: str, footprint: object, specs: tuple[WindowSpec, ...]) -> bytes:
    """The bytes of a footprint; none if it is None, or has every place."""
    if footprint is None:
        return b""
    mask, sizes = np.asarray(footprint), tuple(int(spec.size) for spec in specs)
    if mask.shape != sizes:
        raise ValueError(f"{who}: footprint has shape {mask.shape}, but a window has {sizes}")
    if mask.dtype != bool:
        raise TypeError(f"{who}: footprint must hold booleans; compare it with 0 to get those")
    if not mask.any():
        raise ValueError(f"{who}: footprint has no place that is true")
    return b"" if mask.all() else mask.tobytes()


def footprint_array(footprint: bytes, specs: tuple[WindowSpec, ...]) -> Array:
    return np.frombuffer(footprint, bool).reshape([spec.size for spec in specs])


def runs_of(footprint: Array) -> dict[int, Array]:
    """For each length of the runs along a footprint's last axis, their first places, flat."""
    rows = footprint.reshape(-1, footprint.shape[-1])
    row, column = np.diff(rows, prepend=False, append=False).nonzero()
    starts, lengths = (row * rows.shape[1] + column)[::2], np.diff(column)[::2]
    return {int(length): starts[lengths == length] for length in np.unique(lengths)}
