"""Keys as users hold them, as a column that the kernel can read without a copy."""

import numbers
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .. import _cpu
from .._arrays.columns import Chunk, Column, Layout
from .._model.dtypes import COMPLEX, INT64, native, numeric_kind
from .._model.specs import Array
from .conversion import as_array, refuse_lost_meaning

_PACKED_STRINGS = 1 << 16  # how many are copied out of their objects at a time, to stay in cache
_MISSING = ("NoneType", "NAType", "NaTType")  # None, and pandas' NA and NaT


def _is_missing(key: Any) -> bool:
    is_number = isinstance(key, numbers.Number | np.datetime64)
    return type(key).__name__ in _MISSING or (is_number and key != key)


def _kind(key: Any) -> str:
    """The name of a key's kind. Only keys of one kind can be compared with each other."""
    if isinstance(key, numbers.Real | np.bool_) and not isinstance(key, np.timedelta64):
        return "number"
    return (
        "str" if isinstance(key, str) else "bytes" if isinstance(key, bytes) else type(key).__name__
    )


def _require_kind(who: str, kind: str, keys: Any) -> None:
    for key in keys:
        if _kind(key) != kind and not _is_missing(key):
            raise TypeError(
                f"{who}: keys are of mixed kinds: {key!r} is a {_kind(key)}, but another is a "
                f"{kind}. Convert them to one"
            )


def _bitmap(flags: Array) -> Array | None:
    return None if flags.all() else np.packbits(flags, bitorder="little")


def _categorical(who: str, positions: Array, categories: Column) -> Column:
    return of_array(who, positions)._replace(
        categories=categories, category_counts=categories.shape
    )


def _of_strings(who: str, keys: Array, text: bool) -> Column:
    def chunks() -> Iterator[Chunk]:
        flat = keys if keys.ndim == 1 else keys.reshape(-1)
        for start in range(0, keys.size, _PACKED_STRINGS):
            line = flat[start : start + _PACKED_STRINGS]
            offsets, data, found = _cpu.packed_strings(line, text)
            if keys.dtype == object:
                others = line[~found].tolist()
                _require_kind(who, "str" if text else "bytes", {id(x): x for x in others}.values())
            yield Chunk(Layout.OFFSETS, offsets, _bitmap(found), 0, (data,))

    return Column(chunks, keys.shape, keys.dtype, text)


def _of_objects(who: str, keys: Array) -> Column:
    kind = next((_kind(key) for key in keys.flat if not _is_missing(key)), "str")
    if kind in ("str", "bytes"):
        return _of_strings(who, keys, kind == "str")
    # Only Python can compare the rest, such as its dates, and integers beyond 64 bits.
    known: dict[Any, int] = {}
    try:
        listed = (known.setdefault(key, len(known)) for key in keys.flat)
        codes = np.fromiter(listed, INT64, keys.size).reshape(keys.shape)
    except TypeError as error:
        raise TypeError(f"{who}: keys must be numbers, dates or strings ({error})") from None
    _require_kind(who, kind, known)
    return of_array(who, codes)._replace(categories=np.fromiter(known, object, len(known)))


def ranks_of_objects(who: str, distinct: Array, sort: bool) -> tuple[Array, Array]:
    """The codes and keys of objects that are all different, but for missing ones."""
    order = [k for k, key in enumerate(distinct) if not _is_missing(key)]
    try:
        order = sorted(order, key=distinct.__getitem__) if sort else order
    except TypeError as error:
        raise TypeError(f"{who}: keys cannot be sorted ({error}); pass sort=False") from None
    codes = np.full(len(distinct), -1, INT64)
    codes[order] = np.arange(len(order))
    return codes, distinct[order]


def of_array(who: str, keys: Array, valid: Array | None = None) -> Column:
    kind = keys.dtype.kind
    if kind in "OT":
        return _of_objects(who, keys) if kind == "O" else _of_strings(who, keys, True)
    if kind not in "SUmM" and numeric_kind(keys.dtype) in (None, COMPLEX):
        raise TypeError(
            f"{who}: keys has type {keys.dtype}, but must hold integers, booleans, floats of up "
            "to 64 bits, dates or strings. Pass the fields of records as a tuple"
        )
    layout = Layout.PADDED if kind in "SU" else Layout.TIMES if kind in "mM" else Layout.NUMBERS
    dtype = keys.dtype if layout is Layout.PADDED else native(keys.dtype)
    return Column(lambda: [Chunk(layout, keys, valid)], keys.shape, dtype)


def _of_pandas(who: str, held: Any) -> Column:
    """For the `array` of a column that Arrow does not back."""
    dtype = held.dtype
    if hasattr(dtype, "categories"):
        categories = dtype.categories.array
        if hasattr(categories, "__arrow_array__") and not hasattr(categories.dtype, "numpy_dtype"):
            categories = np.asarray(categories, object)
        own = of_array(who, categories) if type(categories) is np.ndarray else None
        return _categorical(who, held.codes, own or _of_pandas(who, categories))
    if getattr(dtype, "tz", None) is not None:
        return of_array(who, np.asarray(held.tz_convert(None)))
    if (
        dtype.kind in "biuf"
        and getattr(dtype, "na_value", None) is not None
        and hasattr(dtype, "numpy_dtype")
    ):
        valid = ~np.asarray(held.isna())
        if not valid.all():
            zero = dtype.numpy_dtype.type(0)
            return of_array(who, held.to_numpy(dtype.numpy_dtype, na_value=zero), _bitmap(valid))
        return of_array(who, np.asarray(held, dtype.numpy_dtype))
    return of_array(who, np.asarray(held))


def _from_list(who: str, keys: list[Any]) -> Array:
    """A list of keys as an array, which holds objects wherever NumPy would change a key.

    NumPy would make strings of numbers among strings, and round large integers among floats.
    """
    array = as_array(who, "keys", keys)
    if array.dtype.kind not in "SUf":
        return array
    objects = np.array(keys, object)
    wanted = float | np.floating if array.dtype.kind == "f" else type(array.dtype.type().item())
    is_same = all(isinstance(key, wanted) for key in objects.flat) and (array == objects).all()
    exact = array.dtype.kind == "f" and not (abs(array) >= 2.0**53).any()
    return array if is_same or exact else objects


def column_of(who: str, keys: Any) -> AbstractContextManager[Column]:
    """For keys on the host. The column's memory is valid within the context."""
    refuse_lost_meaning(who, "keys", keys)
    if type(keys).__module__.startswith("pandas") and getattr(keys, "ndim", 0) == 1:
        if hasattr(keys, "levels"):
            raise TypeError(f"{who}: keys is a MultiIndex; pass a tuple of its get_level_values()")
        keys = getattr(keys, "array", keys)
        if not str(getattr(keys.dtype, "storage", "")).startswith("pyarrow"):
            return nullcontext(_of_pandas(who, keys))
        keys = keys.__arrow_array__()
    if isinstance(keys, Iterator):
        raise TypeError(f"{who}: keys is an iterator; pass a list or an array")
    if hasattr(keys, "columns"):
        raise TypeError(f"{who}: keys is a table; pass one of its columns, or a tuple of them")
    is_arrow = hasattr(keys, "__arrow_c_array__") or hasattr(keys, "__arrow_c_stream__")
    if is_arrow and not isinstance(getattr(keys, "dtype", None), np.dtype):  # so not xarray's
        from .arrow import arrow_column  # few programs need it, and it is slow to import

        return arrow_column(who, keys)
    array = _from_list(who, keys) if isinstance(keys, list) else as_array(who, "keys", keys)
    return nullcontext(of_array(who, array))
