"""Which types a function takes, and how scalars become arrays."""

from typing import Any

import numpy as np

from .work import Array, DType

BOOL, INT64, UINT64 = np.dtype(np.bool_), np.dtype(np.int64), np.dtype(np.uint64)
FLOAT32, FLOAT64, COMPLEX128 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.complex128)

# A value may become one of its own rank or higher, never lower.
INTEGER, REAL, COMPLEX = 0, 1, 2
DOMAINS = (INT64, FLOAT64, COMPLEX128)
_RANKS = {
    **dict.fromkeys(map(type, map(np.dtype, "?bhilqBHILQ")), INTEGER),
    **dict.fromkeys(map(type, map(np.dtype, "efd")), REAL),
    **dict.fromkeys(map(type, map(np.dtype, "FD")), COMPLEX),
}


def rank(dtype: DType) -> int | None:
    """INTEGER, REAL or COMPLEX, or None for a type that the kernels cannot compute with."""
    found = _RANKS.get(type(dtype))
    if found is None and dtype.itemsize == 2 and dtype.name == "bfloat16":
        return REAL
    return found


def require_number(who: str, name: str, dtype: DType) -> int:
    found = rank(dtype)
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


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def promote(a: DType, b: DType) -> DType:
    """NumPy's common type, where bfloat16 counts as float32 beside types that it has none with."""
    try:
        return np.promote_types(a, b)
    except TypeError:
        a, b = (FLOAT32 if t.name == "bfloat16" else t for t in (a, b))
        return np.promote_types(a, b)


def from_python(who: str, name: str, value: Any, target: DType) -> Array:
    """A scalar or nested list as an array, to be combined with an array of type `target`.

    Floats keep their full precision. Integers must fit an integer target.
    """
    if rank(target) is None:
        return np.asarray(value, dtype=target)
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
    return array.astype(FLOAT64 if rank(target) else BOOL) if whole else array


def fill_value(who: str, fill: Any, dtype: DType) -> Array:
    """`fill` as a scalar of exactly this type. Floats may round; nothing else may change."""
    problem = ValueError(f"{who}: a result of type {dtype} cannot hold fill={fill!r}")
    level = rank(dtype)
    try:
        if level is None:
            if np.iscomplexobj(fill) and dtype.kind != "c":
                raise problem
            with np.errstate(all="raise"):
                held = np.asarray(fill, dtype=dtype)
            if dtype.kind in "SU" and (held != np.asarray(fill, dtype=dtype.kind)).any():
                raise problem
        else:
            given = np.asarray(fill)
            if rank(given.dtype) is None and not isinstance(fill, int):
                raise problem
            value = given.item() if given.ndim == 0 else None
            if value is None or (value.imag != 0 and level != COMPLEX):
                raise problem
            value = value if level == COMPLEX else value.real
            with np.errstate(all="ignore"):
                held = (
                    np.asarray(value if level else int(value)).astype(native(dtype)).astype(dtype)
                )
            if held.item() != value if level == INTEGER else np.isinf(held) and abs(value) < np.inf:
                raise problem
    except (TypeError, ValueError, ArithmeticError):
        raise problem from None
    if held.ndim:
        raise problem
    return held
