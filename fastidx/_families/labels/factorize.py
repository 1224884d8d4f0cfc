"""Factorizing: a code for each key, and the distinct keys."""

import os
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ... import _cpu
from ..._engine import host
from ..._engine.backends import backend_of, device_of
from ..._engine.memory import to_host
from ..._inputs.columns import column_of, of_array, of_contents, ranks_of_objects, taken
from ..._inputs.contents import with_gaps
from ..._inputs.kinds import is_cupy
from ..._model.dtypes import FLOAT64, INT64, REAL, UINT64, native, numeric_kind
from ..._model.key_columns import Chunk, Column, Layout
from ..._model.specs import Array, DType
from ..indexing.gather import gather_places
from ..indexing.scatter import scatter_rows

Factors: TypeAlias = tuple[Array, Any]  # the codes, and the keys
_WHO = "factorize"
_NO_KEY = -(2**63)  # as NaT, which Layout.TIMES skips
_ATTEMPTS = 4  # two strings have one fingerprint about once in 2**64 pairs


class Coded(NamedTuple):
    """Labels as a column of keys, which sort as their codes do."""

    codes: Any  # a NumPy or CuPy array, with -1 where there is no label
    keys: tuple[Any, ...]  # each has an item for each code


def _take(a: Array, index: Array, fill: object = None) -> Array:
    return gather_places(a, index, bounds="drop", fill=fill)  # type: ignore[no-any-return]


def _write_codes(codes: Array, column: Column) -> _cpu.Factorizer:
    """Write each key's code, in order of first appearance, and return the table of the keys.

    The seed of the hash is random, so that no keys are slow on every run. If two strings share a
    fingerprint, it starts again with another.
    """
    for attempt in range(_ATTEMPTS):
        seed = int.from_bytes(os.urandom(8)) & ~1 | (attempt > 0)
        found, start = _cpu.Factorizer(seed, codes.size), 0
        for chunk in column.chunks():
            try:
                if not found.add(codes[start : start + chunk.size], chunk):
                    break
            except _cpu.BadIndex:
                raise ValueError(f"{_WHO}: keys is damaged: a string leaves its buffer") from None
            start += chunk.size
        else:
            return found
    raise RuntimeError(f"{_WHO}: the keys changed during the call")


def _strings(found: _cpu.Factorizer, column: Column, sort: bool) -> tuple[Array, Array | None]:
    """The distinct strings; and with `sort`, the code that each had before it was sorted."""
    dtype = column.dtype
    if dtype.kind in "OT":
        keys = found.strings(column.text).astype(dtype, copy=False)
    else:
        keys = found.padded_strings(dtype).astype(native(dtype), copy=False)
    if not sort:
        return keys, None
    character = 4 if dtype.kind == "U" else 1
    order = found.string_order(character) if dtype.isnative else keys.argsort()
    return keys[order], order


def _wide(dtype: DType) -> DType:
    return FLOAT64 if numeric_kind(dtype) is REAL else UINT64 if dtype.kind == "u" else INT64


def _numbers(found: _cpu.Factorizer, column: Column, sort: bool) -> tuple[Array, Array | None]:
    """As `_strings`, for numbers. To sort them and look them up again is quicker than `argsort`."""
    words, order = found.words().view(_wide(column.dtype)), None
    if sort and (words[1:] < words[:-1]).any():
        words.sort()
        found.add(order := np.empty(len(words), INT64), Chunk(Layout.NUMBERS, words))
    return words.astype(column.dtype, copy=False), order


def _of_plain(column: Column, sort: bool, codes: Array | None = None) -> Factors:
    codes = np.empty(column.shape, INT64) if codes is None else codes
    keys_of = _strings if column.dtype.kind in "OTSU" else _numbers
    keys, order = keys_of(_write_codes(codes.reshape(-1), column), column, sort)
    if order is not None and not _cpu.rises(order):
        ranks = scatter_rows(np.empty(len(order), INT64), order, np.arange(len(order)))
        _cpu.renumber(codes, ranks)
    return codes, keys


def _of_numbers(numbers: Array, sort: bool) -> Factors:
    """Factorize int64 numbers, among which `_NO_KEY` marks a missing one."""
    column = Column(lambda: [Chunk(Layout.TIMES, numbers)], numbers.shape, INT64)
    return _of_plain(column, sort)


