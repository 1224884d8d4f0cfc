"""What a wrapper holds, and how its gaps become values that a kernel can read."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._model.dtypes import FLOAT64, INTEGER, is_time, native, numeric_kind
from .._model.specs import Array, DType
from .zones import Zone, require_same_zone

EXACT_INTEGERS = 2**53  # a float64 holds every integer up to this


class Contents(NamedTuple):
    """The values of a wrapper in their own type, and what they mean beyond that."""

    values: Array  # which hold anything at a gap; times with a zone are in UTC
    gaps: Array | None = None  # true at each null or masked value
    zone: Zone | None = None
    own_order: bool = False  # they are ordered categories, whose order is not that of the values


class Reading(NamedTuple):
    """What a call does with an array, as far as that decides what its gaps may become."""

    takes_gaps: bool = True  # false for an index or a mask
    stand_in: int | None = None  # the number that replaces a gap; or else it is NaN or NaT
    total: str = ""  # "sum" or "prod", if integers give that exactly
    terms: int | None = None  # the most values in one total, if that is known
    compares: bool = False  # the result depends on which value is the greater
    counts: bool = False  # it depends only on where the gaps are


VALUES, POSITIONS = Reading(), Reading(takes_gaps=False)


def simplest(reading: Reading, dtype: DType, own_order: bool = False) -> Reading:
    """The reading without what makes no difference to these values, so that ops can share one."""
    if (reading.total or reading.counts) and numeric_kind(dtype) is not INTEGER:
        return VALUES
    return reading._replace(compares=reading.compares and own_order)


def with_gaps(values: Array, gaps: Array | None) -> Contents:
    """Contents whose `gaps` is None unless there is one."""
    return Contents(values, gaps if gaps is not None and gaps.any() else None)


def of_categories(codes: Contents, categories: Contents, ordered: bool) -> Contents:
    """The values of a categorical column. Its codes must be in range, except at its gaps."""
    listed, positions, gaps = categories.values, codes.values, codes.gaps
    if gaps is not None:
        positions = np.where(gaps, 0, positions)
    if not len(listed):
        return Contents(np.zeros(positions.shape, listed.dtype), gaps, categories.zone)
    if categories.gaps is not None:
        gaps = categories.gaps[positions] | (False if gaps is None else gaps)
    own_order = ordered and listed.dtype != object and bool((listed[1:] < listed[:-1]).any())
    return with_gaps(listed[positions], gaps)._replace(zone=categories.zone, own_order=own_order)


def _largest(integers: Array) -> int:
    return max(-int(integers.min()), int(integers.max())) if integers.size else 0


def _known(contents: Contents) -> Array:
    """The values, with 0 at the gaps."""
    values, gaps = contents[:2]
    return values if gaps is None else np.where(gaps, np.zeros((), values.dtype), values)


def require_exact_floats(who: str, name: str, integers: Array) -> None:
    if integers.itemsize == 8 and _largest(integers) > EXACT_INTEGERS:
        raise TypeError(
            f"{who}: {name} holds integers that would be rounded to floats, since it also has "
            "missing values or floats. Fill or drop those first, or convert it to floats yourself"
        )


def side_by_side(who: str, name: str, columns: Sequence[Contents]) -> Contents:
    """The columns of a table, as one array with a column for each."""
    for column in columns[1:]:
        require_same_zone(who, f"a column of {name}", columns[0].zone, "another", column.zone)
    try:
        dtype = np.result_type(*(column.values for column in columns))
    except TypeError:
        dtype = np.dtype(object)
    if any(is_time(x.values.dtype) != is_time(dtype) for x in columns):
        dtype = np.dtype(object)  # or NumPy would make durations of integers
    values = np.empty((len(columns), *columns[0].values.shape), dtype)
    gaps = np.zeros(values.shape, bool) if any(x.gaps is not None for x in columns) else None
    for k, column in enumerate(columns):
        if column.values.dtype.kind in "iu" and dtype.kind in "fc":
            require_exact_floats(who, name, _known(column))
        values[k] = column.values
        if gaps is not None and column.gaps is not None:
            gaps[k] = column.gaps
    return Contents(
        np.moveaxis(values, 0, 1),
        None if gaps is None else np.moveaxis(gaps, 0, 1),
        columns[0].zone,
        any(column.own_order for column in columns),
    )


def type_with_gaps(dtype: DType, reading: Reading) -> DType:
    """The type that values have once their gaps are filled. Only floats have a NaN."""
    return FLOAT64 if reading.stand_in is None and numeric_kind(dtype) is INTEGER else dtype


def total_bound(contents: Contents, reading: Reading) -> float:
    """How large a total of these integers can get."""
    sizes = np.abs(_known(contents), dtype=FLOAT64).reshape(-1)
    if reading.total == "prod":
        sizes = np.log2(np.maximum(sizes, 1))
    most = math.inf if reading.terms is None else reading.terms * float(sizes.max(initial=0))
    bound = min(float(sizes.sum()), most)
    return float(2.0 ** min(bound, 64)) if reading.total == "prod" else bound


def require_exact_total(who: str, name: str, bound: float, is_product: bool) -> None:
    if bound >= EXACT_INTEGERS:
        raise TypeError(
            f"{who}: {name} holds integers and missing values, so its "
            f"{'product' if is_product else 'sum'} is a float, and would be rounded if it passed "
            f"2**53. Fill the missing values with {int(is_product)}, or convert it to floats "
            "yourself"
        )


def _gap_value(who: str, name: str, dtype: DType, reading: Reading) -> object:
    if not reading.takes_gaps:
        raise ValueError(
            f"{who}: {name} has missing values, which select nothing and name no place. Fill or "
            "drop them first. As keys of fx.factorize, they get no label"
        )
    if is_time(dtype):
        return "NaT"
    if dtype.kind == "O":
        return None
    if numeric_kind(dtype) is None:
        raise TypeError(
            f"{who}: {name} has missing values, but its type, {dtype}, has no NaN. Fill or drop "
            "them first"
        )
    return np.nan if reading.stand_in is None else reading.stand_in


def filled(who: str, name: str, contents: Contents, reading: Reading) -> Array:
    """The values as a plain array. With gaps it is a copy, which is read-only.

    A write to it, as through a view, would never reach the wrapper.
    """
    values, gaps, _, own_order = contents
    if own_order and reading.compares:
        raise TypeError(
            f"{who}: {name} has ordered categories, but their values would be compared instead. "
            "Pass their codes, such as fx.factorize(column).codes, or convert them to numbers"
        )
    if gaps is None:
        return values
    gap = _gap_value(who, name, values.dtype, reading)
    dtype = type_with_gaps(values.dtype, reading)
    if dtype != values.dtype and not reading.counts:
        if values.itemsize == 8 and _largest(values) > EXACT_INTEGERS:  # which may be at a gap
            require_exact_floats(who, name, _known(contents))
        if reading.total:
            require_exact_total(who, name, total_bound(contents, reading), reading.total == "prod")
    result = values.astype(native(dtype))
    np.copyto(result, np.asarray(gap, result.dtype), where=gaps)
    result.flags.writeable = False
    return result
