"""Which types a function takes, and how Python's scalars get one."""

from enum import IntEnum
from typing import Any

import numpy as np

from .specs import Array, DType, Scalar

BOOL, INT32, INT64, UINT64 = map(np.dtype, (np.bool_, np.int32, np.int64, np.uint64))
FLOAT32, FLOAT64, COMPLEX64, COMPLEX128 = map(np.dtype, "fdFD")


class NumericKind(IntEnum):
    """A value may become one of its own kind or a higher one, never a lower."""

    INTEGER = 0  # booleans too
    REAL = 1
    COMPLEX = 2


INTEGER, REAL, COMPLEX = NumericKind
DOMAINS = (INT64, FLOAT64, COMPLEX128)  # what the kernels compute each kind in
_KINDS = {
    **dict.fromkeys(map(type, map(np.dtype, "?bhilqBHILQ")), INTEGER),
    **dict.fromkeys(map(type, map(np.dtype, "efd")), REAL),
    **dict.fromkeys(map(type, map(np.dtype, "FD")), COMPLEX),
}


def numeric_kind(dtype: DType) -> NumericKind | None:
    """None for a type that the kernels can move, but not compute with."""
    found = _KINDS.get(type(dtype))
    if found is None and dtype.itemsize == 2 and dtype.name == "bfloat16":
        return REAL
    return found


def is_time(dtype: DType) -> bool:
    """Dates and durations, which some ops take as int64."""
    return dtype.kind in "mM"


def as_ticks(a: Any) -> Any:
    """Dates or durations viewed as int64, which count their unit. Other arrays are unchanged."""
    return a.view(INT64.newbyteorder(a.dtype.byteorder)) if is_time(a.dtype) else a


def require_number(who: str, name: str, dtype: DType) -> NumericKind:
    found = numeric_kind(dtype)
    if found is None:
        raise TypeError(
            f"{who}: {name} has type {dtype}, but arithmetic needs bool, an integer, a float of "
            "up to 64 bits or a complex number of up to 128"
        )
    return found


def require_movable(who: str, name: str, dtype: DType) -> None:
    if dtype.hasobject or dtype.kind == "T":
        raise TypeError(
            f"{who}: {name} has type {dtype}, which holds references; only types whose items "
            "are plain bytes can be moved"
        )


def require_castable(who: str, what: str, source: DType, target: DType) -> None:
    if require_number(who, what, source) > require_number(who, "the result", target):
        raise TypeError(
            f"{who}: cannot convert {what} from {source} to {target} without losing the "
            f"{'imaginary part' if source.kind == 'c' else 'fraction'}"
        )


def kernels_convert(who: str, name: str, source: DType, target: DType) -> bool:
    """Check that `source` may be assigned to `target`, and say whether a kernel can do that.

    Only NumPy knows how to convert between units of time, string lengths and records.
    """
    if source == target:
        return True
    require_movable(who, name, source)
    if numeric_kind(source) is not None and numeric_kind(target) is not None:
        require_castable(who, name, source, target)
        return True
    if not np.can_cast(source, target, "same_kind"):
        raise TypeError(f"{who}: cannot convert {name} from {source} to {target}")
    return False


def largest_finite(dtype: DType) -> float:
    """The greatest finite value of a numeric type. bfloat16 counts as float32."""
    if dtype.kind in "biu":
        return 1 if dtype.kind == "b" else np.iinfo(dtype).max
    return float(np.finfo(FLOAT32 if dtype.kind == "V" else dtype).max)


def may_not_hold(target: DType, source: DType) -> bool:
    """Whether some value of type `source` is beyond `target`. Rounding a float does not count."""
    if native(source) == native(target) or target == BOOL:
        return False
    if numeric_kind(source) is None or numeric_kind(target) is None:
        return True
    if numeric_kind(target) is INTEGER:
        return not np.can_cast(source, target)
    return largest_finite(source) > largest_finite(target)


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def promote(a: DType, b: DType) -> DType:
    """NumPy's common type, where bfloat16 counts as float32 beside types that it has none with."""
    try:
        return np.promote_types(a, b)
    except TypeError:
        a, b = (FLOAT32 if t.name == "bfloat16" else t for t in (a, b))
        return np.promote_types(a, b)


