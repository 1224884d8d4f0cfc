"""Factorizing: a code for each key, and the distinct keys."""

import math
import os
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from ... import _cpu
from ..._engine.backends import backend_of, device_of
from ..._engine.memory import to_host
from ..._inputs.columns import column_of, of_array, ranks_of_objects, taken
from ..._model.dtypes import FLOAT64, INT64, REAL, UINT64, native, numeric_kind
from ..._model.key_columns import Chunk, Column, Digit, Layout
from ..._model.specs import Array, DType
from ..indexing.scatter import scatter_rows
from .coded import Coded, LazyKeys, code_type, renumbered

_WHO = "factorize"
_ATTEMPTS = 4  # two strings have one fingerprint about once in 2**64 pairs


def _factorized(column: Column, sorted_as: DType | None) -> _cpu.Factorizer:
    """A Factorizer that has taken the whole column.

    The seed of the hash is random, so that no keys are slow on every run. If two strings share a
    fingerprint, it starts again with another.
    """
    for attempt in range(_ATTEMPTS):
        seed = int.from_bytes(os.urandom(8)) & ~1 | (attempt > 0)
        found = _cpu.Factorizer(seed, math.prod(column.shape), sorted_as)
        try:
            is_added = all(map(found.add, column.chunks()))
            if is_added and (not found.finish() or all(map(found.add, column.chunks()))):
                return found
        except _cpu.BadIndex:
            raise ValueError(f"{_WHO}: keys is damaged: a string leaves its buffer") from None
    raise RuntimeError(f"{_WHO}: the keys changed during the call")


def _as_array(strings: _cpu.Strings, dtype: DType, text: bool, pads: bool) -> Array:
    if dtype.kind in "OT":
        keys = strings.objects(text).astype(dtype, copy=False)
    else:
        keys = strings.padded(dtype).astype(native(dtype), copy=False)
    if pads and ((padded := keys.astype(str if text else bytes)) == keys).all():
        return padded
    return keys


def _of_strings(column: Column, sort: bool) -> Coded:
    found, dtype, text, pads = _factorized(column, None), column.dtype, column.text, column.pads
    size, codes = found.size, found.take_codes().reshape(column.shape)
    strings = found.take_strings()
    del found
    order: Any = ...
    if sort and dtype.isnative:
        order, ranks = strings.sort(4 if dtype.kind == "U" else 1)
    elif sort:
        order = _as_array(strings, dtype, text, pads).argsort()
        ranks = scatter_rows(np.empty(size, INT64), order, np.arange(size))
    if sort and not _cpu.rises(order):
        codes = renumbered(codes, ranks, size)
    return Coded(codes, size, LazyKeys(1, lambda: [_as_array(strings, dtype, text, pads)[order]]))


def _of_numbers(column: Column, sort: bool) -> Coded:
    dtype = column.dtype
    wide = FLOAT64 if numeric_kind(dtype) is REAL else UINT64 if dtype.kind == "u" else INT64
    found = _factorized(column, wide if sort else None)
    keys = found.numbers(wide).astype(dtype, copy=False)
    return Coded(found.take_codes().reshape(column.shape), len(keys), (keys,))


def factorize_digits(digits: Sequence[Digit], sort: bool) -> Coded:
    """The keys are the numbers that these digits make."""
    chunk = Chunk(Layout.DIGITS, digits[0].values, digits=digits)
    return _of_numbers(Column(lambda: [chunk], chunk.items.shape, INT64), sort)


def _positions_in(chunks: list[Chunk]) -> Coded:
    return _of_numbers(Column(lambda: chunks, (sum(x.size for x in chunks),), INT64), False)


def _of_categorical(column: Column, sort: bool) -> Coded:
    """Factorize the categories, and then renumber each entry's position among them.

    Categories may repeat, be missing, or never occur, and each chunk may have its own.
    """
    if isinstance(column.categories, np.ndarray):
        numbers, distinct = ranks_of_objects(_WHO, column.categories, sort)
        categories: Sequence[Any] = (distinct,)
        spans: Any = [slice(None)]
    else:
        numbers, _, categories = factorize_column(column.categories, sort and not column.ordered)
        spans = column.category_spans
    parts, named = [], [np.empty(0, INT64)]  # each lists its categories as they first appear
    for span, pairs in groupby(zip(spans, column.chunks(), strict=True), lambda pair: pair[0]):
        part, listed = _positions_in([chunk for _, chunk in pairs]), numbers[span]
        if ((part.keys[0] < -1) | (part.keys[0] >= len(listed))).any():
            raise ValueError(f"{_WHO}: keys is damaged: an entry names no category")
        if sort and column.ordered and (np.diff(listed[listed >= 0]) < 0).any():
            raise ValueError(
                f"{_WHO}: the chunks of keys list their ordered categories differently. Give them "
                "one dictionary, or pass sort=False"
            )
        parts.append(part)
        named.append(renumbered(part.keys[0], listed, len(numbers)))
    ranks, size, (occurring,) = factorize_digits([Digit(np.concatenate(named), 0, 1)], sort)
    keys = LazyKeys(1, lambda: [categories[0][occurring]])
    if len(parts) == 1 and np.array_equal(ranks, np.arange(len(ranks))):
        return Coded(parts[0].codes.reshape(column.shape), size, keys)
    codes = _cpu.empty(column.shape, code_type(size))
    rest = codes.reshape(-1)
    for own, count, _ in parts:
        renumbered(own, ranks[:count], size, rest[: len(own)])
        ranks, rest = ranks[count:], rest[len(own) :]
    return Coded(codes, size, keys)


def factorize_column(keys: object, sort: bool) -> Coded:
    """For keys on the host, as a user holds them or as a Column."""
    column = keys if type(keys) is Column else column_of(_WHO, keys)
    if column.categories is not None:
        found = _of_categorical(column, sort)
    else:
        found = (_of_strings if column.dtype.kind in "OTSU" else _of_numbers)(column, sort)
    if column.source is None:
        return found
    places, flat = np.empty(found.size, INT64), found.codes.reshape(-1)
    scatter_rows(places, flat[::-1], np.arange(len(flat))[::-1], bounds="drop")  # the first wins
    return found._replace(keys=(taken(column.source, places),))


def factorize_on_gpu(keys: Any, sort: bool, *how: Any) -> Coded:
    """`how` is the rest of what `Backend.factorize` takes."""
    of_array(_WHO, np.empty(0, keys.dtype))  # which refuses other types
    with device_of(keys):
        codes, distinct = backend_of(keys).factorize(keys, sort, *how)
        return Coded(codes, len(distinct), (to_host(distinct),))
