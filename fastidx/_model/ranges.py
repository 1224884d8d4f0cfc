"""How a call's index marks ranges of an axis: by offsets, or as windows by key or by time."""

import datetime
import math
from enum import IntEnum
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from .arguments import as_integer
from .dtypes import FLOAT64, REAL, UINT64, numeric_kind
from .lengths import differ
from .specs import DType, PlanSpec, Scalar
from .windows import Border

_SECONDS = {"W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1} | {
    unit: Fraction(1, 1000**k) for k, unit in enumerate(("ms", "us", "ns", "ps", "fs", "as"), 1)
}
_MONTHS = {"Y": 12, "M": 1}


class RangeSource(IntEnum):
    """What the index holds."""

    OFFSETS = 0
    STOPS = 1  # a tuple of starts and stops
    COUNTED = 2  # labels, within which a window has `size` places
    TIMED = 3  # a tuple of any labels and of times, of which a window spans `size`


class Origin(IntEnum):
    """What an arg op counts from; as `Ranges::Origin` in _kernels/kernels.h."""

    AXIS = 0
    START = 1  # of the range
    WINDOW = 2  # `before` places ahead of the window's own place, wherever its group starts


class RangeSpec(NamedTuple):
    """How to find the ranges in the index, and for windows, how far each one reaches."""

    source: RangeSource
    size: Any = 0
    before: int = 0
    border: Border = Border.NONE
    grouped: bool = False
    # The number of groups; a label outside them leaves its place out. If None, the largest label
    # decides, and a negative one is an error.
    groups: int | None = None
    has_nat: bool = False  # the times are dates or durations, as int64

    @property
    def origin(self) -> Origin:
        if self.source in (RangeSource.OFFSETS, RangeSource.STOPS):
            return Origin.AXIS
        return (
            Origin.WINDOW
            if self.source is RangeSource.COUNTED and not self.border
            else Origin.START
        )

    @property
    def length(self) -> Scalar:
        """The size of a window by time."""
        return Scalar.of(np.array(self.size, FLOAT64 if type(self.size) is float else UINT64))


def check_line(who: str, name: str, spec: Any, axis: int, length: int) -> None:
    """Require labels or times to have one entry for each place of an axis."""
    if differ(spec.shape, (length,)):
        raise ValueError(
            f"{who}: {name} has shape {spec.shape}, but needs one entry for each of the "
            f"{length} places of axis {axis}"
        )


def check_by(who: str, spec: Any, axis: int, length: int) -> None:
    if type(spec) is not PlanSpec and spec.dtype.kind not in "iub":
        raise TypeError(
            f"{who}: by has type {spec.dtype}, but must hold integers. "
            "fx.factorize and fx.bins make labels of any other keys"
        )
    check_line(who, "by", spec, axis, length)


def _is_duration(size: object) -> bool:
    return isinstance(size, np.timedelta64 | datetime.timedelta)


def ticks_of(who: str, name: str, size: Any, dtype: DType) -> Fraction:
    """A duration, in the unit of these dates."""
    if not _is_duration(size):
        raise TypeError(
            f"{who}: on has type {dtype}, so {name} must be a duration, such as "
            f'np.timedelta64(60, "s"), not {size!r}'
        )
    size = size.to_numpy() if hasattr(size, "to_numpy") else size
    if isinstance(size, np.timedelta64):
        own, own_count = np.datetime_data(size.dtype)
        ticks = int(size.astype(np.int64)) * own_count
    else:  # Python's may have more microseconds than 64 bits hold
        own, ticks = "us", size // datetime.timedelta(microseconds=1)
    if ticks <= 0:
        raise ValueError(f"{who}: {name} is {size}, but must be more than 0")
    unit, count = np.datetime_data(dtype)
    for table in (_SECONDS, _MONTHS):
        if own in table and unit in table:
            return Fraction(ticks * table[own]) / (count * table[unit])
    raise TypeError(f"{who}: {name} is {size!r}, which is no fixed number of the units of {dtype}")


def require_numbers_along(who: str, name: str, size: object, dtype: DType) -> None:
    """Check the type of `on`, whose dates are integers by now, and the length called `name`."""
    if numeric_kind(dtype) is None or dtype.kind in "bc":
        raise TypeError(f"{who}: on has type {dtype}, but must hold real numbers or dates")
    if _is_duration(size):
        raise TypeError(
            f"{who}: {name} is a duration, but on has type {dtype}; pass dates, or a number as "
            f"{name}"
        )


def as_length(who: str, size: object, dtype: DType) -> int | float:
    """The size of a window along `on`: a float if `on` holds floats, and else an integer."""
    require_numbers_along(who, "size", size, dtype)
    length = float(size) if isinstance(size, float | np.floating) else as_integer(who, "size", size)
    if not length > 0:
        raise ValueError(f"{who}: size is {size}, but must be more than 0")
    if numeric_kind(dtype) is REAL:
        return float(length) if length < 2**1024 else math.inf
    return math.ceil(min(length, 2**64 - 1))
