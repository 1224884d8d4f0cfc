"""Refusing to store a number, a date or a string in a type that cannot hold it."""

from typing import Any, NoReturn

import numpy as np

from .._model.dtypes import INT64, INTEGER, is_time, largest_finite, native, numeric_kind
from .._model.layout import unbroadcast
from .._model.overflow import limits_of
from .._model.specs import Array, DType
from .backends import is_captured
from .memory import dense_copy, extremes_of, to_host
from .unfilled import any_refused, first_place

_DIGITS = {2: 11, 4: 24, 8: 53}  # of a float, by its size


def _range_of(dtype: DType) -> tuple[int, int]:
    """The least and the greatest integer that a numeric type holds, or rounds to a finite value."""
    if numeric_kind(dtype) is INTEGER:
        return limits_of(dtype)
    most = int(largest_finite(dtype))
    digits = _DIGITS[4 if dtype.kind == "V" else dtype.itemsize // (1 + (dtype.kind == "c"))]
    most += (1 << most.bit_length() - digits - 1) - 1  # short of half the last place
    return -most, most


def known_to_hold(dtype: DType, values: Array) -> bool:
    """Whether the extremes of the values show that this type holds them. False means "unknown"."""
    if numeric_kind(dtype) is None or values.dtype.kind not in "biuf" or values.itemsize > 8:
        return False
    if is_captured(values):
        return False
    if values.ndim == 0 and type(values) is np.ndarray:
        least = most = values.item()
    else:
        least, most = extremes_of(unbroadcast(values))
    low, high = _range_of(dtype)
    return not (least < low or most > high)


def _changed_by(convert: Any, values: Any) -> object:
    """The mask that `convert` gives, in which a value that makes it overflow is true as well."""
    try:
        return convert(values)
    except OverflowError:  # older versions of NumPy wrap instead, which the comparison finds
        if values.size == 1:
            return np.ones(values.shape, bool)
        halves = np.array_split(values.ravel(), 2)
        return np.concatenate([_changed_by(convert, x) for x in halves]).reshape(values.shape)


def lost_in(dtype: DType, values: Any) -> Any:
    """A mask of the values that this type cannot hold. Rounding a float does not count."""
    if dtype.names is not None:
        fields = zip(dtype.names, values.dtype.names, strict=True)
        masks = (lost_in(dtype[to].base, values[name]) for to, name in fields)
        return np.any([x.any(tuple(range(values.ndim, x.ndim))) for x in masks], axis=0)
    if dtype.kind in "SU":
        return values.astype(dtype) != values.astype(dtype.kind)
    if is_time(dtype) and is_time(values.dtype):
        unit = native(values.dtype)
        return _changed_by(
            lambda x: x.astype(dtype).astype(unit).view(INT64) != x.astype(unit).view(INT64), values
        )
    if dtype.kind == "V" and numeric_kind(dtype) is None:  # raw bytes
        return values.astype(dtype).astype(values.dtype) != values
    if dtype.kind in "bm":  # every number is true or false, or a count of units
        return np.zeros(values.shape, bool)
    own = dense_copy(values, native(values.dtype))
    if numeric_kind(dtype) is INTEGER:
        (low, high), (own_low, own_high) = limits_of(dtype), limits_of(own.dtype)
        return (own < max(low, own_low)) | (own > min(high, own_high))
    with np.errstate(all="ignore"):
        held = dense_copy(own, native(dtype))
        return (held - held != 0) & (own - own == 0)  # it has become infinite


def refuse_lost(who: str, dtype: DType, values: Any, lost: object) -> NoReturn:
    key: Any = (*first_place(lost), ...)
    value = to_host(values[key])[()]
    shown = repr(value.item()) if dtype.kind in "SU" else value
    raise (ValueError if numeric_kind(dtype) is None else OverflowError)(
        f"{who}: out has type {dtype}, which cannot hold the value {shown}. Nothing was written.\n"
        "Use a wider type, or convert the values yourself first."
    )


def require_held(who: str, dtype: DType, values: Array) -> None:
    if not known_to_hold(dtype, values) and any_refused(lost := lost_in(dtype, values)):
        refuse_lost(who, dtype, values, lost)
