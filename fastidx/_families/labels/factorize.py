"""Factorizing: a code for each key, and the distinct keys."""

import os
from typing import Any, TypeAlias

import numpy as np

from ... import _cpu
from ..._engine.backends import backend_of, device_of
from ..._engine.memory import to_host
from ..._inputs.columns import column_of, of_array, ranks_of_objects, taken
from ..._model.dtypes import FLOAT64, INT64, REAL, UINT64, native, numeric_kind
from ..._model.key_columns import Chunk, Column, Layout
from ..._model.specs import Array, DType
from ..indexing.gather import gather_places
from ..indexing.scatter import scatter_rows

Factors: TypeAlias = tuple[Array, Any]  # the codes, and the keys
_WHO = "factorize"
_NO_KEY = -(2**63)  # as NaT, which Layout.TIMES skips
_ATTEMPTS = 4  # two strings have one fingerprint about once in 2**64 pairs


def _take(a: Array, index: Array, fill: object = None) -> Array:
    return gather_places(a, index, bounds="drop", fill=fill)  # type: ignore[no-any-return]


def _write_codes(codes: Array, column: Column) -> _cpu.Factorizer:
    """Write each key's code, in order of first appearance, and return the table of the keys.

    The seed of the hash is random, so that no keys are slow on every run. If two strings share a
    fingerprint, it starts again with another.
    """
    for attempt in range(_ATTEMPTS):
        seed = int.from_bytes(os.urandom(8)) & ~1 | (attempt > 0)
        found = _cpu.Factorizer(seed, codes)
        try:
            is_added = all(map(found.add, column.chunks()))
            if is_added and (not found.finish() or all(map(found.add, column.chunks()))):
                return found
        except _cpu.BadIndex:
            raise ValueError(f"{_WHO}: keys is damaged: a string leaves its buffer") from None
    raise RuntimeError(f"{_WHO}: the keys changed during the call")


def _strings(found: _cpu.Factorizer, codes: Array, column: Column, sort: bool) -> Array:
    """The distinct strings. With `sort` they ascend, and the codes are changed to match."""
    dtype = column.dtype
    if dtype.kind in "OT":
        keys = found.strings(column.text).astype(dtype, copy=False)
    else:
        keys = found.padded_strings(dtype).astype(native(dtype), copy=False)
    if column.pads and ((padded := keys.astype(str if column.text else bytes)) == keys).all():
        keys = padded
    if not sort:
        return keys
    character = 4 if dtype.kind == "U" else 1
    order = found.string_order(character) if dtype.isnative else keys.argsort()
    if _cpu.rises(order):
        return keys
    _cpu.renumber(codes, scatter_rows(np.empty(len(order), INT64), order, np.arange(len(order))))
    return keys[order]


def _wide(dtype: DType) -> DType:
    return FLOAT64 if numeric_kind(dtype) is REAL else UINT64 if dtype.kind == "u" else INT64


def _of_plain(column: Column, sort: bool, codes: Array | None = None) -> Factors:
    codes = _cpu.empty(column.shape, INT64) if codes is None else codes
    found = _write_codes(codes, column)
    if column.dtype.kind in "OTSU":
        return codes, _strings(found, codes, column, sort)
    return codes, found.numbers(_wide(column.dtype), sort).astype(column.dtype, copy=False)


def factorize_numbers(numbers: Array, sort: bool) -> Factors:
    """Factorize int64 numbers, among which `_NO_KEY` marks a missing one."""
    column = Column(lambda: [Chunk(Layout.TIMES, numbers)], numbers.shape, INT64)
    return _of_plain(column, sort)


def _of_categorical(column: Column, sort: bool) -> Factors:
    """Factorize the categories, and then renumber each entry's position among them.

    Categories may repeat, be missing, or never occur, and each chunk may have its own.
    """
    if isinstance(column.categories, np.ndarray):
        numbers, categories = ranks_of_objects(_WHO, column.categories, sort)
        spans: Any = [slice(None)]
    else:
        numbers, categories = factorize_column(column.categories, sort and not column.ordered)
        spans = column.category_spans
    codes, start = _cpu.empty(column.shape, INT64), 0
    parts = []
    for chunk, span in zip(column.chunks(), spans, strict=True):
        own, listed = codes.reshape(-1)[start : start + chunk.size], numbers[span]
        _, positions = _of_plain(Column(lambda x=chunk: [x], own.shape, INT64), False, own)  # type: ignore[misc]
        if ((positions < -1) | (positions >= len(listed))).any():
            raise ValueError(f"{_WHO}: keys is damaged: an entry names no category")
        if sort and column.ordered and (np.diff(listed[listed >= 0]) < 0).any():
            raise ValueError(
                f"{_WHO}: the chunks of keys list their ordered categories differently. Give them "
                "one dictionary, or pass sort=False"
            )
        parts.append((own, _take(listed, positions, -1)))
        start += chunk.size
    # Each chunk lists its categories in the order in which they appear.
    named = np.concatenate([np.empty(0, INT64), *(listed for _, listed in parts)])
    ranks, occurring = factorize_numbers(np.where(named < 0, _NO_KEY, named), sort)
    for own, listed in parts:
        _cpu.renumber(own, ranks[: len(listed)])
        ranks = ranks[len(listed) :]
    return codes, categories[occurring]


def factorize_column(keys: object, sort: bool) -> Factors:
    """For keys on the host, as a user holds them or as a Column."""
    column = keys if type(keys) is Column else column_of(_WHO, keys)
    codes, distinct = (_of_plain if column.categories is None else _of_categorical)(column, sort)
    if column.source is None:
        return codes, distinct
    places, flat = np.empty(len(distinct), INT64), codes.reshape(-1)
    scatter_rows(places, flat[::-1], np.arange(len(flat))[::-1], bounds="drop")  # the first wins
    return codes, taken(column.source, places)


def factorize_on_gpu(keys: Any, sort: bool, *how: Any) -> Factors:
    """`how` is the rest of what `Backend.factorize` takes."""
    of_array(_WHO, np.empty(0, keys.dtype))  # which refuses other types
    with device_of(keys):
        codes, distinct = backend_of(keys).factorize(keys, sort, *how)
        return codes, to_host(distinct)
