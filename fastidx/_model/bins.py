"""The edges of bins, as NumPy has them, and the numbers that the kernels compare values with."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .arguments import as_integer, is_several
from .dtypes import COMPLEX, FLOAT32, FLOAT64, INT64, INTEGER, UINT64, is_time, native, numeric_kind
from .specs import Array, DType


def require_binnable(who: str, dtype: DType) -> None:
    if numeric_kind(dtype) in (None, COMPLEX) and not is_time(dtype):
        raise TypeError(
            f"{who}: x has type {dtype}, but must hold real numbers, dates or durations. "
            "fx.factorize labels other keys"
        )


def bin_count(who: str, bins: Any) -> int:
    count = len(bins) - 1 if is_several(bins) else as_integer(who, "bins", bins)
    if count < 1:
        given = list(bins) if type(bins) is tuple else bins  # a framework's route made the tuple
        raise ValueError(f"{who}: bins is {given}, but must be 1 or more, or at least two edges")
    if count > sys.maxsize // 16:
        raise ValueError(f"{who}: bins is {count}, but no memory holds so many edges; pass fewer")
    return count


def _like(who: str, name: str, given: object, dtype: DType) -> Array:
    """Edges or a range as a 1-D array: of times if `dtype` holds times, and else of numbers."""
    line = np.asarray(given)
    if is_time(dtype) and line.dtype.kind in "OUS":
        line = np.array([np.asarray(x, dtype.kind)[()] for x in _numpy_items(line)])
    elif line.dtype == object and all(isinstance(x, int | float) for x in line.flat):
        line = line.astype(FLOAT64)
    fits = numeric_kind(line.dtype) not in (None, COMPLEX)
    if not (line.dtype.kind == dtype.kind if is_time(dtype) else fits):
        raise TypeError(
            f"{who}: {name} has type {line.dtype}, which does not suit x of type {dtype}"
        )
    if line.ndim != 1:
        raise ValueError(f"{who}: {name} has shape {line.shape}, but needs one axis")
    return line.astype(native(line.dtype))


def _numpy_items(line: Array) -> list[object]:
    return [x.to_numpy() if hasattr(x, "to_numpy") else x for x in line]


def _given_edges(who: str, bins: object, dtype: DType) -> Array:
    edges = _like(who, "bins", bins, dtype)
    if edges.dtype.kind == "f" and isinstance(bins, list | tuple) and dtype.kind in "iu":
        for edge in bins:
            is_integer = isinstance(edge, int | np.integer) and -(2**63) <= edge < 2**64
            if is_integer and float(edge) != int(edge):
                raise ValueError(
                    f"{who}: the edge {edge} would be rounded to a float, since no type of "
                    "integers holds all of bins. Pass edges that x's own type can hold"
                )
    if (edges != edges).any():
        raise ValueError(f"{who}: edge {int((edges != edges).argmax())} of bins is NaN or NaT")
    if (falls := edges[1:] < edges[:-1]).any():
        k = int(falls.argmax())
        raise ValueError(f"{who}: edges cannot decrease, but {edges[k + 1]} follows {edges[k]}")
    return edges


def _in_unit(who: str, times: Array, dtype: DType) -> Array:
    """Edges or a range in the unit of `dtype`, rounded down if that is coarser."""
    with suppress(OverflowError):  # older versions of NumPy wrap, which the comparison finds
        floors = times.astype(native(dtype))
        if not np.can_cast(times.dtype, dtype) or (floors.astype(times.dtype) == times).all():
            return floors
    raise ValueError(f"{who}: the edges are beyond what {dtype} can hold")


def _common_unit(first: DType, second: DType) -> DType:
    """A unit that holds the times of both. Months and weeks have only days in common."""
    common = np.promote_types(first, second)
    in_months = [np.datetime_data(x)[0] in ("Y", "M") for x in (first, second)]
    needs_days = common.kind == "M" and in_months[0] != in_months[1]
    return np.promote_types(common, "M8[D]") if needs_days else common


def _even_times(who: str, ends: Array, count: int, dtype: DType) -> Array:
    """Evenly spaced edges between two times, in a unit that holds them and x, rounded down."""
    unit = _common_unit(ends.dtype, dtype)
    low, high = _in_unit(who, ends, unit).view(INT64).tolist()
    whole, rest = divmod(high - low, count)
    steps = np.arange(count + 1, dtype=UINT64)
    offsets = steps * np.uint64(whole) + steps * np.uint64(rest) // np.uint64(count)
    edges: Array = (offsets.view(INT64) + low).view(unit)
    return edges


def _even_edges(
    dtype: DTypeLike | None, count: int, low: Any, high: Any, several: bool
) -> Array | None:
    """None if the type has too few numbers between the ends, or they are too far apart."""
    with suppress(ValueError, OverflowError), np.errstate(all="ignore"):
        if several:
            margin = 0.5 if low == high else 0
            edges = np.linspace(low - margin, high + margin, count + 1)
        else:
            edges = np.histogram_bin_edges(np.empty(0, dtype), count, (low, high))
        if np.isfinite(edges).all() and (edges[1:] > edges[:-1]).all():
            return edges
    return None


def edges_of(who: str, dtype: DType, bins: object, span: Any, several: bool) -> Array:
    """The edges that `np.histogram` would use for values of this type.

    `span` is the caller's `range`. With `several`, they are those of `np.histogramdd`.
    """
    require_binnable(who, dtype)
    count = bin_count(who, bins)
    if is_several(bins):
        if span is not None:
            raise ValueError(
                f"{who}: range goes with a number of bins, but bins holds the edges themselves. "
                "Leave range out"
            )
        return _given_edges(who, bins, dtype)
    ends = _like(who, "range", span, dtype)
    if len(ends) != 2 or not np.isfinite(ends).all() or ends[0] > ends[1]:
        raise ValueError(f"{who}: range is {span}, but must be two finite values, the lower first")
    if is_time(dtype):
        return _even_times(who, ends, count, dtype)
    low, high = (int(x) if isinstance(x, bool | np.bool_) else x for x in span)
    known = np.uint8 if dtype.kind == "b" else FLOAT32 if dtype.kind == "V" else dtype
    edges = _even_edges(known, count, low, high, several)
    if edges is None and float(low) == float(high):
        # NumPy widens such a range by a half, which is lost beside a huge value.
        centre = np.result_type(known, 1.0).type(low)
        with np.errstate(all="ignore"):
            margin = 2 * count * np.spacing(abs(centre))
            edges = _even_edges(known, count, centre - margin, centre + margin, several)
    if edges is None:
        raise ValueError(
            f"{who}: the range {low} to {high} cannot be cut into {count} bins in the type of x, "
            f"{dtype}. Pass {'fewer bins, or ' * (count > 1)}the edges themselves"
        )
    return edges


def _time_thresholds(who: str, edges: Array, dtype: DType) -> Array:
    """Edges of times as integers in the unit of the values.

    Each is the first time that its bin takes, except the last, which is the last time that the last
    bin takes.
    """
    if not np.can_cast(edges.dtype, dtype, "same_kind"):
        raise TypeError(f"{who}: edges of type {edges.dtype} cannot be compared with x of {dtype}")
    edges = _in_unit(who, edges, _common_unit(edges.dtype, dtype))
    floors = _in_unit(who, edges, dtype)
    back = floors.astype(edges.dtype)
    thresholds = floors.view(INT64)
    thresholds[:-1] += (back < edges)[:-1]
    return thresholds


def _integer_thresholds(edges: Array, dtype: DType) -> Array:
    """Edges in the type of 64-bit values. Bins that start beyond that type are left out."""
    limits = np.iinfo(dtype)
    first, last = int(edges[0]), int(edges[-1])
    if last < limits.min or first > limits.max:
        return np.full(2, -1.0 if last < limits.min else 2.0**65)  # a bin that takes no value
    if edges.dtype.kind == "i":
        return (np.maximum(edges, 0) if dtype.kind == "u" else edges).astype(dtype)
    starts = edges[:-1].astype(UINT64)
    return np.append(starts[starts <= limits.max], np.uint64(min(last, limits.max))).astype(dtype)


def thresholds_of(who: str, edges: Array, dtype: DType) -> Array:
    """The edges, converted to the 64-bit type in which values of `dtype` are compared with them."""
    if is_time(dtype):
        return _time_thresholds(who, edges, dtype)
    # Doubles hold narrow integers, and are faster to bin.
    if numeric_kind(dtype) is INTEGER is numeric_kind(edges.dtype) and dtype.itemsize == 8:
        return _integer_thresholds(edges, native(dtype))
    return edges.astype(FLOAT64)