def _of_categorical(column: Column, sort: bool) -> Factors:
    """Factorize the categories, and then renumber each entry's position among them.

    Categories may repeat, be missing, or never occur, and each chunk has its own.
    """
    if isinstance(column.categories, np.ndarray):
        numbers, categories = ranks_of_objects(_WHO, column.categories, sort)
        counts: Any = [len(numbers)]
    else:
        numbers, categories = _of_column(column.categories, sort and not column.ordered)
        counts = column.category_counts
    codes, start, first = np.empty(column.shape, INT64), 0, 0
    parts = []
    for chunk, count in zip(column.chunks(), counts, strict=True):
        own = codes.reshape(-1)[start : start + chunk.size]
        _, positions = _of_plain(Column(lambda x=chunk: [x], own.shape, INT64), False, own)  # type: ignore[misc]
        if ((positions < -1) | (positions >= count)).any():
            raise ValueError(f"{_WHO}: keys is damaged: an entry names no category")
        listed = numbers[first : first + count]
        if sort and column.ordered and (np.diff(listed[listed >= 0]) < 0).any():
            raise ValueError(
                f"{_WHO}: the chunks of keys list their ordered categories differently. Give them "
                "one dictionary, or pass sort=False"
            )
        parts.append((own, _take(listed, positions, -1)))
        start, first = start + chunk.size, first + count
    # Each chunk lists its categories in the order in which they appear.
    named = np.concatenate([np.empty(0, INT64), *(listed for _, listed in parts)])
    ranks, occurring = _of_numbers(np.where(named < 0, _NO_KEY, named), sort)
    for own, listed in parts:
        _cpu.renumber(own, ranks[: len(listed)])
        ranks = ranks[len(listed) :]
    return codes, categories[occurring]


def _of_column(column: Column, sort: bool) -> Factors:
    codes, keys = (_of_plain if column.categories is None else _of_categorical)(column, sort)
    if column.source is None:
        return codes, keys
    places, flat = np.empty(len(keys), INT64), codes.reshape(-1)
    scatter_rows(places, flat[::-1], np.arange(len(flat))[::-1], bounds="drop")  # the first wins
    return codes, taken(column.source, places)


def _on_gpu(keys: Any, sort: bool, *how: Any) -> Factors:
    """`how` is the rest of what `Backend.factorize` takes."""
    of_array(_WHO, np.empty(0, keys.dtype))  # which refuses other types
    with device_of(keys):
        codes, distinct = backend_of(keys).factorize(keys, sort, *how)
        return codes, to_host(distinct)


def _of_part(column: object, sort: bool) -> tuple[Array, list[Any]]:
    """The codes of one item of a tuple, and its arrays of keys. Only Labels have several."""
    if is_cupy(column):
        codes, keys = _on_gpu(column, sort)
        return codes, [keys]
    if type(column) is not Coded:
        codes, keys = _of_column(column_of(_WHO, column), sort)
        return codes, [keys]
    if is_cupy(column.codes):
        codes, used = _on_gpu(column.codes, sort, True)
    else:
        codes, used = _of_plain(of_contents(_WHO, with_gaps(column.codes, column.codes < 0)), sort)
    return codes, [taken(keys, used.astype(INT64)) for keys in column.keys]


def _paired(first: Array, second: Array, size: int) -> Array:
    """One number for each pair of codes, which sorts as the pair does. It overwrites `first`.

    `size` is the number of the second codes. A pair in which either is -1 gets `_NO_KEY`.
    """
    gaps = (first < 0) | (second < 0)
    first *= size
    first += second
    np.copyto(first, _NO_KEY, where=gaps)
    return first


def factorize_columns(columns: tuple[object, ...], sort: bool) -> Factors:
    """Label the combinations that occur, by pairing each column with the codes of those before."""
    if not columns:
        raise ValueError(f"{_WHO}: keys is an empty tuple")
    codes, keys = _of_part(columns[0], sort)
    for column in columns[1:]:
        own, distinct = _of_part(column, sort)
        if own.shape != codes.shape:
            raise ValueError(
                f"{_WHO}: the arrays of keys have shapes {codes.shape} and {own.shape}"
            )
        if host.gpu_name(own) != host.gpu_name(codes):
            raise TypeError(f"{_WHO}: the arrays of keys are on different devices")
        size = max(len(distinct[0]), 1)
        if len(keys[0]) * size >= 2**63:
            raise OverflowError(f"{_WHO}: keys has more combinations than 64 bits can number")
        if is_cupy(codes):
            codes, numbers = _on_gpu(codes, sort, True, own, size)
        else:
            pairs = _paired(codes, own, size)
            del own
            codes, numbers = _of_numbers(pairs, sort)
        keys = [taken(x, numbers // size) for x in keys]
        keys += [taken(x, numbers % size) for x in distinct]
    return codes, tuple(keys)
