"""Keys as users hold them, as a column that the kernel can read without a copy."""

import numbers
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _cpu
from .._model.dtypes import COMPLEX, INT64, native, numeric_kind
from .._model.key_columns import Chunk, Column, Layout
from .._model.specs import Array
from .contents import EXACT_INTEGERS, Contents
from .conversion import read
from .kinds import is_missing_marker, kind_of
from .wrappers import refuse_lost_meaning
from .zones import in_utc, zone_of_time

# The most strings, and bytes, that are copied out of their objects at a time, to stay in cache.
_PACKED_STRINGS, _PACKED_BYTES = 1 << 16, 1 << 20
_ZONED = "datetime with a time zone"


def _is_missing(key: object) -> bool:
    is_number = isinstance(key, numbers.Number | np.datetime64)
    return is_missing_marker(key) or (is_number and key != key)


def _kind(key: object) -> str:
    """The name of a key's kind. Only keys of one kind can be compared with each other."""
    if isinstance(key, numbers.Real | np.bool_) and not isinstance(key, np.timedelta64):
        return "number"
    if zone_of_time(key) is not None:
        return _ZONED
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


def _of_strings(who: str, keys: Array, text: bool) -> Column:
    def chunks() -> Iterator[Chunk]:
        rest = keys if keys.ndim == 1 else keys.reshape(-1)
        while rest.size:
            offsets, data, found = _cpu.packed_strings(rest[:_PACKED_STRINGS], text, _PACKED_BYTES)
            line, rest = rest[: len(found)], rest[len(found) :]
            if keys.dtype == object:
                others = line[~found].tolist()
                _require_kind(who, "str" if text else "bytes", {id(x): x for x in others}.values())
            yield Chunk(Layout.OFFSETS, offsets, _bitmap(found), 0, (data,))

    return Column(chunks, keys.shape, keys.dtype, text)


def _of_objects(who: str, keys: Array) -> Column:
    kind = next((_kind(key) for key in keys.flat if not _is_missing(key)), "str")
    if kind in ("str", "bytes"):
        return _of_strings(who, keys, kind == "str")
    if kind == _ZONED:
        # Python compares two times of one zone by their clocks, which repeat an hour each autumn.
        _require_kind(who, kind, keys.flat)
        times = [np.datetime64("NaT") if _is_missing(key) else in_utc(key) for key in keys.flat]
        return of_array(who, np.array(times).reshape(keys.shape))._replace(source=keys.reshape(-1))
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


def of_contents(who: str, contents: Contents) -> Column:
    keys, gaps = contents[:2]
    if gaps is None:
        return of_array(who, keys)
    if keys.dtype.kind in "OT":
        return of_array(who, np.where(gaps, np.array(None), keys.astype(object)))
    return of_array(who, keys, _bitmap(~gaps.reshape(-1)))


def _of_arrow(who: str, keys: object, kind: Any) -> Column:
    from .arrow import arrow_keys  # few programs need it, and it is slow to import

    found, means_more = arrow_keys(who, keys, kind)
    if isinstance(found, np.ndarray):
        return of_array(who, found)
    if means_more and not (kind == "polars" or hasattr(keys, "take")):
        raise TypeError(
            f"{who}: keys has a time zone or a type of its own, which would be lost. Convert it to "
            "a column of pandas, polars or pyarrow"
        )
    return found._replace(source=keys) if means_more else found


def _of_pandas(who: str, keys: object) -> Column:
    from .pandas import held_array, is_arrow_backed, pandas_contents

    held = held_array(keys)
    if is_arrow_backed(held):
        column = _of_arrow(who, held.__arrow_array__(), "arrow")
    elif hasattr(held.dtype, "categories"):
        categories = _of_pandas(who, held.dtype.categories)
        column = of_array(who, held.codes)._replace(
            categories=categories._replace(source=None),
            category_spans=[slice(None)],
            ordered=bool(held.dtype.ordered),
            source=categories.source,
        )
    elif hasattr(held.dtype, "freq"):  # periods, whose numbers are in their order
        return of_array(who, held.asi8.view("m8[s]"))._replace(source=held)
    else:
        contents = pandas_contents(who, "keys", held)
        column = of_contents(who, contents)
        column = column if contents.zone is None else column._replace(source=held)
    return column if column.source is None else column._replace(source=held)


def _of_list(who: str, keys: list[object]) -> Column:
    """A list of keys becomes objects wherever NumPy would change a key.

    NumPy would make strings of numbers among strings, and round large integers among floats.
    """
    if keys and type(keys[0]) in (str, bytes) and len(set(map(type, keys))) == 1:
        return of_array(who, np.fromiter(keys, object, len(keys)))._replace(pads=True)
    if zone_of_time(next((key for key in keys if not _is_missing(key)), None)):
        return of_array(who, np.fromiter(keys, object, len(keys)))
    contents = read(who, "keys", keys)
    array = contents.values
    exact = array.dtype.kind == "f" and not (abs(array) >= EXACT_INTEGERS).any()
    if array.dtype.kind not in "SUf" or exact:
        return of_contents(who, contents)
    objects = np.array(keys, object)
    if contents.gaps is not None:
        return of_contents(who, Contents(objects, contents.gaps))
    wanted = float | np.floating if array.dtype.kind == "f" else type(array.dtype.type().item())
    is_same = all(isinstance(key, wanted) for key in objects.flat) and (array == objects).all()
    return of_array(who, array if is_same else objects)


def column_of(who: str, keys: Any) -> Column:
    """Keys of any kind on the host, as a Column."""
    kind = kind_of(keys)
    if kind in ("pandas", "polars", "arrow", "xarray"):
        refuse_lost_meaning(who, "keys", keys, kind)
    if kind == "xarray" and kind_of(keys.data) == "pandas":
        return column_of(who, keys.data)
    if isinstance(keys, Iterator):
        raise TypeError(f"{who}: keys is an iterator; pass a list or an array")
    if hasattr(type(keys), "columns"):
        raise TypeError(f"{who}: keys is a table; pass one of its columns, or a tuple of them")
    if kind == "pandas":
        if hasattr(type(keys), "levels"):
            raise TypeError(f"{who}: keys is a MultiIndex; pass a tuple of its get_level_values()")
        return _of_pandas(who, keys)
    if kind in ("polars", "arrow"):
        return _of_arrow(who, keys, kind)
    return (
        _of_list(who, keys) if isinstance(keys, list) else of_contents(who, read(who, "keys", keys))
    )


def taken(keys: Any, places: Array) -> Any:
    """The keys at these places of an array or a column, in its own kind of array.

    That of pandas is an Index, and categories are replaced by their values.
    """
    kind = kind_of(keys)
    if kind == "pandas":
        index = sys.modules["pandas"].Index(keys.take(places))
        return index.categories.take(index.codes) if hasattr(index, "categories") else index
    if kind != "arrow":
        return keys[places]
    found = keys.take(places)
    found = found.combine_chunks() if hasattr(found, "combine_chunks") else found
    return found.dictionary_decode() if hasattr(found, "dictionary_decode") else found