def _numpy_times(value: object) -> object:
    """pandas' times as NumPy's. NumPy itself refuses their NaT, and cuts them to microseconds."""
    if isinstance(value, list | tuple):
        return list(map(_numpy_times, value))
    if not hasattr(value, "to_numpy"):
        return value
    return "NaT" if value != value else value.to_numpy()


def from_python(who: str, name: str, value: object, target: DType) -> Array:
    """A scalar or nested list as an array, to be combined with an array of type `target`.

    Floats keep their full precision, strings their length and times their unit. Integers must fit
    an integer target.
    """
    if is_time(target):
        own = np.asarray(value := _numpy_times(value))
        # Numbers count the target's unit, and so does a time that has none, such as NaT.
        own = own if own.dtype.kind in "biuf" else np.asarray(value, target.kind)
        if is_time(own.dtype) and np.datetime_data(own.dtype)[0] != "generic":
            converted = own.astype(target)
            return converted if (converted.astype(own.dtype) == own).all() else own
    if numeric_kind(target) is None:
        return np.asarray(value, dtype=target.kind if target.kind in "SU" else target)
    array = np.asarray(value)
    # NumPy makes floats or objects of integers that no one integer type holds.
    doubtful = array.dtype.kind == "O" or (array.dtype.kind == "f" and target.kind in "iu")
    whole = doubtful and all(
        isinstance(x, int | np.integer) for x in np.asarray(value, object).flat
    )
    if target.kind in "iu" and (whole or array.dtype.kind in "iu"):
        try:
            return np.asarray(value, dtype=target)
        except OverflowError:
            raise OverflowError(f"{who}: {name} holds an integer that {target} cannot") from None
    if array.size == 0:
        return array.astype(target)
    return array.astype(FLOAT64 if numeric_kind(target) else BOOL) if whole else array


def _held_exactly(fill: Any, dtype: DType) -> Array | None:
    """`fill` in a type that is no number, such as a string or a date; None if that changes it."""
    if np.iscomplexobj(fill) and dtype.kind != "c":
        return None
    if is_time(dtype):
        fill = "NaT" if isinstance(fill, float) and fill != fill else _numpy_times(fill)
    with np.errstate(all="raise"):
        held = np.asarray(fill, dtype=dtype)
    if dtype.kind in "SU":
        return None if (held != np.asarray(fill, dtype=dtype.kind)).any() else held
    has_unit = isinstance(fill, np.datetime64 | np.timedelta64) and dtype.kind == fill.dtype.kind
    return None if has_unit and not np.isnat(fill) and held.astype(fill.dtype) != fill else held


def _held_as_number(fill: object, dtype: DType, kind: NumericKind) -> Array | None:
    """`fill` in a numeric type; None if that changes it by more than the rounding of a float."""
    given = np.asarray(fill)
    if given.ndim or (numeric_kind(given.dtype) is None and not isinstance(fill, int)):
        return None
    value = given.item()
    if value.imag != 0 and kind is not COMPLEX:
        return None
    value = value if kind is COMPLEX else value.real
    with np.errstate(all="ignore"):
        held = np.asarray(value if kind else int(value)).astype(native(dtype)).astype(dtype)
    changed = held.item() != value if kind is INTEGER else np.isinf(held) and abs(value) < np.inf
    return None if changed else held


def fill_value(who: str, fill: object, dtype: DType) -> Scalar:
    """`fill` as a scalar of exactly this type. Floats may round; nothing else may change."""
    kind = numeric_kind(dtype)
    try:
        held = _held_exactly(fill, dtype) if kind is None else _held_as_number(fill, dtype, kind)
    except (TypeError, ValueError, ArithmeticError):
        held = None
    if held is None or held.ndim:
        raise ValueError(f"{who}: a result of type {dtype} cannot hold fill={fill!r}")
    return Scalar.of(held)
