"""Which sums and products of integers could leave their type, judged by types and lengths."""

import math
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from . import calls
from .dtypes import BOOL, INT64, INTEGER, is_time, native, numeric_kind, promote
from .ops import OPS, Overflow, State, default_type
from .ranges import RangeSource
from .specs import DType

WATCHED_COUNT = 2**31  # fewer values than this, of 32 bits each, cannot overflow 64 bits


@cache
def limits_of(dtype: DType) -> tuple[int, int]:
    """The least and the greatest integer of a type. A duration counts its units."""
    if dtype == BOOL:
        return 0, 1
    integer: Any = INT64 if is_time(dtype) else dtype
    limits = np.iinfo(integer)
    return int(limits.min), int(limits.max)


def magnitude_of(dtype: DType) -> int:
    low, high = limits_of(dtype)
    return max(-low, high)


def safe_count(state: State, magnitude: int, room: int) -> int:
    """How many values of up to this magnitude surely have a total of at most `room`."""
    if magnitude <= (state is State.PROD):
        return sys.maxsize
    if state is State.PROD:
        return (room.bit_length() - 1) // (magnitude - 1).bit_length() if room > 0 else 0
    return min(max(room, 0) // magnitude, sys.maxsize)


def overflow_of(who: str, state: State, dtype: DType, factors: Iterable[DType]) -> Overflow | None:
    """For a total of this type, whose terms are products of values of the types `factors`."""
    if numeric_kind(dtype) is not INTEGER and not is_time(dtype):
        return None
    magnitude = math.prod(map(magnitude_of, factors))
    return Overflow(who, native(dtype), safe_count(state, magnitude, limits_of(dtype)[1]))


def product_type(a: DType, b: DType) -> DType:
    """The type of a dot product, which widens integers as a sum does."""
    return default_type(OPS["sum"], promote(a, b))


def most_values(work: Any) -> int:
    """The most values that go into one result."""
    match work:
        case calls.Reduce() | calls.OrderAxes():
            return math.prod([work.shape[d] for d in work.axes])
        case calls.Scatter() | calls.OrderGroups():
            indexing = work.indexing
            return math.prod(indexing.shape if indexing.along else indexing.entries)
        case calls.Rolling() | calls.OrderWindows() | calls.Fold():
            return math.prod([spec.size for spec in work.windows])
        case calls.RangeReduce() if work.range_spec.source is RangeSource.COUNTED:
            return work.range_spec.size  # type: ignore[no-any-return]
    return work.shape[work.axis]  # type: ignore[no-any-return]


def for_count(overflow: Overflow | None, count: int) -> Overflow | None:
    """The check that is left for totals of so many values.

    A comparison of a framework's symbolic lengths is not `True`, so those keep the whole check.
    """
    if overflow is None or (count <= overflow.safe_count) is True:
        return None
    if overflow.watched and (count < WATCHED_COUNT) is not True:
        return overflow._replace(watched=False)
    return overflow


def product_overflow(who: str, a: DType, b: DType, length: int) -> Overflow | None:
    """The check of dot products of this length, whose type the caller has not chosen."""
    return for_count(overflow_of(who, State.SUM, product_type(a, b), (a, b)), length)
