"""Labels by given keys: each distinct key that occurs is looked up among them."""

from typing import Any

import numpy as np

from ..._inputs.conversion import read
from ..._model.dtypes import INT64, INTEGER, numeric_kind
from ..._model.specs import Array, DType
from .coded import Coded, renumbered
from .tuples import factorize_columns

_WHO = "factorize"


def _kind(dtype: DType) -> str:
    """Keys of two kinds are never equal."""
    if numeric_kind(dtype) is not None:
        return "numbers"
    return {"M": "dates", "m": "durations", "S": "bytes"}.get(dtype.kind, "strings")


def _converted(keys: Array, dtype: DType) -> tuple[Array, Array]:
    """The keys in this type, and a mask of those that it cannot hold."""
    with np.errstate(all="ignore"):
        held = keys.astype(dtype)
        if numeric_kind(dtype) is None:
            return held, held.astype(keys.dtype) != keys
        if {numeric_kind(dtype), numeric_kind(keys.dtype)} == {INTEGER}:
            return held, (held.astype(keys.dtype) != keys) | ((held < 0) != (keys < 0))
    return held, held.astype(object) != keys.astype(object)  # Python compares these exactly


def _joined(known: object, found: object) -> Any:
    """The categories and then the keys as one array, in a type that makes no new keys equal."""
    first, second = (read(_WHO, name, x) for name, x in (("categories", known), ("keys", found)))
    a, b = first.values, second.values
    if not (a.size and b.size):
        return a if a.size else b
    if (first.zone is None) != (second.zone is None):
        raise ValueError(f"{_WHO}: keys and categories must both have a time zone, or neither")
    if "O" not in (a.dtype.kind, b.dtype.kind) and _kind(a.dtype) != _kind(b.dtype):
        raise TypeError(f"{_WHO}: keys are {_kind(b.dtype)}, but categories are {_kind(a.dtype)}")
    if {a.dtype.kind, b.dtype.kind} & {"O", "T"}:
        return np.concatenate([a.astype(object), b.astype(object)])
    if a.dtype == b.dtype:
        return np.concatenate([a, b])
    held, is_lost = _converted(b, a.dtype)
    return np.ma.array(np.concatenate([a, held]), mask=np.pad(is_lost, (len(a), 0)))


def _checked(categories: tuple[object, ...]) -> tuple[Any, ...]:
    """The arrays of keys, once it is known that each entry is a new key."""
    codes, size, keys = factorize_columns(categories, sort=False)
    if codes.ndim != 1:
        raise ValueError(f"{_WHO}: categories has shape {codes.shape}, but needs one axis")
    if size < len(codes):
        k = int(np.argmax(codes != np.arange(len(codes))))
        cause = "is missing" if codes[k] < 0 else f"repeats categories[{codes[k]}]"
        raise ValueError(f"{_WHO}: categories[{k}] {cause}, but each must be a key of its own")
    return tuple(keys)


def by_categories(columns: tuple[object, ...], categories: tuple[object, ...]) -> Coded:
    """The place of each entry's key among the categories, or -1; and those as arrays of keys."""
    known, (codes, _, found) = _checked(categories), factorize_columns(columns, sort=False)
    if len(known) != len(found):
        raise ValueError(
            f"{_WHO}: keys has {len(found)} arrays, but categories has {len(known)}; each needs "
            "its own"
        )
    size = len(known[0])
    numbers = factorize_columns(tuple(map(_joined, known, found)), sort=False)[0][size:]
    numbers = numbers.astype(INT64)
    return Coded(renumbered(codes, np.where(numbers < size, numbers, -1), size), size, known)
